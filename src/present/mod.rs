//! Turns the model into words and JSON for the monitor, the commands and the watchdog. It does no
//! I/O.

pub mod activity;
pub mod activity_json;
pub mod cells;
pub mod command;
pub mod filter;
pub mod json;
pub mod order;
pub mod outage;
pub mod outline;
pub mod plan_text;
pub mod run_facts;
pub mod run_table;
pub mod state_words;
