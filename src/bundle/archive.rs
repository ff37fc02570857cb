//! The tar.gz around a bundle's files. It is read in memory: no name in it ever becomes a path.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::support::clock::{Millis, SECOND};
use crate::support::files;

/// The limit applies both to the compressed file and to the tar inside it.
const MAX_BYTES: u64 = 32 << 20;
const TOP_FOLDER: &str = "unstrand-bundle/";

/// The content of each file, by its name below the top folder.
pub type BundleFiles = BTreeMap<String, Vec<u8>>;

pub fn write(path: &Path, contents: &BundleFiles, at: Millis) -> Result<()> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, bytes) in contents {
        // A header that is built from nothing names no user or group.
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime((at / SECOND).unsigned_abs());
        tar.append_data(&mut header, format!("{TOP_FOLDER}{name}"), &bytes[..])?;
    }
    let tar = tar.into_inner()?;
    ensure!(
        tar.len() as u64 <= MAX_BYTES,
        "the bundle would be over the limit of {} MiB; name fewer runs, or leave out --include-text",
        MAX_BYTES >> 20
    );
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    std::io::copy(&mut &tar[..], &mut gzip)?;
    // The new file replaces the old one, which must not happen to a device or a folder.
    let is_special = path.metadata().is_ok_and(|existing| !existing.is_file());
    ensure!(!is_special, "{} is not a regular file", path.display());
    files::write_private(path, &gzip.finish()?)
}

pub fn read(path: &Path) -> Result<BundleFiles> {
    let file = File::open(path)?;
    let over_limit = format!("it is over the limit of {} MiB", MAX_BYTES >> 20);
    ensure!(file.metadata()?.len() <= MAX_BYTES, over_limit);
    let mut tar = Vec::new();
    let mut unpacked = GzDecoder::new(file.take(MAX_BYTES)).take(MAX_BYTES + 1);
    let decompressed = unpacked.read_to_end(&mut tar);
    decompressed.context("it is not a complete gzip file")?;
    ensure!(tar.len() as u64 <= MAX_BYTES, "{over_limit} when unpacked");
    files_in(&tar).context("it holds no readable tar archive")
}

fn files_in(tar: &[u8]) -> Result<BundleFiles> {
    let mut contents = BundleFiles::new();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        // Links are skipped, and so are sparse files, which could expand past the limit.
        if entry.header().entry_type() == tar::EntryType::Regular
            && let Some(name) = path.trim_start_matches("./").strip_prefix(TOP_FOLDER)
        {
            let mut bytes = Vec::new();
            entry.read_to_end(&mut bytes)?;
            contents.insert(name.into(), bytes);
        }
    }
    Ok(contents)
}
