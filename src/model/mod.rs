//! The orchestration core. It does no I/O, and the clock is an argument.
//!
//! A source yields a [`Snapshot`] of [`Run`]s. [`Report::judge`] builds the tree over it and runs
//! the diagnoses. [`plan::make`] turns an operator's request into a [`plan::Plan`].

pub mod admission;
pub mod detail;
pub mod diagnosis;
pub mod inbox;
pub mod plan;
mod relations;
mod report;
mod run;
mod snapshot;
pub mod surfaces;
#[cfg(test)]
pub mod testing;
mod tree;

pub use diagnosis::{Code, Finding, Needs, Verdict};
pub use relations::Slots;
pub use report::*;
pub use run::*;
pub use snapshot::*;
