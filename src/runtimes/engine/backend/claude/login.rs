//! Gives a Claude child the user's login, although the child loads none of the user's settings.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use crate::runtimes::engine::environment::Environment;
use crate::support::files::{MAX_SETTINGS_BYTES, read_text};

const OAUTH_TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";

/// The keys of Claude Code's `settings.json` that a login can depend on.
const LOGIN_KEYS: [&str; 7] = [
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
    "forceLoginMethod",
    "forceLoginOrgUUID",
    "env",
];

/// This is added to the error of a child that has no login.
pub const NO_LOGIN_HINT: &str = "A child uses claude's stored login, the apiKeyHelper or env of your \
    user settings, or the environment of the process that spawned it. Claude Code hides \
    CLAUDE_CODE_OAUTH_TOKEN from MCP servers: if that is your login, pass it on with \
    `claude mcp add unstrand -e CLAUDE_CODE_OAUTH_TOKEN=… -- unstrand mcp`.";

/// Reads the login keys of the user's settings. Returns `None` if there are none.
pub fn read_login_settings(environment: &Environment) -> Result<Option<Value>> {
    let Some(path) = user_settings_path(environment).filter(|path| path.exists()) else {
        return Ok(None);
    };
    let text = read_text(&path, MAX_SETTINGS_BYTES)?;
    let parsed = serde_json::from_str(&text)
        .with_context(|| format!("cannot read the login in {}", path.display()));
    let settings: Map<String, Value> = match parsed {
        Ok(settings) => settings,
        Err(error) => {
            // Claude Code ignores such a file too, and another way of logging in may still work.
            tracing::warn!("{error:#}");
            return Ok(None);
        }
    };
    let login = keep_login_keys(settings);
    Ok((!login.is_empty()).then_some(Value::Object(login)))
}

fn user_settings_path(environment: &Environment) -> Option<PathBuf> {
    let folder = match environment
        .get("CLAUDE_CONFIG_DIR")
        .filter(|dir| !dir.is_empty())
    {
        Some(folder) => PathBuf::from(folder),
        None => Path::new(environment.get("HOME")?).join(".claude"),
    };
    Some(folder.join("settings.json"))
}

fn keep_login_keys(mut settings: Map<String, Value>) -> Map<String, Value> {
    settings.retain(|key, _| LOGIN_KEYS.contains(&key.as_str()));
    if let Some(Value::Object(variables)) = settings.get_mut("env") {
        // The user's settings must not replace our variables, or make Claude Code read the files that a task mentions.
        variables.retain(|name, _| {
            !name.starts_with("UNSTRAND_") && name != "CLAUDE_CODE_DISABLE_FILE_MENTIONS"
        });
    }
    settings
}

/// Claude Code removes its token from the environment of the programs that it starts. Our MCP
/// server needs the token, because the runs that it spawns inherit its environment.
pub fn variables_for_mcp_server(environment: &Environment) -> Map<String, Value> {
    let mut variables = Map::new();
    if let Some(token) = environment.get(OAUTH_TOKEN) {
        variables.insert(OAUTH_TOKEN.into(), token.to_string_lossy().into());
    }
    variables
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_child_gets_the_login_but_no_hooks_or_permissions() {
        let settings = json!({
            "apiKeyHelper": "print-key",
            "hooks": {"Stop": []},
            "permissions": {"allow": ["Bash"]},
            "env": {"ANTHROPIC_API_KEY": "key", "UNSTRAND_SWARM_DIR": "/elsewhere"},
        });
        assert_eq!(
            Value::Object(keep_login_keys(settings.as_object().unwrap().clone())),
            json!({"apiKeyHelper": "print-key", "env": {"ANTHROPIC_API_KEY": "key"}})
        );
    }
}
