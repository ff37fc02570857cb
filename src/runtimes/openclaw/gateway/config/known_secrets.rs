//! Lists the secrets in a config and its variables, so that text which repeats one can be masked.

use serde_json::Value;

use crate::runtimes::openclaw::gateway::variables::Variables;

const SECRET_NAME_ENDINGS: [&str; 6] = [
    "token",
    "secret",
    "password",
    "key",
    "authorization",
    "webhookurl",
];
/// A shorter value is more likely a setting, and masking it would damage ordinary words.
const MIN_BYTES: usize = 6;

fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_lowercase().replace(['_', '-'], "");
    value.len() >= MIN_BYTES
        && SECRET_NAME_ENDINGS
            .iter()
            .any(|ending| name.ends_with(ending))
}

pub fn in_config(tree: &Value) -> Vec<String> {
    let mut secrets = Vec::new();
    let mut unvisited = vec![("", tree)];
    while let Some((name, value)) = unvisited.pop() {
        match value {
            Value::String(text) if is_secret(name, text) => secrets.push(text.clone()),
            Value::Array(items) => unvisited.extend(items.iter().map(|item| (name, item))),
            Value::Object(fields) => {
                unvisited.extend(fields.iter().map(|(name, it)| (&**name, it)))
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
