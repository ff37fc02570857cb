//! The key by which a gateway knows us. Only the device that started a turn may abort that turn.

use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::{SecureRandom, SystemRandom};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::support::files;

const VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 4096;

#[derive(Serialize, Deserialize)]
struct KeyFile {
    version: u32,
    #[serde(default)]
    seed: String,
}

pub struct Device(Ed25519KeyPair);

impl Device {
    pub fn load_or_create(path: &Path) -> Result<Self> {
        let file = files::open_private(path)?;
        let read_or_make = || {
            // The lock makes two processes that start at once get the same key.
            file.lock()?;
            let mut text = Vec::new();
            (&file).take(MAX_FILE_BYTES).read_to_end(&mut text)?;
            if text.is_empty() {
                let mut seed = [0; 32];
                SystemRandom::new()
                    .fill(&mut seed)
                    .map_err(|_| anyhow!("the system gives no random numbers"))?;
                text = serde_json::to_vec(&KeyFile {
                    version: VERSION,
                    seed: hex::encode(seed),
                })?;
                (&file).write_all(&text)?;
                file.sync_all()?;
            }
            Self::decode(&text)
        };
        read_or_make().with_context(|| format!("cannot use the device key {}", path.display()))
    }

    fn decode(text: &[u8]) -> Result<Self> {
        let damaged = || anyhow!("it is damaged; delete it, and a new one is made");
        let stored: KeyFile = serde_json::from_slice(text).map_err(|_| damaged())?;
        ensure!(
            stored.version <= VERSION,
            "a newer unstrand wrote it; upgrade this one"
        );
        let seed = hex::decode(stored.seed).map_err(|_| damaged())?;
        let key = Ed25519KeyPair::from_seed_unchecked(&seed).map_err(|_| damaged())?;
        Ok(Self(key))
    }

    pub fn id(&self) -> String {
        hex::encode(Sha256::digest(self.0.public_key()))
    }

    pub fn public_key(&self) -> String {
        URL_SAFE_NO_PAD.encode(self.0.public_key())
    }

    pub fn sign(&self, text: &str) -> String {
        URL_SAFE_NO_PAD.encode(self.0.sign(text.as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn the_key_is_created_once_and_only_its_owner_can_read_it() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("state/device.json");
        let ids = std::thread::scope(|scope| {
            [(); 4]
                .map(|()| scope.spawn(|| Device::load_or_create(&path).unwrap().id()))
                .map(|thread| thread.join().unwrap())
        });
        assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }

    #[test]
    fn a_key_of_version_1_keeps_its_identity() {
        let stored = format!(r#"{{"version":1,"seed":"{}"}}"#, "0".repeat(64));
        let device = Device::decode(stored.as_bytes()).unwrap();
        assert_eq!(
            device.public_key(),
            "O2onvM62pC1io6jQKm8Nc2UyFXcd4kOmOsBIoYtZ2ik"
        );
    }

    #[test]
    fn a_damaged_or_newer_key_is_refused() {
        let refusal = |text: &str| Device::decode(text.as_bytes()).err().unwrap().to_string();
        assert!(refusal(r#"{"version": 1, "seed": "abc"}"#).contains("damaged"));
        assert!(refusal("\0\0").contains("damaged"));
        assert!(refusal(r#"{"version": 2}"#).contains("newer"));
    }
}
