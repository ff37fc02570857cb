//! Text that a command takes from a file or from standard input.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::support::home;

pub fn name(path: &Path) -> String {
    if path == "-" {
        return "stdin".into();
    }
    path.display().to_string()
}

/// Reads a file, or stdin for `-`. The text is UTF-8, unless a byte order mark says UTF-16.
pub fn read(path: &Path, limit: u64) -> Result<String> {
    let name = name(path);
    let read_all = || -> std::io::Result<Vec<u8>> {
        let input: Box<dyn Read> = if path == "-" {
            Box::new(std::io::stdin())
        } else {
            Box::new(File::open(home::expand(path))?)
        };
        let mut bytes = Vec::new();
        input.take(limit + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let bytes = read_all().with_context(|| format!("cannot read {name}"))?;
    ensure!(
        bytes.len() as u64 <= limit,
        "{name} is over the limit of {} MiB",
        limit >> 20
    );
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let lines_before = text.lines().take_while(|line| !line.contains('\u{fffd}'));
        let number = lines_before.count() + 1;
        bail!("{name}: line {number} is not UTF-8; convert it first, for example with iconv");
    }
    Ok(text.into_owned())
}
