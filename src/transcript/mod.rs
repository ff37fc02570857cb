//! Works out activity, loops, usage, cost and the log from a run's events, for every runtime.
//!
//! A runtime only decodes its transcripts into [`AgentEvent`]s. Each reader here keeps a cursor, so
//! its work depends on what is new, and not on the size of the history.

pub mod activity;
mod answer;
mod arguments;
pub mod blocks;
pub mod claude;
mod event;
mod joined;
pub mod last_turn;
mod line_buffer;
pub mod lines;
pub mod log;
mod open_calls;
mod phrases;
pub mod prices;
mod progress;
mod stream;
#[cfg(test)]
mod tests;
pub mod text;
mod trend;
pub mod usage;

pub use event::{
    AgentEvent, CallEvent, EventFault, EventKind, MAX_EVENT_BYTES, ModelTotal, Purpose, ReplyUsage,
    ResultEvent, Tokens,
};
pub use joined::join;
pub use stream::{EventStream, Events, Visit, Wanted};
