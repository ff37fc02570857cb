//! The watchdog: turns reports into incidents, alerts once for each, and can apply remedies.
//!
//! One thread owns all of the state. Reading, sending, printing and remedies happen on other
//! threads, so that a slow source, receiver or reader of the output delays nothing else.

mod alerter;
mod auto;
mod background;
mod brake;
mod command;
mod console;
mod debounced;
mod event;
mod failures;
mod formats;
mod heartbeat;
mod http;
mod incidents;
mod metrics;
mod metrics_file;
mod outbox;
mod private_text;
mod proxy;
mod remedies;
mod run;
mod run_alerts;
mod schedule;
mod send_error;
mod settings;
mod sink;
mod state_file;
mod status;
mod summary;
#[cfg(test)]
mod tests;
mod watched_source;

pub use brake::StopLimit;
pub use console::Console;
pub use event::Event;
pub use run::{WatchMode, Watchdog, WatchdogSetup};
pub use settings::{AlertOn, AlertTopic, SecretUrl, WatchSettings, Webhook, WebhookFormat};
pub use sink::Sink;
