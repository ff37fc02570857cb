//! Turns the model into words and JSON for the monitor, the commands and the watchdog, with no I/O.

pub mod activity;
pub mod activity_json;
pub mod cells;
pub mod command;
pub mod facts;
pub mod filter;
pub mod group_facts;
pub mod groups;
pub mod journal_facts;
pub mod json;
pub mod live_panels;
pub mod log_text;
pub mod order;
pub mod otlp;
pub mod outage;
pub mod outline;
pub mod panels;
pub mod plan_text;
mod row_words;
pub mod run_facts;
pub mod run_table;
pub mod short_ids;
pub mod source_facts;
pub mod spending;
pub mod state_words;
pub mod trace_facts;
pub mod words;
