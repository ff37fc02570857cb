//! A file of one thread, which is plain or, once Codex has compressed it, in zstd.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::line::RolloutLine;
use crate::storage::stamp::FileStamp;
use crate::support::hash::hash;
use crate::transcript::lines::{self, LineFile, LineSource, RawLine};

pub fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "zst")
}

/// `None` if there is no such file.
pub fn open(path: &Path) -> Result<Option<Box<dyn LineSource>>> {
    let Some(mut file) = LineFile::open(path)? else {
        return Ok(None);
    };
    if !is_compressed(path) {
        file.is_unused = RolloutLine::is_unused;
        return Ok(Some(Box::new(file)));
    }
    let (path, stamp) = file.path_and_stamp();
    let length = with_text(&path, |text| io::copy(text, &mut io::sink()))?;
    Ok(Some(Box::new(CompressedRollout {
        path,
        stamp,
        length,
    })))
}

/// Visits the first lines, until `visit` breaks.
pub fn read_head(path: &Path, visit: impl FnMut(u64, RawLine) -> ControlFlow<()>) -> Result<()> {
    with_text(path, |text| lines::visit_lines(text, 0, visit)).map(drop)
}

/// `None` if the line cannot be read.
pub fn line_at(path: &Path, position: u64) -> Option<Vec<u8>> {
    if !is_compressed(path) {
        return lines::line_at(path, position);
    }
    let line = with_text(path, |text| {
        io::copy(&mut text.take(position), &mut io::sink())?;
        Ok(lines::next_line(BufReader::new(text)))
    });
    line.ok()?
}

fn with_text<T>(path: &Path, read: impl FnOnce(&mut dyn Read) -> io::Result<T>) -> Result<T> {
    let read_file = |mut file: File| {
        if is_compressed(path) {
            read(&mut zstd::Decoder::new(file)?)
        } else {
            read(&mut file)
        }
    };
    File::open(path)
        .and_then(read_file)
        .with_context(|| format!("cannot read {}", path.display()))
}

/// The file's positions are those of the text, which each read decompresses from the start.
struct CompressedRollout {
    path: PathBuf,
    stamp: FileStamp,
    length: u64,
}

impl LineSource for CompressedRollout {
    fn path_and_stamp(&self) -> (PathBuf, FileStamp) {
        (self.path.clone(), self.stamp)
    }

    fn bytes(&self) -> u64 {
        self.length
    }

    fn visit_from(
        &self,
        from: u64,
        visit: &mut dyn FnMut(u64, RawLine) -> ControlFlow<()>,
    ) -> Result<u64> {
        with_text(&self.path, |text| {
            io::copy(&mut text.take(from), &mut io::sink())?;
            lines::visit_used_lines(text, from, RolloutLine::is_unused, visit)
        })
    }

    /// Reading the end costs as much as reading all of it.
    fn tail_start(&self, _lines: usize) -> Result<u64> {
        Ok(0)
    }

    /// A compressed file is never added to.
    fn fingerprint(&self, _position: u64) -> Result<u64> {
        Ok(hash((self.stamp.bytes, self.stamp.written_at())))
    }
}
