//! What every runtime has in common: runs, findings and plans. It does no I/O, and the time is an
//! argument.
//!
//! A source yields a [`Snapshot`] of [`Run`]s. [`Report::judge`] builds the tree over it and runs
//! the rules of its [`Runtime`]. [`plan::make`] turns an operator's request into a [`plan::Plan`].

pub mod admission;
pub mod detail;
pub mod diagnosis;
pub mod inbox;
pub mod plan;
mod relations;
mod report;
mod run;
mod runtime;
mod snapshot;
mod surfaces;
mod tree;

pub use diagnosis::{Code, Finding, Needs, Verdict};
pub use relations::Slots;
pub use report::*;
pub use run::*;
pub use runtime::Runtime;
pub use snapshot::*;
pub use surfaces::{Surface, SurfaceMeaning, Surfaces};
