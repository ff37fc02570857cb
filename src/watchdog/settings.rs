//! The `[watch]` section of the config.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use crate::support::clock::{MINUTE, SECOND, Span};
use crate::swarm::{Code, Verdict};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[serde(alias = "webhook")]
    pub webhooks: Vec<Webhook>,
    /// A shell command that gets each alert on stdin.
    pub exec: Option<String>,
    pub metrics: Option<PathBuf>,
    /// Findings milder than this are printed, and not sent.
    pub alert_on: Verdict,
    /// Adds the run's task and result to its alert.
    pub include_text: bool,
    /// How long a gateway may be down, or a store unreadable, before it is reported.
    pub grace: Span,
    pub auto: Auto,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            webhooks: Vec::new(),
            exec: None,
            metrics: None,
            alert_on: Verdict::Suspect,
            include_text: false,
            grace: Span(3 * SECOND),
            auto: Auto::default(),
        }
    }
}

impl Settings {
    /// Whether it alerts or repairs, and does not only print.
    pub fn acts(&self) -> bool {
        !self.webhooks.is_empty() || self.exec.is_some() || self.auto.is_on()
    }
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: String,
    /// Left out, it is told from the URL's host.
    pub format: Option<Format>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}

/// The URL and the headers are secrets.
impl std::fmt::Debug for Webhook {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Webhook").finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[serde(alias = "generic")]
    #[value(alias = "generic")]
    Json,
    Slack,
    Discord,
    Ntfy,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Auto {
    /// The findings to remedy with no operator. None by default.
    pub codes: Vec<Code>,
    pub min_age: Span,
    /// The most tries in any hour, over all sources.
    pub per_hour: usize,
    /// Admits text that the run never offered as its result.
    pub admit_guesses: bool,
}

impl Default for Auto {
    fn default() -> Self {
        Self {
            codes: Vec::new(),
            min_age: Span(MINUTE),
            per_hour: 5,
            admit_guesses: false,
        }
    }
}
