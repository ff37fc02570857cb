//! What each remedy would do on OpenClaw. Planning does no I/O.

mod admit;
mod deliver;
mod hurry;
mod kill;
mod messages;
#[cfg(test)]
mod tests;

use crate::model::plan::{Action, CannotPlan, PlanTarget, RouteOptions};
use crate::model::{Execution, Flaw, Report};
use crate::support::text::count;

pub fn route_options(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let PlanTarget {
        report,
        index,
        run,
        intent,
        ..
    } = *target;
    match (intent.action, run.flaw.as_deref()) {
        (Action::Dismiss, _) | (Action::Kill, Some(Flaw::TaskOnly)) => kill::dismiss(target),
        (_, Some(_)) => Err("its record is broken or gone; only dismiss applies".into()),
        _ if report.rows[index].superseded => Err("a newer run has taken over its session".into()),
        (Action::Admit, _) => admit::admit(target),
        (Action::Kill, _) => kill::kill(target),
        (Action::Redeliver, _) => deliver::redeliver(target),
        (Action::Resume, _) => deliver::resume(target),
    }
}

/// We never stop a gateway; this says how to, and what it would cost.
pub fn stop_cost(report: &Report) -> String {
    let healthy = report.rows.iter().filter(|row| {
        matches!(row.run.execution, Execution::Running { .. }) && row.finding.is_none()
    });
    let cost = match healthy.count() {
        0 => "No healthy run is executing now".into(),
        running => format!(
            "A stop now would interrupt {}, which may then be recorded as killed or failed",
            count(running, "healthy run")
        ),
    };
    format!(
        "Nothing changes until you stop the gateway (`openclaw gateway stop`), run `unstrand apply` and start it again. \
         {cost}; a clean stop waits up to 5 minutes for stranded runs."
    )
}
