//! The history: incidents, failures, runs' transitions and remedies, kept after their source forgets them.
//!
//! The history is one SQLite file that several processes share. Recording never fails its caller.

mod cost_report;
mod coverage;
mod database;
mod events;
mod failures;
mod hosts;
mod incidents;
mod overview;
mod pruning;
mod rankings;
mod recorder;
mod remedies;
mod runs;
mod settings;
mod store;
#[cfg(test)]
mod tests;
mod timeline;
mod writer;

pub use cost_report::{CostReport, CostRow, costliest_first};
pub use events::{EVENT_TITLES, HistoryEvent};
pub use failures::{Crash, FailedRun};
#[cfg(test)]
pub use overview::CodeCount;
pub use overview::{DayCount, Gap, Incident, Overview};
pub use rankings::Ranking;
pub use recorder::Recorder;
#[cfg(test)]
pub use remedies::RecordedRemedy;
pub use runs::RunTransition;
pub use settings::HistorySettings;
pub use store::History;
pub use timeline::{Moment, MomentKind, RunHistory};
