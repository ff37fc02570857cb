//! Transcripts that have one JSON record on each line.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::IgnoredAny;

use super::event::{AgentEvent, EventFault, EventKind, MAX_EVENT_BYTES};
use super::line_buffer::LineBuffer;
use super::stream::{EventStream, Events, Visit, Wanted};
use crate::storage::stamp::FileStamp;
use crate::support::hash::hash;

/// The end of a transcript is at most about this large.
pub const MAX_TAIL_BYTES: u64 = 16 << 20;
/// A file has no index, so the size of its last records is guessed.
const GUESSED_LINE_BYTES: u64 = 8 << 10;
/// A fingerprint covers this much of the file's start, and this much before the position.
const FINGERPRINT_BYTES: u64 = 4 << 10;

/// A line that is not blank, or why it cannot be given.
pub type RawLine<'a> = Result<&'a [u8], EventFault>;

/// A file of lines, as it was when it was opened. It holds no file descriptor.
pub struct LineFile {
    path: PathBuf,
    stamp: FileStamp,
    pub is_unused: IsUnused,
}

/// Whether no reader needs a line that begins with these bytes. Such a line may be of any size.
pub type IsUnused = fn(&[u8]) -> bool;

/// A text of lines in one file, which may be compressed. Its positions are offsets in the text.
pub trait LineSource {
    fn path_and_stamp(&self) -> (PathBuf, FileStamp);

    /// The length of the text.
    fn bytes(&self) -> u64;

    /// Like [`visit_lines`], from an offset in the text.
    fn visit_from(
        &self,
        from: u64,
        visit: &mut dyn FnMut(u64, RawLine) -> ControlFlow<()>,
    ) -> Result<u64>;

    /// See [`EventStream::tail_start`].
    fn tail_start(&self, lines: usize) -> Result<u64>;

    /// See [`EventStream::fingerprint`].
    fn fingerprint(&self, position: u64) -> Result<u64>;
}

/// Adds the events of one line to a list. A line of an unknown kind has none.
pub trait LineDecoder: Fn(&[u8], Wanted, &mut Vec<AgentEvent>) -> Result<(), EventFault> {}

impl<F: Fn(&[u8], Wanted, &mut Vec<AgentEvent>) -> Result<(), EventFault>> LineDecoder for F {}

impl LineFile {
    /// `None` if there is no such file.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let file = match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file.with_context(|| format!("cannot read {}", path.display()))?,
        };
        ensure!(file.is_file(), "{} is not a file", path.display());
        Ok(Some(Self {
            path: path.into(),
            stamp: FileStamp::from(&file),
            is_unused: |_| false,
        }))
    }

    pub fn into_events<'a>(self, decode: impl LineDecoder + 'a) -> Events<'a> {
        decoded(Box::new(self), decode)
    }

    /// Like [`visit_lines`], from an offset in the file.
    pub fn read_lines(
        &self,
        from: u64,
        visit: impl FnMut(u64, RawLine) -> ControlFlow<()>,
    ) -> Result<u64> {
        let length = self.stamp.bytes.saturating_sub(from);
        self.with_file(|mut file| {
            file.seek(SeekFrom::Start(from))?;
            visit_used_lines(file.take(length), from, self.is_unused, visit)
        })
    }

    fn with_file<T>(&self, read: impl FnOnce(File) -> io::Result<T>) -> Result<T> {
        File::open(&self.path)
            .and_then(read)
            .with_context(|| format!("cannot read {}", self.path.display()))
    }
}

impl LineSource for LineFile {
    fn path_and_stamp(&self) -> (PathBuf, FileStamp) {
        (self.path.clone(), self.stamp)
    }

    fn bytes(&self) -> u64 {
        self.stamp.bytes
    }

    fn visit_from(
        &self,
        from: u64,
        visit: &mut dyn FnMut(u64, RawLine) -> ControlFlow<()>,
    ) -> Result<u64> {
        self.read_lines(from, visit)
    }

    fn tail_start(&self, lines: usize) -> Result<u64> {
        self.with_file(|file| tail_start(BufReader::new(file), self.stamp.bytes, lines))
    }

    /// An inode would not do, because a rewrite keeps it.
    fn fingerprint(&self, position: u64) -> Result<u64> {
        let length = position.min(FINGERPRINT_BYTES);
        let mut first = vec![0; length as usize];
        let mut last = first.clone();
        self.with_file(|file| {
            file.read_exact_at(&mut first, 0)?;
            file.read_exact_at(&mut last, position - length)
        })?;
        Ok(hash((first, last)))
    }
}

pub fn decoded<'a>(file: Box<dyn LineSource>, decode: impl LineDecoder + 'a) -> Events<'a> {
    Box::new(DecodedLines { file, decode })
}

struct DecodedLines<Decoder> {
    file: Box<dyn LineSource>,
    decode: Decoder,
}

impl<Decoder: LineDecoder> EventStream for DecodedLines<Decoder> {
    fn end(&self) -> u64 {
        self.file.bytes()
    }

    fn fingerprint(&self, position: u64) -> Result<u64> {
        self.file.fingerprint(position)
    }

    fn files(&self) -> Vec<(PathBuf, FileStamp)> {
        vec![self.file.path_and_stamp()]
    }

    fn tail_start(&self, records: usize) -> Result<u64> {
        self.file.tail_start(records)
    }

    fn read(&self, from: u64, wanted: Wanted, visit: Visit) -> Result<u64> {
        let mut events = Vec::new();
        self.file.visit_from(from, &mut |position, line| {
            if let Err(fault) = line.and_then(|line| (self.decode)(line, wanted, &mut events)) {
                events.push(AgentEvent {
                    at: None,
                    kind: EventKind::Unreadable(fault),
                });
            }
            events
                .drain(..)
                .try_for_each(|event| visit(position, event))
        })
    }
}

/// The line that `text` is at. `None` if it cannot be read.
pub fn next_line(text: impl BufRead) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    let mut limited = text.take(MAX_EVENT_BYTES as u64);
    limited.read_until(b'\n', &mut line).ok().map(|_| line)
}

/// The line at this offset of a plain file.
pub fn line_at(path: &Path, position: u64) -> Option<Vec<u8>> {
    let mut file = File::open(path).ok()?;
    file.seek(SeekFrom::Start(position)).ok()?;
    next_line(BufReader::new(file))
}

/// The start of about the last `count` lines of a text whose length is `end`.
pub fn tail_start(mut lines: impl BufRead + Seek, end: u64, count: usize) -> io::Result<u64> {
    let bytes = MAX_TAIL_BYTES.min(count as u64 * GUESSED_LINE_BYTES);
    let Some(before) = end.checked_sub(bytes + 1) else {
        return Ok(0);
    };
    lines.seek(SeekFrom::Start(before))?;
    Ok(before + lines.skip_until(b'\n')? as u64)
}

/// Visits each line with its offset, until `visit` breaks. `text` begins at the offset `position`.
///
/// Returns the offset of the line at which `visit` broke, or else the offset to go on from. A last
/// line that is still being written is left for the next read.
pub fn visit_lines(
    text: impl Read,
    position: u64,
    visit: impl FnMut(u64, RawLine) -> ControlFlow<()>,
) -> io::Result<u64> {
    visit_used_lines(text, position, |_| false, visit)
}

/// Like [`visit_lines`], but a line that is too large is skipped if it is unused.
pub fn visit_used_lines(
    text: impl Read,
    mut position: u64,
    is_unused: IsUnused,
    mut visit: impl FnMut(u64, RawLine) -> ControlFlow<()>,
) -> io::Result<u64> {
    let mut lines = LineBuffer::new(text);
    loop {
        let mut line = lines.next_line(MAX_EVENT_BYTES + 1)?;
        if line.len() > MAX_EVENT_BYTES && is_unused(line) {
            let mut length = line.len() as u64;
            while !line.ends_with(b"\n") {
                line = lines.next_line(MAX_EVENT_BYTES)?;
                if line.is_empty() {
                    return Ok(position);
                }
                length += line.len() as u64;
            }
            position += length;
            continue;
        }
        let flow = if line.len() > MAX_EVENT_BYTES {
            // A longer line counts as several, so that a reader can stop at its own limit.
            visit(position, Err(EventFault::TooLarge))
        } else if !line.ends_with(b"\n") && serde_json::from_slice::<IgnoredAny>(line).is_err() {
            ControlFlow::Break(())
        } else if line.trim_ascii().is_empty() {
            ControlFlow::Continue(())
        } else {
            visit(position, Ok(line))
        };
        if flow.is_break() {
            return Ok(position);
        }
        position += line.len() as u64;
    }
}
