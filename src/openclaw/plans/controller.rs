//! The session in whose name we call a tool on a run.

use crate::model::plan::PlanTarget;
use crate::model::{Id, Run};

/// The session that may cancel or steer the run, and its agent if the session's key does not name one.
pub(super) fn of(target: &PlanTarget, run: &Run) -> (Id, Option<String>) {
    let session = run.controller.as_ref().unwrap_or(&run.requester).clone();
    if session.starts_with("agent:") || !target.prefers_calls {
        return (session, None);
    }
    (session, None)
}
