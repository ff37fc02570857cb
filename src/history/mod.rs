//! The history: incidents, runs' transitions and remedies, kept after their source forgets them.
//!
//! It is one SQLite file that several processes share. Recording never fails its caller.

#![allow(dead_code)]

mod coverage;
mod database;
mod incidents;
mod overview;
mod pruning;
mod recorder;
mod remedies;
mod runs;
mod settings;
mod store;
#[cfg(test)]
mod tests;
mod timeline;
mod writer;

#[allow(unused_imports)]
pub use overview::{CodeCount, DayCount, Gap, Incident, Overview};
pub use recorder::Recorder;
pub use settings::HistorySettings;
pub use store::History;
#[allow(unused_imports)]
pub use {
    remedies::RecordedRemedy,
    runs::RunTransition,
    timeline::{Moment, MomentKind, RunHistory},
};
