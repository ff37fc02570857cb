//! The engine, driven through the real binary, with shell scripts as its children.

#![allow(clippy::unwrap_used)]

mod bad_input;
mod collectors;
mod crashes;
mod environment;
mod inbox;
mod manual;
mod mcp;
mod operator;
mod output;
mod processes;
mod retention;
mod scripted_claude;
mod selectors;
mod shell;
mod storage;
mod swarm;
mod waiting;
mod watchdog;
