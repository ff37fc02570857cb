//! What `openclaw.json` says about reaching the gateway, resolved as OpenClaw resolves it.

mod json5_file;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::support::{files, home, js};

const DEFAULT_PORT: u16 = 18789;
const DEFAULT_SLOTS: u32 = 8;
const MAX_SECRETS_BYTES: u64 = 1 << 20;

pub type Variables = HashMap<String, String>;

/// It has no `Debug` or `Display`, so that it cannot reach a log by accident.
#[derive(Clone, PartialEq)]
pub enum Secret {
    Token(String),
    Password(String),
    NotNeeded,
}

pub struct Config {
    pub path: PathBuf,
    tree: Value,
    variables: Variables,
}

/// The process's variables, less those that are not text.
pub fn environment() -> Variables {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

/// Where OpenClaw would look for the config of this state directory.
pub fn locate(state_dir: &Path, variables: &Variables) -> PathBuf {
    if let Some(path) = variables
        .get("OPENCLAW_CONFIG_PATH")
        .map(|path| path.trim())
        .filter(|path| !path.is_empty())
    {
        return home::expand(Path::new(path));
    }
    let (current, legacy) = (
        state_dir.join("openclaw.json"),
        state_dir.join("clawdbot.json"),
    );
    if !current.exists() && legacy.exists() {
        legacy
    } else {
        current
    }
}

impl Config {
    /// A missing file is an empty config, as it is to OpenClaw.
    pub fn read(path: PathBuf, state_dir: &Path, mut variables: Variables) -> Result<Self> {
        let mut env_files = vec![state_dir.join(".env")];
        if let Some(home) = variables
            .get("HOME")
            .map(Path::new)
            .filter(|home| home.join(".openclaw") == state_dir)
        {
            env_files.push(home.join(".config/openclaw/gateway.env"));
        }
        for file in env_files.iter().filter(|file| file.exists()) {
            add_unset(
                &mut variables,
                parse_env(&files::read_text(file, MAX_SECRETS_BYTES)?),
            );
        }
        let roots = variables
            .get("OPENCLAW_INCLUDE_ROOTS")
            .into_iter()
            .flat_map(std::env::split_paths);
        let roots: Vec<_> = roots.map(|root| home::expand(&root)).collect();
        let tree = if path.exists() {
            json5_file::read(&path, &roots)?
        } else {
            Value::Null
        };
        for table in [&tree["env"], &tree["env"]["vars"]]
            .into_iter()
            .filter_map(Value::as_object)
        {
            let texts = table
                .iter()
                .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())));
            add_unset(&mut variables, texts);
        }
        Ok(Self {
            path,
            tree,
            variables,
        })
    }

    pub fn port(&self) -> u16 {
        let valid = |port: &u16| *port > 0;
        // The variable may be an address, as Docker Compose writes it.
        let from_variable = self
            .variable("OPENCLAW_GATEWAY_PORT")
            .and_then(|text| text.rsplit(':').next()?.parse().ok());
        let from_file = js::whole(&self.tree["gateway"]["port"]);
        from_variable
            .filter(valid)
            .or(from_file.filter(valid))
            .unwrap_or_else(|| self.profile_port())
    }

    /// A named profile's default port comes from the FNV-1a hash of its name.
    fn profile_port(&self) -> u16 {
        let profile = self
            .variable("OPENCLAW_PROFILE")
            .filter(|name| !name.eq_ignore_ascii_case("default"));
        profile.map_or(DEFAULT_PORT, |name| {
            let hash = name.bytes().fold(0x811c_9dc5_u32, |hash, byte| {
                (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
            });
            20_000 + (hash % 40_000) as u16
        })
    }

    pub fn uses_tls(&self) -> bool {
        self.tree["gateway"]["tls"]["enabled"] == true
    }

    /// How many collectors of a group may run at once. Unknown without a file, or where an agent has its own limit.
    pub fn slots(&self) -> Option<u32> {
        let limit = |scope: &Value| js::whole::<u32>(&scope["tools"]["swarm"]["maxConcurrent"]);
        let mut agents = self.tree["agents"]["entries"]
            .as_object()
            .into_iter()
            .flat_map(|agents| agents.values());
        if self.tree.is_null() || agents.any(|agent| limit(agent).is_some()) {
            return None;
        }
        Some(limit(&self.tree).unwrap_or(DEFAULT_SLOTS))
    }

    pub fn secret(&self) -> Result<Secret> {
        let token = || {
            self.credential("token", "OPENCLAW_GATEWAY_TOKEN")
                .map(|found| found.map(Secret::Token))
        };
        let password = || {
            self.credential("password", "OPENCLAW_GATEWAY_PASSWORD")
                .map(|found| found.map(Secret::Password))
        };
        let (found, kind) = match self.tree["gateway"]["auth"]["mode"].as_str() {
            Some("none") => return Ok(Secret::NotNeeded),
            // Behind a trusted proxy, a local client logs in with the password.
            Some("password" | "trusted-proxy") => (password()?, "password"),
            Some(_) => (token()?, "token"),
            None => (
                password()?.map_or_else(token, |found| Ok(Some(found)))?,
                "token",
            ),
        };
        found.with_context(|| {
            let (path, variable) = (self.path.display(), kind.to_uppercase());
            format!("no gateway {kind} was found: set gateway.auth.{kind} in {path}, or export OPENCLAW_GATEWAY_{variable}")
        })
    }

    /// The config beats the environment, which stands in for a reference that we cannot follow.
    fn credential(&self, key: &str, variable: &str) -> Result<Option<String>> {
        let from_variable = self.variable(variable).map(str::to_owned);
        let configured = |section: &str| {
            let advice = || {
                format!(
                    "cannot resolve gateway.{section}.{key} in {} (or export {variable})",
                    self.path.display()
                )
            };
            let found = self
                .resolve(&self.tree["gateway"][section][key])
                .with_context(advice)?;
            anyhow::Ok(
                found
                    .map(|text| text.trim().to_owned())
                    .filter(|text| !text.is_empty()),
            )
        };
        match (configured("auth"), from_variable) {
            (Ok(Some(text)), _) | (_, Some(text)) => Ok(Some(text)),
            // In remote mode, that secret belongs to another gateway.
            (Ok(None), None) if self.tree["gateway"]["mode"] != "remote" => configured("remote"),
            (nothing, None) => nothing,
        }
    }

    fn resolve(&self, input: &Value) -> Result<Option<String>> {
        if let Some(text) = input.as_str() {
            let shorthand = text
                .trim()
                .strip_prefix('$')
                .filter(|name| is_variable_name(name));
            return shorthand
                .map_or_else(|| self.substitute(text), |name| self.required(name))
                .map(Some);
        }
        match (input["source"].as_str(), input["id"].as_str()) {
            (Some("env"), Some(name)) => self.required(name).map(Some),
            (Some("file"), Some(id)) => self.file_secret(input["provider"].as_str(), id).map(Some),
            (Some(source), Some(_)) => {
                bail!("only env and file secrets are read, and its source is {source:?}")
            }
            _ if input.is_null() => Ok(None),
            _ => bail!("it is neither text nor a secret reference"),
        }
    }

    fn file_secret(&self, provider: Option<&str>, id: &str) -> Result<String> {
        let secrets = &self.tree["secrets"];
        let name = provider
            .or(secrets["defaults"]["file"].as_str())
            .unwrap_or("default");
        let provider = &secrets["providers"][name];
        let path = provider["path"]
            .as_str()
            .with_context(|| format!("secrets.providers has no file provider {name:?}"))?;
        let path = home::expand(Path::new(self.substitute(path)?.trim()));
        let text = files::read_text(&path, MAX_SECRETS_BYTES)?;
        if provider["mode"] == "singleValue" {
            return Ok(text);
        }
        let tree: Value = serde_json::from_str(&text)
            .with_context(|| format!("{} is not JSON", path.display()))?;
        let found = tree.pointer(id).and_then(Value::as_str).map(str::to_owned);
        found.with_context(|| format!("{} has no text at {id:?}", path.display()))
    }

    /// Replaces each `${NAME}`. `$${NAME}` is the text `${NAME}`.
    fn substitute(&self, text: &str) -> Result<String> {
        let mut pieces = text.split("${");
        let mut done = pieces.next().unwrap_or_default().to_owned();
        let mut escaped = done.ends_with('$');
        for piece in pieces {
            match piece
                .split_once('}')
                .filter(|(name, _)| is_variable_name(name))
            {
                Some(_) if escaped => done.extend(["{", piece]),
                Some((name, rest)) => done.extend([&self.required(name)?, rest]),
                None => done.extend(["${", piece]),
            }
            escaped = piece.ends_with('$');
            ensure!(
                done.len() as u64 <= MAX_SECRETS_BYTES,
                "it expands to more than 1 MiB"
            );
        }
        Ok(done)
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.variables
            .get(name)
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
    }

    fn required(&self, name: &str) -> Result<String> {
        self.variable(name)
            .map(str::to_owned)
            .with_context(|| format!("the variable {name} is not set here or in .env"))
    }
}

fn is_variable_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_';
    name.bytes().all(allowed) && name.starts_with(|first: char| !first.is_ascii_digit())
}

fn add_unset(variables: &mut Variables, more: impl IntoIterator<Item = (String, String)>) {
    for (name, value) in more {
        variables.entry(name).or_insert(value);
    }
}

/// Reads `.env` by the rules of Node's dotenv. The Rust crates expand `$` and refuse spaces, which
/// would turn a password that OpenClaw accepts into another.
fn parse_env(text: &str) -> Variables {
    let assignment = |line: &str| {
        let (name, value) = line.split_once(['=', ':'])?;
        let (name, value) = (
            name.trim().trim_start_matches("export ").trim(),
            value.trim(),
        );
        let quoted = ['"', '\'', '`']
            .iter()
            .find_map(|quote| value.strip_prefix(*quote)?.split_once(*quote));
        let value = quoted
            .or_else(|| value.split_once('#'))
            .map_or(value, |(value, _)| value);
        Some((name.to_owned(), value.trim().to_owned()))
    };
    text.split(['\n', '\r'])
        .filter_map(assignment)
        .filter(|(name, _)| !name.starts_with('#'))
        .collect()
}
