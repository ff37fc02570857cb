//! The one thing that can halt a run of the engine: its supervisor dies, and nobody calls a tool.

use crate::model::Execution;
use crate::model::diagnosis::{Case, Diagnosis};
use crate::model::plan::Action;
use crate::model::{Code, Verdict};

pub fn supervisor_lost(case: &Case) -> Option<Diagnosis> {
    let Execution::Interrupted { started_at } = case.run.execution else {
        return None;
    };
    let mut others = case.report.rows.iter().map(|row| &row.run.execution);
    let (verdict, outlook) = match others.any(|other| matches!(other, Execution::Running { .. })) {
        true => (
            Verdict::Suspect,
            "Another supervisor should settle it within a second",
        ),
        false => (
            Verdict::Stranded,
            "Nothing settles it until the next tool call",
        ),
    };
    let sentence = format!("Its supervisor died. {outlook}.");
    let mut diagnosis = Diagnosis::new(
        Code::SupervisorLost,
        verdict,
        started_at,
        Action::Resume,
        sentence,
    );
    if verdict == Verdict::Stranded {
        let siblings = case
            .report
            .requested_by(&case.run.requester)
            .iter()
            .copied();
        let queued = siblings.filter(|&row| case.report.run(row).execution == Execution::Queued);
        diagnosis.fellows = queued.map(|row| (row, Code::QueueStarved)).collect();
    }
    Some(diagnosis)
}
