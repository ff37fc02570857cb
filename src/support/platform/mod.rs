//! Everything that differs between Linux and macOS.

pub mod inspect;
pub mod process_tree;
