//! Everything that differs between Linux and macOS.

pub mod inspect;
pub mod process_tree;

pub const IS_LINUX: bool = cfg!(target_os = "linux");
