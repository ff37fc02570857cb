//! JSON state files that carry the version of their format.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::files;

const MAX_BYTES: u64 = 256 << 20;

/// Returns `None` if there is no such file. A version after `newest` is refused.
pub fn read<T: DeserializeOwned>(path: &Path, newest: u32) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct VersionOnly {
        version: u32,
    }
    if matches!(path.try_exists(), Ok(false)) {
        return Ok(None);
    }
    let bytes = files::read_bytes(path, MAX_BYTES)?;
    let damaged = || format!("{} is damaged; move it away to start anew", path.display());
    let VersionOnly { version } = serde_json::from_slice(&bytes).with_context(damaged)?;
    ensure!(
        version <= newest,
        "{} has version {version}, and this unstrand reads up to {newest}; upgrade unstrand",
        path.display()
    );
    serde_json::from_slice(&bytes).with_context(damaged)
}

pub fn write(path: &Path, version: u32, content: &impl Serialize) -> Result<()> {
    #[derive(Serialize)]
    struct WithVersion<T> {
        version: u32,
        #[serde(flatten)]
        content: T,
    }
    let bytes = serde_json::to_vec(&WithVersion { version, content })?;
    ensure!(
        bytes.len() as u64 <= MAX_BYTES,
        "{} would be over the limit of {} MiB",
        path.display(),
        MAX_BYTES >> 20
    );
    files::write_private(path, &bytes)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_missing_file_is_nothing_and_a_newer_or_damaged_one_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state.json");
        let refusal = || read::<Value>(&path, 1).unwrap_err().to_string();
        assert_eq!(read::<Value>(&path, 1).unwrap(), None);
        write(&path, 2, &json!({"kept": true})).unwrap();
        assert_eq!(read::<Value>(&path, 2).unwrap().unwrap()["kept"], true);
        assert!(refusal().contains("upgrade unstrand"));
        std::fs::write(&path, "{\"vers").unwrap();
        assert!(refusal().contains("damaged"));
    }
}
