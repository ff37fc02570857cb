//! Everything that differs between Linux and macOS.

pub mod inspect;
