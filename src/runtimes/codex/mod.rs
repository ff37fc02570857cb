//! OpenAI's Codex CLI. A session and each of its sub-agents is a thread, with a file of its own.

mod approvals;
mod commands;
mod daemon;
mod events;
mod facts;
mod family;
mod handover;
mod head;
mod line;
mod locks;
mod names;
mod plans;
mod rollout;
mod rows;
mod rules;
mod settings;
mod store;
mod thread;
mod threads;
mod turns;
mod view;

use std::path::{Path, PathBuf};

pub use store::CodexStore;

use super::PublicWords;
use crate::model::Runtime;
use crate::model::plan::{CannotPlan, PlanTarget, RouteOptions, sessions};
use crate::model::rule::Rule;
use crate::support::files;
use crate::support::home;

pub const RUNTIME_NAME: &str = "codex";
const TESTED_RELEASE: &str = "0.177.4";

pub const PUBLIC_WORDS: PublicWords = PublicWords {
    words: "codex exec exec_command write_stdin apply_patch wait sleep spawn_agent wait_agent \
            interrupt_agent followup_task send_message list_agents close_agent",
    errors: handover::CAUSES,
    ..PublicWords::NONE
};

#[derive(Debug)]
pub struct CodexRuntime;

impl Runtime for CodexRuntime {
    fn rules(&self) -> &'static [Rule] {
        rules::RULES
    }

    fn session_rules(&self) -> &'static [Rule] {
        rules::SESSION_RULES
    }

    fn route_options(&self, target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
        sessions::route_options(&plans::CodexControl, target)
    }
}

pub fn usual_dir() -> PathBuf {
    home::dir_from_variable("CODEX_HOME", "~/.codex")
}

/// Other programs have a folder `sessions` too, but only Codex has years in it.
pub fn is_store(dir: &Path) -> bool {
    let has_years = || {
        let mut names = files::names_in(&dir.join("sessions")).take(8);
        names.any(|name| name.len() == 4 && name.bytes().all(|byte| byte.is_ascii_digit()))
    };
    // Codex makes this file at its first start, also if it never stores a thread.
    let has_been_started = || dir.join(".sandbox_migration").is_file();
    dir.join(locks::FOLDER).is_dir()
        || has_been_started()
        || dir.join("archived_sessions").is_dir()
        || has_years()
}
