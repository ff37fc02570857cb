//! The `[engine]` section of the config.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::spec::Backend;
use crate::engine::state::run::Limits;

pub const CLAUDE_CLI: &str = "claude-cli";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// `claude-cli`, or a name in `commands`.
    pub backend: String,
    pub max_depth: NonZeroU32,
    pub max_children: NonZeroU32,
    pub max_concurrent: NonZeroU32,
    pub max_running: NonZeroU32,
    /// For a spawn that names none. Zero is no limit.
    pub run_timeout_seconds: u32,
    pub keep_days: NonZeroU32,
    pub claude: ClaudeSettings,
    pub commands: BTreeMap<String, CommandSettings>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClaudeSettings {
    pub program: String,
    pub model: Option<String>,
    /// Built-in tools and permission rules, such as `Read` or `Bash(git diff *)`.
    pub allow: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandSettings {
    pub command: Vec<String>,
    /// The command reads `UNSTRAND_MODEL`.
    #[serde(default)]
    pub takes_model: bool,
}

impl Default for Settings {
    fn default() -> Self {
        let number = |value| NonZeroU32::new(value).unwrap_or(NonZeroU32::MIN);
        Self {
            backend: CLAUDE_CLI.into(),
            max_depth: number(5),
            max_children: number(1000),
            max_concurrent: number(8),
            max_running: number(32),
            run_timeout_seconds: 0,
            keep_days: number(7),
            claude: ClaudeSettings::default(),
            commands: BTreeMap::new(),
        }
    }
}

impl Default for ClaudeSettings {
    fn default() -> Self {
        Self {
            program: "claude".into(),
            model: None,
            allow: Vec::new(),
        }
    }
}

impl Settings {
    pub(super) fn limits(&self) -> Limits {
        Limits {
            depth: self.max_depth.get(),
            children: self.max_children.get(),
            concurrent: self.max_concurrent.get(),
            running: self.max_running.get(),
        }
    }

    pub(super) fn named(&self, name: &str) -> Result<Backend> {
        match self.commands.get(name) {
            Some(named) => {
                ensure!(
                    !named.command.is_empty(),
                    "engine.commands.{name}.command is empty"
                );
                Ok(Backend::Command(named.clone()))
            }
            None if name == CLAUDE_CLI => Ok(Backend::ClaudeCli(self.claude.clone())),
            None => {
                let names = self.commands.keys().map(|name| format!(", {name}"));
                bail!(
                    "there is no backend {name:?}; there are: {CLAUDE_CLI}{}",
                    names.collect::<String>()
                )
            }
        }
    }
}
