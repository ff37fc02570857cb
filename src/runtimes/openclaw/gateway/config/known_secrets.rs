//! Lists the secrets in a config, its variables and its store, so that text which repeats one can be masked.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::secret::SecretSearch;
use crate::runtimes::openclaw::gateway::variables::Variables;
use crate::storage::sqlite;
use crate::support::secrets::{MIN_BYTES, is_secret};

/// A secret is written in the config itself, or the config refers to a variable or a file.
pub fn in_config(search: &SecretSearch) -> Vec<String> {
    let mut secrets = Vec::new();
    let mut unvisited = vec![("", search.tree)];
    while let Some((name, value)) = unvisited.pop() {
        match value {
            Value::String(text) => {
                let values = search.resolve(value).into_iter().chain([text.clone()]);
                secrets.extend(values.filter(|value| is_secret(name, value)));
            }
            Value::Array(items) => unvisited.extend(items.iter().map(|item| (name, item))),
            Value::Object(fields) => {
                let referred = search.resolve(value).map(|secret| secret.trim().to_owned());
                secrets.extend(
                    referred
                        .into_iter()
                        .filter(|secret| secret.len() >= MIN_BYTES),
                );
                unvisited.extend(fields.iter().map(|(name, field)| (&**name, field)))
            }
            _ => {}
        }
    }
    secrets
}

pub fn in_variables(variables: &Variables) -> Vec<String> {
    let secrets = variables
        .iter()
        .filter(|(name, value)| is_secret(name, value));
    secrets.map(|(_, value)| value.to_owned()).collect()
}

/// Fails for a release that has no secret store.
pub fn in_store(database: &Path) -> Result<Vec<String>> {
    let store = sqlite::open_read_only(database)?;
    let mut query =
        store.prepare("SELECT value FROM secret_store_entries WHERE length(value) >= ?")?;
    let values = query.query_map([MIN_BYTES as i64], |row| row.get("value"))?;
    Ok(values.flatten().collect())
}
