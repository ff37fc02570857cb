//! What every runtime has in common: runs, findings and plans. It does no I/O, and the time is an
//! argument.
//!
//! A source yields a [`Snapshot`] of [`Run`]s. [`judge()`] builds the tree over it and runs
//! the rules of its [`Runtime`]. [`planner::make`] turns an operator's request into a [`plan::Plan`].

pub mod abandoned;
mod action;
pub mod activity;
pub mod admission;
mod code;
mod cut_off;
pub mod detail;
mod evidence;
mod finding;
mod gateway_life;
pub mod groups;
pub mod handover_rules;
pub mod inbox;
mod inbox_item;
mod judge;
mod names;
pub mod native;
pub mod outcome_rules;
mod plain_cause;
pub mod plan;
pub mod planner;
pub mod process;
pub mod progress_rules;
mod relations;
mod report;
pub mod rule;
mod run;
mod runtime;
mod snapshot;
pub mod spending;
mod surfaces;
mod thresholds;
pub mod totals;
pub mod trace;
mod tree;

pub use code::Code;
pub use evidence::Receipt;
pub use finding::{Finding, FindingState, Needs, Verdict};
pub use gateway_life::{GatewayLife, GatewayStop};
pub use judge::judge;
pub use names::{families, families_of};
pub use relations::Slots;
pub use report::*;
pub use run::*;
pub use runtime::Runtime;
pub use snapshot::*;
pub use surfaces::{Surface, SurfaceMeaning, Surfaces};
pub use thresholds::Thresholds;

/// A run id or a session key. A run has many, and this takes half the room of an `Arc<str>`.
pub type Id = arcstr::ArcStr;
