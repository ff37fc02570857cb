//! The watchdog: turns reports into incidents, alerts once for each, and can apply remedies.
//!
//! One thread owns all of the state. Reading, sending and repairing happen on others, so that a
//! slow host, webhook or remedy holds up nothing else.

mod acks;
mod auto;
mod event;
mod incidents;
mod ledger;
mod metrics;
mod outbox;
mod post;
mod remedies;
mod run;
mod settings;
mod shapes;
mod sink;
#[cfg(test)]
mod tests;

pub use acks::{Ack, Acks};
pub use event::{Event, Kind};
pub use run::{Output, Watchdog};
pub use settings::{Auto, Format, Settings, Webhook};
pub use sink::Sink;
