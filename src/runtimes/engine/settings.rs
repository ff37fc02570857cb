//! The `[engine]` section of the config.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::state::run::RunLimits;

pub const CLAUDE_CLI: &str = "claude-cli";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EngineSettings {
    /// The backend is `claude-cli`, or a name in `commands`.
    pub backend: String,
    pub max_depth: NonZeroU32,
    pub max_children: NonZeroU32,
    pub max_concurrent: NonZeroU32,
    pub max_running: NonZeroU32,
    /// The timeout for a spawn that gives none. Zero means no timeout.
    pub run_timeout_seconds: u32,
    pub keep_days: NonZeroU32,
    pub claude: ClaudeSettings,
    pub commands: BTreeMap<String, CommandSettings>,
}

/// The program that does a run's turns. Each run stores a copy, so the JSON names must not change.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    ClaudeCli(ClaudeSettings),
    Command(CommandSettings),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClaudeSettings {
    pub program: String,
    pub model: Option<String>,
    /// The built-in tools and permission rules to allow, such as `Read` or `Bash(git diff *)`.
    pub allow: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandSettings {
    pub command: Vec<String>,
    /// Whether the command reads `UNSTRAND_MODEL`.
    #[serde(default)]
    pub takes_model: bool,
}

impl Default for EngineSettings {
    fn default() -> Self {
        let non_zero = |value| NonZeroU32::new(value).unwrap_or(NonZeroU32::MIN);
        Self {
            backend: CLAUDE_CLI.into(),
            max_depth: non_zero(5),
            max_children: non_zero(1000),
            max_concurrent: non_zero(8),
            max_running: non_zero(32),
            run_timeout_seconds: 0,
            keep_days: non_zero(7),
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

impl EngineSettings {
    pub(super) fn limits(&self) -> RunLimits {
        RunLimits {
            depth: self.max_depth.get(),
            children: self.max_children.get(),
            concurrent: self.max_concurrent.get(),
            running: self.max_running.get(),
        }
    }

    pub(super) fn backend_named(&self, name: &str) -> Result<Backend> {
        if let Some(settings) = self.commands.get(name) {
            ensure!(
                !settings.command.is_empty(),
                "engine.commands.{name}.command is empty"
            );
            return Ok(Backend::Command(settings.clone()));
        }
        if name == CLAUDE_CLI {
            return Ok(Backend::ClaudeCli(self.claude.clone()));
        }
        let mut names = vec![CLAUDE_CLI];
        names.extend(self.commands.keys().map(String::as_str));
        bail!(
            "there is no backend {name:?}; there are: {}",
            names.join(", ")
        )
    }
}
