//! The one-shot commands and the remedies, run as a user would on copies of the demo's store.

#![allow(clippy::unwrap_used)]

mod bad_stores;
mod faults;
mod golden;
mod reading;
mod remedies;
mod screen;
mod stored;
mod terminal;
mod user;
