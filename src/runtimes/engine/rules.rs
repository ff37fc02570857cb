//! The rule for a run of the engine whose supervisor has died. Nothing else can strand such a run,
//! and the next tool call recovers it.

use crate::model::plan::Action;
use crate::model::rule::{Case, Check, Diagnosis};
use crate::model::{Code, Execution, Verdict};

pub fn supervisor_lost(case: &Case) -> Check {
    let Execution::Interrupted { started_at } = case.run.execution else {
        return Check::Healthy;
    };
    let diagnose = |verdict, outlook: &str| {
        let sentence = format!("Its supervisor died. {outlook}.");
        Diagnosis::new(
            Code::SupervisorLost,
            verdict,
            started_at,
            Action::Resume,
            sentence,
        )
    };
    let report = case.report;
    let mut executions = report.runs().iter().map(|row| &row.run.execution);
    if executions.any(|execution| matches!(execution, Execution::Running { .. })) {
        let outlook = "Another supervisor should settle it within a second";
        return Check::Fault(diagnose(Verdict::Suspect, outlook));
    }
    let queued = report
        .spawned_by(&case.run.requester)
        .iter()
        .copied()
        .filter(|&row| report.run(row).execution == Execution::Queued);
    let diagnosis = diagnose(
        Verdict::Stranded,
        "Nothing settles it until the next tool call",
    );
    Check::Fault(diagnosis.affecting(queued, Code::QueueStarved))
}
