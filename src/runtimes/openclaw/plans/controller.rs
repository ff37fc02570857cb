//! The session in whose name we call a tool on a run.

use crate::model::plan::PlanTarget;
use crate::model::{Id, Run};
use crate::runtimes::openclaw::run_fields::RunFields;

/// The session that may cancel or steer the run, and its agent if the session's key does not name one.
pub(super) fn of(target: &PlanTarget, run: &Run) -> (Id, Option<String>) {
    let session = run
        .openclaw()
        .controller
        .as_ref()
        .unwrap_or(&run.requester)
        .clone();
    if session.starts_with("agent:") || !target.prefers_calls {
        return (session, None);
    }
    // Without the agent, the gateway uses its default one, or refuses the call.
    let detail = (target.details)(run).unwrap_or_default();
    (session, detail.parent.agent)
}
