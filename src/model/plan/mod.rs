//! Plans: what a remedy would do, as a value.
//!
//! The dialog, `--dry-run`, the journal and the watchdog all use the same plan.

mod answer;
mod change;
mod direct_calls;
mod effect;
mod intent;
pub mod kill_order;
mod message;
pub mod native;
pub mod notices;
mod operation;
mod options;
pub(super) mod overlap;
mod selection;
pub mod sessions;
mod step;

pub use super::action::Action;
pub use answer::{MAX_ANSWER_BYTES, answer_risks, choose_answer, is_recoverable};
pub use change::{Change, Touch, touch};
pub use direct_calls::{CommandCall, Dismissal, MAX_ARGUMENT_BYTES, NativeCall, SignalCall};
pub use effect::Effect;
pub use intent::{Intent, KillScope, Request};
pub use message::AgentMessage;
pub use operation::{Call, CallError, Edit};
pub use options::{CannotPlan, Details, PlanTarget, RouteOption, RouteOptions};
pub use selection::{group_runs, keep_latest_job, late_kills, session_runs};
pub use step::{NextStep, Plan, Refusal, Route, Step};
