//! The watchdog: turns reports into incidents, alerts once for each, and can apply remedies.

mod acks;

pub use acks::{Ack, Acks};
