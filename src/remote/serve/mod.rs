//! The host's end of a connection.

pub mod answers;
pub mod stream;
