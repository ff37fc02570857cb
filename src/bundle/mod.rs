//! Bundles: some runs in one file for a bug report, and such a file as a read-only source.
//!
//! `collect` gathers what goes in, `excerpt` and `redact` leave out what is private, and `archive`
//! writes and reads the file. `source` shows what was read.

mod archive;
mod collect;
mod contents;
mod doctor;
mod excerpt;
mod migration;
mod pseudonyms;
mod redact;
mod relatives;
mod source;

pub use collect::{BundleBuilder, BundledSource};
pub use source::OpenedBundle;
