//! Finds the gateway's token or password. No error in this file quotes a value.

use std::path::Path;

use anyhow::{Context, Result, bail};
use rusqlite::OptionalExtension;
use serde_json::Value;

use crate::runtimes::openclaw::gateway::presence::RunningGateway;
use crate::runtimes::openclaw::gateway::site::Site;
use crate::runtimes::openclaw::gateway::variables::{self, Variables};
use crate::storage::sqlite;
use crate::support::{files, text};

/// Text that starts with one of these and goes on with a name refers to that variable. The long
/// ones are from releases before 2026.8.
const VARIABLE_PREFIXES: [&str; 3] = ["$", "secretref-env:", "__env__:"];

/// This type has no `Debug` or `Display`, so that a secret cannot reach a log by accident.
#[derive(Clone, PartialEq)]
pub enum Secret {
    Token(String),
    Password(String),
    NotNeeded,
}

/// A search with the variables of one way to start the gateway.
pub struct SecretSearch<'a> {
    pub config_path: &'a Path,
    pub tree: &'a Value,
    pub variables: &'a Variables,
    pub site: &'a Site,
    pub gateway: &'a RunningGateway,
}

impl SecretSearch<'_> {
    pub fn find(&self) -> Result<Secret> {
        match self.tree["gateway"]["auth"]["mode"].as_str() {
            Some("none") => Ok(Secret::NotNeeded),
            // Behind a trusted proxy, a local client logs in with the password.
            Some("password" | "trusted-proxy") => self.require("password").map(Secret::Password),
            Some(_) => self.require("token").map(Secret::Token),
            None => match self.credential("password")? {
                Some(password) => Ok(Secret::Password(password)),
                None => self.require("token").map(Secret::Token),
            },
        }
    }

    /// `key` is `token` or `password`.
    fn require(&self, key: &str) -> Result<String> {
        self.credential(key)?.with_context(|| {
            format!(
                "no gateway {key} was found: set gateway.auth.{key} in {}, or export {}",
                self.config_path.display(),
                variable_for(key)
            )
        })
    }

    /// The config overrides the variable. The variable is also used if we cannot follow a
    /// reference.
    fn credential(&self, key: &str) -> Result<Option<String>> {
        let configured = self.configured("auth", key);
        if let Ok(Some(_)) = configured {
            return configured;
        }
        if let Some(value) = self.variables.get(&variable_for(key)) {
            return Ok(Some(value.to_owned()));
        }
        // In remote mode, the secret in `gateway.remote` belongs to another gateway.
        if configured.is_err() || self.tree["gateway"]["mode"] == "remote" {
            return configured;
        }
        self.configured("remote", key)
    }

    fn configured(&self, section: &str, key: &str) -> Result<Option<String>> {
        let setting = &self.tree["gateway"][section][key];
        if setting.is_null() {
            return Ok(None);
        }
        let value = self.resolve(setting).with_context(|| {
            format!(
                "cannot resolve gateway.{section}.{key} in {} (or export {})",
                self.config_path.display(),
                variable_for(key)
            )
        })?;
        let value = value.trim();
        Ok((!value.is_empty()).then(|| value.to_owned()))
    }

    pub fn resolve(&self, setting: &Value) -> Result<String> {
        if let Some(text) = setting.as_str() {
            let mut names = VARIABLE_PREFIXES
                .iter()
                .filter_map(|prefix| text.trim().strip_prefix(prefix));
            return match names.find(|name| variables::is_name(name)) {
                Some(name) => self.variables.require(name).map(str::to_owned),
                None => self.variables.substitute(text),
            };
        }
        let (Some(source), Some(id)) = (setting["source"].as_str(), setting["id"].as_str()) else {
            bail!("it is neither text nor a secret reference");
        };
        match source {
            "env" => self.variables.require(id).map(str::to_owned),
            "file" => self.read_file_secret(setting["provider"].as_str(), id),
            "store" => self.read_store_secret(id),
            "exec" => bail!("it comes from a command, and unstrand runs none"),
            other => bail!("its source, {}, is unknown", text::line(other)),
        }
    }

    fn read_file_secret(&self, provider: Option<&str>, id: &str) -> Result<String> {
        let secrets = &self.tree["secrets"];
        let name = provider
            .or(secrets["defaults"]["file"].as_str())
            .unwrap_or("default");
        let provider = &secrets["providers"][name];
        let path = provider["path"]
            .as_str()
            .with_context(|| format!("secrets.providers has no file provider {name:?}"))?;
        let path = self.variables.substitute(path)?;
        let path = self.variables.expand_home(path.trim());
        let path = self.gateway.local_path(&path, self.site);
        let text = files::read_text(&path, variables::MAX_BYTES)?;
        if provider["mode"] == "singleValue" {
            return Ok(text);
        }
        let tree: Value = serde_json::from_str(&text)
            .with_context(|| format!("{} is not JSON", path.display()))?;
        let found = tree.pointer(id).and_then(Value::as_str).map(str::to_owned);
        found.with_context(|| format!("{} has no text at {id:?}", path.display()))
    }

    /// OpenClaw's secret store is a table of plain text in the state database.
    fn read_store_secret(&self, name: &str) -> Result<String> {
        let sql = "SELECT value FROM secret_store_entries
                   WHERE scope_kind = 'team' AND scope_id = '' AND name = ? AND deleted_at_ms IS NULL";
        let store = sqlite::open_read_only(&self.site.database)?;
        let value = store.query_row(sql, [name], |row| row.get(0)).optional();
        let value = value.context("cannot read OpenClaw's secret store")?;
        value.with_context(|| format!("OpenClaw's secret store has no entry {name:?}"))
    }
}

fn variable_for(key: &str) -> String {
    format!("OPENCLAW_GATEWAY_{}", key.to_uppercase())
}
