//! The engine's state machine. It does no I/O, and the time is an argument.

pub mod inbox;
pub mod lifecycle;
pub mod projection;
pub mod run;
