//! Environment variables, read and substituted by OpenClaw's rules.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// The largest file of variables or secrets, and the longest text after substitution.
pub const MAX_BYTES: u64 = 1 << 20;

/// This type has no `Debug`, because values may be secrets.
#[derive(Clone, Default)]
pub struct Variables(HashMap<String, String>);

impl Variables {
    /// This process's variables, without those that are not UTF-8.
    pub fn of_process() -> Self {
        let as_text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        std::env::vars_os().filter_map(as_text).collect()
    }

    /// Parses a `.env` file by the rules of Node's dotenv. The Rust crates expand `$` and refuse
    /// spaces, which would change a password that OpenClaw accepts.
    pub fn from_dotenv(text: &str) -> Self {
        let lines = text.split(['\n', '\r']);
        lines.filter_map(dotenv_assignment).collect()
    }

    /// The trimmed value. An empty value counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        let value = self.0.get(name)?.trim();
        (!value.is_empty()).then_some(value)
    }

    pub fn require(&self, name: &str) -> Result<&str> {
        self.get(name).with_context(|| {
            format!("the variable {name} is not set here, in .env or in the gateway's service")
        })
    }

    /// The names, and the trimmed values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, value.trim()))
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// Adds the variables that are not set yet.
    pub fn add_missing(&mut self, others: &Self) {
        for (name, value) in &others.0 {
            self.0.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }

    /// Replaces each `${NAME}` with its value. `$${NAME}` stands for the text `${NAME}`.
    pub fn substitute(&self, text: &str) -> Result<String> {
        let mut pieces = text.split("${");
        let mut result = pieces.next().unwrap_or_default().to_owned();
        let mut is_escaped = result.ends_with('$');
        for piece in pieces {
            let reference = piece.split_once('}').filter(|(name, _)| is_name(name));
            match reference {
                Some(_) if is_escaped => result.extend(["{", piece]),
                Some((name, rest)) => result.extend([self.require(name)?, rest]),
                None => result.extend(["${", piece]),
            }
            is_escaped = piece.ends_with('$');
            ensure!(
                result.len() as u64 <= MAX_BYTES,
                "it expands to more than 1 MiB"
            );
        }
        Ok(result)
    }

    /// The path with a leading `~` replaced by OpenClaw's home directory.
    pub fn expand_home(&self, path: &str) -> PathBuf {
        let home = self.get("OPENCLAW_HOME").or_else(|| self.get("HOME"));
        let path = match (Path::new(path).strip_prefix("~"), home) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            _ => path.into(),
        };
        crate::support::home::expand(&path)
    }

    /// The name in `OPENCLAW_PROFILE`, unless that is the default profile.
    pub fn profile(&self) -> Option<&str> {
        self.get("OPENCLAW_PROFILE")
            .filter(|name| !name.eq_ignore_ascii_case("default"))
    }

    /// The port in a variable. The value may be a whole address, as in Docker Compose.
    pub fn port(&self, name: &str) -> Option<u16> {
        let port = self.get(name)?.rsplit(':').next()?.parse().ok()?;
        (port > 0).then_some(port)
    }
}

/// A later value of a name replaces an earlier one.
impl<Text: Into<String>> FromIterator<(Text, Text)> for Variables {
    fn from_iter<Pairs: IntoIterator<Item = (Text, Text)>>(pairs: Pairs) -> Self {
        let pairs = pairs.into_iter();
        Self(
            pairs
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        )
    }
}

/// Whether OpenClaw substitutes a variable with this name.
pub fn is_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_';
    name.bytes().all(is_allowed) && name.starts_with(|first: char| !first.is_ascii_digit())
}

fn dotenv_assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once(['=', ':'])?;
    let name = name.trim().trim_start_matches("export ").trim();
    if name.starts_with('#') {
        return None;
    }
    let value = value.trim();
    let quoted = ['"', '\'', '`']
        .iter()
        .find_map(|quote| value.strip_prefix(*quote)?.split_once(*quote));
    let (value, _comment) = quoted
        .or_else(|| value.split_once('#'))
        .unwrap_or((value, ""));
    Some((name, value.trim()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_quoted_value_is_read_whatever_lines_come_before_it(junk in "(\\PC|\n){0,80}", value in "[!-&(-~]{1,20}") {
            let variables = Variables::from_dotenv(&format!("{junk}\nKEY='{value}'"));
            prop_assert_eq!(variables.get("KEY"), Some(&*value));
        }

        #[test]
        fn text_without_a_variable_is_unchanged(text in "[${}a-cé]{0,20}") {
            prop_assert_eq!(Variables::default().substitute(&text).unwrap(), text);
        }
    }
}
