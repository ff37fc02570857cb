//! Bundles: some runs in one file for a bug report, and such a file as a read-only source.
//!
//! `collect` gathers what goes in, `redact` copies only the allowed fields, and `archive` writes
//! and reads the file. `source` shows what was read.

mod archive;
mod collect;
mod contents;
mod doctor;
mod migration;
mod pseudonyms;
mod redact;
mod relatives;
mod source;

pub use collect::{BundleBuilder, BundledSource};
pub use source::OpenedBundle;
