//! What each remedy would do on OpenClaw. Planning does no I/O.

mod admit;
mod busy_parent;
mod controller;
mod deliver;
mod dismiss;
mod kill;
mod messages;
mod next;
mod outlook;
mod relay;
mod reply_filters;
mod retry;
mod send;
#[cfg(test)]
mod tests;

pub use crate::model::plan::notices::relayed_ids;
pub use next::next_steps;
pub use outlook::outlook;

use crate::model::plan::{Action, CannotPlan, PlanTarget, RouteOptions};
use crate::model::{Code, Flaw, Report, Run};
use crate::runtimes::openclaw::release;
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::support::text::count;

pub fn route_options(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let mut options = options_of_action(target)?;
    if let Ok(edit) = &mut options.offline
        && let Some(warning) = release::untested_edit_warning(target.report.context())
    {
        edit.risks.insert(0, warning.into());
    }
    Ok(options)
}

fn options_of_action(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let row = &target.report.rows[target.index];
    let is_superseded = row.superseded;
    match (target.intent.action, target.run.flaw.as_deref()) {
        _ if target.run.is_nested() => nested_options(target),
        (Action::Redeliver | Action::Resume, _) if row.code == Some(Code::Unaccounted) => {
            deliver::message_only(target, &[row.successor.unwrap_or(target.index)])
        }
        _ if target.run.is_spawn_without_record() => {
            Err("its record is gone; `resume` tells its parent so, once it is flagged".into())
        }
        (Action::Dismiss, _) | (Action::Kill, Some(Flaw::TaskOnly)) => dismiss::options(target),
        (_, Some(_)) => Err("its record is broken or gone; only dismiss applies".into()),
        (Action::Redeliver | Action::Resume, _) if target.run.completion.untold_since.is_some() => {
            deliver::tell_parent(target)
        }
        (Action::Redeliver | Action::Resume, _) if target.run.is_finished() && is_superseded => {
            deliver::superseded_options(target)
        }
        _ if is_superseded => Err("a newer run has taken over its session".into()),
        (Action::Admit, _) => admit::options(target),
        (Action::Kill, _) => kill::options(target),
        (Action::Redeliver, _) => deliver::redeliver_options(target),
        (Action::Resume, _) => deliver::resume_options(target),
        (Action::Retry, _) => retry::options(target),
        (Action::Send, _) => send::options(target),
    }
}

/// A message of ours reaches the parent, if that is one of OpenClaw's own sessions.
fn nested_options(target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
    let PlanTarget {
        report, index, run, ..
    } = *target;
    let is_missing = report.is_owed(index) || report.rows[index].code == Some(Code::Ghost);
    if target.intent.action != Action::Redeliver
        || report.parent_run(index).is_some_and(Run::is_nested)
    {
        Err(target.why_not_for_nested().into())
    } else if !is_missing || !run.is_over() {
        Err("its parent is not waiting for a result of it".into())
    } else {
        deliver::message_only(target, &[index])
    }
}

/// How to stop the gateway for a staged edit, and what that costs. We never stop it ourselves.
pub fn staging_risk(report: &Report) -> String {
    let healthy = report
        .runs()
        .iter()
        .filter(|row| row.run.is_running() && row.finding.is_none());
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
