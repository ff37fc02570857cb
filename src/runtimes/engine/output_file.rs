//! A turn's stdout, byte for byte. The file is kept only if the result's text cannot hold the output.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::state::run::{EngineRun, MAX_RESULT_BYTES, ResultText};
use crate::model::detail::Stdout;
use crate::support::files::open_private;

const FOLDER: &str = "outputs";
/// The last newline is not part of the text, so one more byte fits.
const MAX_TEXT_OUTPUT_BYTES: usize = MAX_RESULT_BYTES + 1;

pub struct OutputFile {
    path: PathBuf,
    /// The file is created for the first byte.
    file: Option<File>,
    /// The start of the output, so that a short result survives a full disk.
    start: Vec<u8>,
    length: u64,
    write_error: Option<anyhow::Error>,
}

pub fn path(dir: &Path, token: &str) -> PathBuf {
    dir.join(FOLDER).join(token)
}

impl OutputFile {
    pub fn new(dir: &Path, token: &str) -> Self {
        Self {
            path: path(dir, token),
            file: None,
            start: Vec::new(),
            length: 0,
            write_error: None,
        }
    }

    /// Fails once output is lost.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let room = MAX_TEXT_OUTPUT_BYTES - self.start.len();
        self.start.extend(&bytes[..room.min(bytes.len())]);
        self.length += bytes.len() as u64;
        if !bytes.is_empty() && self.write_error.is_none() {
            self.write_error = self.append(bytes).err();
        }
        if self.is_long() {
            self.ensure_written()?;
        }
        Ok(())
    }

    pub fn is_long(&self) -> bool {
        self.length > self.start.len() as u64
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(open_private(&self.path)?),
        };
        Ok(file.write_all(bytes)?)
    }

    /// After a failed write the file is deleted, so that the disk has room for the failure.
    fn ensure_written(&self) -> Result<()> {
        if let Some(error) = &self.write_error {
            _ = std::fs::remove_file(&self.path);
            bail!("its output cannot be stored: {error:#}");
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<ResultText> {
        let result = to_result(&self.start, self.length, &self.path);
        if result.truncated {
            let sync_error = self.file.as_ref().and_then(|file| file.sync_data().err());
            self.write_error = self.write_error.or(sync_error.map(Into::into));
            self.ensure_written()?;
        }
        Ok(result)
    }
}

fn to_result(start: &[u8], length: u64, path: &Path) -> ResultText {
    let is_long = length > start.len() as u64;
    if let (false, Ok(output)) = (is_long, str::from_utf8(start)) {
        let (text, stdout) = match output.strip_suffix('\n') {
            Some(text) => (text, Stdout::TextAndNewline),
            None => (output, Stdout::Text),
        };
        return ResultText {
            stdout: Some(stdout),
            ..text.into()
        };
    }
    let mut text = String::from_utf8_lossy(start).into_owned();
    text.truncate(text.floor_char_boundary(MAX_RESULT_BYTES));
    // The cut may have split a character.
    text.truncate(text.trim_end_matches('\u{fffd}').len());
    let reason = if is_long {
        "was cut at 1 MiB"
    } else {
        "is not UTF-8"
    };
    text += &format!(
        "\n[truncated: `unstrand wait` and `unstrand show --result` write all {length} bytes to a file or a pipe; here the output {reason}]"
    );
    ResultText {
        text,
        truncated: true,
        stdout: Some(Stdout::File {
            path: path.to_string_lossy().into(),
            bytes: length,
        }),
    }
}

/// The result that a turn's output makes so far. It is `None` if the turn has no such file.
pub fn read(dir: &Path, token: &str) -> Option<ResultText> {
    let path = path(dir, token);
    let file = File::open(&path).ok()?;
    let length = file.metadata().ok()?.len();
    let mut start = Vec::new();
    file.take(length.min(MAX_TEXT_OUTPUT_BYTES as u64))
        .read_to_end(&mut start)
        .ok()?;
    Some(to_result(&start, length, &path))
}

/// The name of the result's file, which is the token of the turn that wrote it.
pub fn token_of(result: &ResultText) -> Option<&str> {
    match &result.stdout {
        Some(Stdout::File { path, .. }) => path.rsplit('/').next(),
        _ => None,
    }
}

/// A finished run's structured result as JSON if it has one, and otherwise its output.
pub fn result_of(dir: &Path, run: &EngineRun) -> ResultText {
    match (&run.structured_json, &run.structured) {
        (Some(json), _) => json.as_str().into(),
        (None, Some(value)) => value.to_string().as_str().into(),
        (None, None) => ResultText {
            stdout: locate(dir, &run.result),
            ..run.result.clone()
        },
    }
}

/// The result's `stdout`, with the path that its file has now. The swarm may have been moved.
pub fn locate(dir: &Path, result: &ResultText) -> Option<Stdout> {
    match (token_of(result), &result.stdout) {
        (Some(token), &Some(Stdout::File { bytes, .. })) => Some(Stdout::File {
            path: path(dir, token).to_string_lossy().into(),
            bytes,
        }),
        (_, stdout) => stdout.clone(),
    }
}

pub fn remove(dir: &Path, token: &str) {
    _ = std::fs::remove_file(path(dir, token));
}
