//! Each turn has a file of JSON lines with its live output. The turn's supervisor keeps it locked.
//!
//! The lock is taken before the turn is committed, and is then handed to the supervisor. So if the
//! file of a running turn is not locked, its supervisor has certainly died.

use std::fs::{File, TryLockError};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::output_file;
use super::rows::StoredTurnEnd;
use super::state::lifecycle::{TurnEnd, TurnExit};
use super::state::run::{MAX_RESULT_BYTES, ResultText, TokenUsage};
use crate::model::activity::ToolCall;
use crate::support::clock::{self, Millis};
use crate::support::files::open_private;
use crate::support::hash::hash;
use crate::support::platform::process_tree::{Leader, ProcessTree};
use crate::transcript::{CallEvent, ResultEvent};

pub const FOLDER: &str = "turns";
/// After a turn has succeeded, its file keeps this much of stdout. The result has all of it.
const KEPT_STDOUT_BYTES: usize = 64 << 10;
/// The file keeps this much of an inbox event.
pub const EVENT_TEXT_BYTES: usize = 4 << 10;
/// The file keeps this much of a tool call or its result.
const TOOL_TEXT_BYTES: usize = 16 << 10;
/// Once a turn's calls, or its results, have reached their total limit, the file keeps only this
/// much of each further one.
const SHORT_TOOL_TEXT_BYTES: usize = 200;
/// Past its limit, output is still sampled this often, so that a busy run does not look silent.
const SAMPLE_INTERVAL: Duration = Duration::from_secs(5);
pub const SAMPLE_BYTES: usize = 200;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TurnLine {
    /// The supervisor is about to start the child.
    #[serde(rename = "began")]
    Starting,
    Supervisor(Leader),
    Child(Leader),
    Output(OutputLine),
    /// The model begins a reply to a request of `context` tokens.
    Reply {
        model: Option<String>,
        context: u64,
    },
    /// One of the child's own sub-agents is at work.
    SubagentWorks {
        at: Millis,
    },
    /// The tokens of this turn so far, and the cost of the child's session so far.
    Usage(TokenUsage),
    /// The line is written before the commit, because the commit can be delayed.
    Ended(#[serde(with = "StoredTurnEnd")] TurnEnd),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OutputLine {
    pub at: Option<Millis>,
    #[serde(rename = "role")]
    pub kind: OutputKind,
    /// For a call, this is the tool's name, a space, and the arguments.
    pub text: String,
    /// Pairs a result with its call. The first release did not write it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// A hash of the whole call or result, if `text` leaves some of it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum OutputKind {
    Stdout,
    Stderr,
    /// The child was given this inbox event.
    User,
    /// The model wrote this text.
    Assistant,
    /// The model called a tool.
    Call,
    /// A tool answered.
    Result,
    /// The backend or the engine reports something, such as a request that is tried again.
    System,
}

/// A turn's file, open for writing and locked.
pub struct TurnFile {
    file: File,
    length: u64,
    bytes_by_kind: HashMap<OutputKind, usize>,
    /// The length that the file had just before stdout passed `KEPT_STDOUT_BYTES`.
    long_stdout_from: Option<u64>,
    /// The length that the file had just before its `Ended` line.
    end_from: Option<u64>,
    sampled_at: HashMap<OutputKind, Instant>,
}

impl OutputLine {
    fn new(kind: OutputKind, text: &str) -> Self {
        Self {
            at: Some(clock::now()),
            kind,
            text: text.into(),
            call_id: None,
            digest: None,
            is_error: false,
        }
    }
}

pub fn path(dir: &Path, token: &str) -> PathBuf {
    dir.join(FOLDER).join(token)
}

impl TurnFile {
    pub fn create(dir: &Path, token: &str) -> Result<Self> {
        let file = open_private(&path(dir, token))?;
        file.lock()?;
        Ok(Self::from_empty(file))
    }

    pub fn from_empty(file: File) -> Self {
        Self {
            file,
            length: 0,
            bytes_by_kind: HashMap::default(),
            long_stdout_from: None,
            end_from: None,
            sampled_at: HashMap::default(),
        }
    }

    /// Another handle that shares the lock, for the supervisor to inherit.
    pub fn share_lock(&self) -> std::io::Result<File> {
        self.file.try_clone()
    }

    pub fn is_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    pub fn append(&mut self, line: &TurnLine) -> Result<()> {
        let mut bytes = serde_json::to_vec(line)?;
        bytes.push(b'\n');
        if let Err(error) = self.file.write_all(&bytes) {
            // A full disk can leave half a line, which would spoil the next one.
            _ = self.file.set_len(self.length);
            return Err(error.into());
        }
        self.length += bytes.len() as u64;
        Ok(())
    }

    /// Records output for the monitor, up to a limit for each kind. A failed write is ignored,
    /// because the result does not depend on it.
    pub fn record_output(&mut self, kind: OutputKind, text: &str) {
        let recorded = self.bytes_by_kind.entry(kind).or_default();
        if text.is_empty() {
            return;
        }
        // A model's last text can become the result, so none is left out.
        if *recorded > MAX_RESULT_BYTES && kind != OutputKind::Assistant {
            return self.record_sample(kind, text);
        }
        *recorded += text.len();
        if kind == OutputKind::Stdout && *recorded > KEPT_STDOUT_BYTES {
            self.long_stdout_from.get_or_insert(self.length);
        }
        _ = self.append(&TurnLine::Output(OutputLine::new(kind, text)));
    }

    /// Records a pipe's text in pieces that a log shows whole. A piece ends at a newline if it can.
    pub fn record_printed(&mut self, kind: OutputKind, mut text: &str) {
        while text.len() > ToolCall::MAX_TEXT_BYTES {
            let limit = text.floor_char_boundary(ToolCall::MAX_TEXT_BYTES);
            let end = text[..limit].rfind('\n').map_or(limit, |at| at + 1);
            self.record_output(kind, &text[..end]);
            text = &text[end..];
        }
        self.record_output(kind, text);
    }

    fn record_sample(&mut self, kind: OutputKind, text: &str) {
        match self.sampled_at.get(&kind) {
            Some(at) if at.elapsed() < SAMPLE_INTERVAL => return,
            Some(_) => {}
            None => {
                let name: &str = kind.into();
                _ = self.append_note(&format!(
                    "The {name} is over 1 MiB, so this log has only samples of the rest."
                ));
            }
        }
        self.sampled_at.insert(kind, Instant::now());
        let start = &text[..text.floor_char_boundary(SAMPLE_BYTES)];
        _ = self.append(&TurnLine::Output(OutputLine::new(kind, start)));
    }

    /// The last lines of stderr usually say what went wrong, so they are kept even after samples.
    pub fn record_end_of_stderr(&mut self, text: &str) {
        if self.sampled_at.contains_key(&OutputKind::Stderr) {
            _ = self.append(&TurnLine::Output(OutputLine::new(OutputKind::Stderr, text)));
        }
    }

    pub fn append_note(&mut self, note: &str) -> Result<()> {
        self.append(&TurnLine::Output(OutputLine::new(OutputKind::System, note)))
    }

    /// Records the start of an inbox event that the child was given.
    pub fn record_event(&mut self, text: &str) {
        let start = &text[..text.floor_char_boundary(EVENT_TEXT_BYTES)];
        self.record_output(OutputKind::User, start);
    }

    /// No tool call or result is ever left out, so that a long turn's open call
    /// and its loops can still be seen.
    pub fn record_call(&mut self, call: CallEvent) {
        let line = OutputLine::new(
            OutputKind::Call,
            &format!("{} {}", call.tool, call.arguments),
        );
        self.record_tool(
            OutputLine {
                call_id: call.id,
                ..line
            },
            0,
        );
    }

    pub fn record_result(&mut self, result: ResultEvent) {
        let line = OutputLine {
            call_id: result.call_id,
            is_error: result.is_error,
            ..OutputLine::new(OutputKind::Result, &result.text)
        };
        self.record_tool(line, result.left_out);
    }

    fn record_tool(&mut self, mut line: OutputLine, left_out: u64) {
        let recorded = self.bytes_by_kind.entry(line.kind).or_default();
        let limit = if *recorded > MAX_RESULT_BYTES {
            SHORT_TOOL_TEXT_BYTES
        } else {
            TOOL_TEXT_BYTES
        };
        if line.text.len() > limit || left_out != 0 {
            line.digest = Some(format!("{:x}", hash((&line.text, left_out))));
            line.text.truncate(line.text.floor_char_boundary(limit));
        }
        *recorded += line.text.len();
        _ = self.append(&TurnLine::Output(line));
    }

    /// Records how the turn ended, unless an earlier call has done so.
    pub fn record_end(&mut self, end: &TurnEnd) -> Result<()> {
        if self.end_from.is_none() {
            let length = self.length;
            self.append(&TurnLine::Ended(end.clone()))?;
            self.end_from = Some(length);
        }
        Ok(())
    }

    /// Removes the copies of a long result. Call it only once the database has that result.
    pub fn remove_copies_of(&mut self, end: &TurnEnd) -> Result<()> {
        if let Some(length) = self.long_stdout_from
            && end.exit == TurnExit::Success
        {
            self.remove_stdout_from(length)?;
        } else if let Some(length) = self.end_from
            && end.result.text.len() > KEPT_STDOUT_BYTES
        {
            self.file.set_len(length)?;
        }
        Ok(())
    }

    fn remove_stdout_from(&mut self, position: u64) -> Result<()> {
        let mut rest = vec![0; (self.length - position) as usize];
        self.file.read_exact_at(&mut rest, position)?;
        self.file.set_len(position)?;
        self.length = position;
        self.append_note("The rest of stdout is left out of this log. The result has all of it.")?;
        for line in serde_json::Deserializer::from_slice(&rest).into_iter() {
            if let TurnLine::Output(output) = line?
                && output.kind != OutputKind::Stdout
            {
                self.append(&TurnLine::Output(output))?;
            }
        }
        Ok(())
    }
}

fn is_locked(path: &Path) -> bool {
    match File::open(path) {
        Ok(file) => matches!(
            file.try_lock_shared(),
            Err(TryLockError::WouldBlock | TryLockError::Error(_))
        ),
        // Another error, such as too many open files, does not show that the supervisor died.
        Err(error) => error.kind() != ErrorKind::NotFound,
    }
}

pub fn is_supervised(dir: &Path, token: &str) -> bool {
    is_locked(&path(dir, token))
}

pub fn any_supervised(dir: &Path) -> bool {
    let Ok(files) = std::fs::read_dir(dir.join(FOLDER)) else {
        return false;
    };
    files.flatten().any(|file| is_locked(&file.path()))
}

/// A file that cannot be opened has no lines. A line that cannot be decoded is skipped.
pub fn read(dir: &Path, token: &str) -> impl Iterator<Item = TurnLine> + use<> {
    let file = File::open(path(dir, token)).into_iter();
    file.flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok))
        .filter_map(|line| serde_json::from_slice(&line).ok())
}

pub fn remove(dir: &Path, token: &str) {
    _ = std::fs::remove_file(path(dir, token));
}

/// The turn's supervisor and the child that it started, as far as the file has them yet.
pub fn processes(dir: &Path, token: &str) -> ProcessTree {
    let mut tree = ProcessTree::default();
    for line in read(dir, token).take(3) {
        match line {
            TurnLine::Supervisor(supervisor) => tree.adopter = Some(supervisor),
            TurnLine::Child(child) => tree.leader = Some(child),
            _ => {}
        }
    }
    tree
}

pub fn has_end_line(dir: &Path, token: &str) -> bool {
    read(dir, token).any(|line| matches!(line, TurnLine::Ended(_)))
}

/// Reads how the turn ended. If the file has no end, it gives the output and the usage so far.
pub fn read_end(dir: &Path, token: &str) -> TurnEnd {
    let mut exit = TurnExit::NeverStarted;
    let mut text = String::new();
    let mut usage = None;
    for line in read(dir, token) {
        exit = TurnExit::SupervisorLost;
        match line {
            TurnLine::Ended(end) => return end,
            TurnLine::Output(output) if output.kind == OutputKind::Stdout => text += &output.text,
            TurnLine::Output(output) if output.kind == OutputKind::Assistant => text = output.text,
            TurnLine::Usage(so_far) => usage = Some(so_far),
            _ => {}
        }
    }
    TurnEnd {
        exit,
        result: output_file::read(dir, token).unwrap_or_else(|| ResultText::from_output(text)),
        usage,
        ..TurnEnd::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_the_first_release_is_read_past_a_damaged_line() {
        let dir = tempfile::tempdir().unwrap();
        let lines = r#""began"
{"output":{"at":1,"role":"stdout","text":"so far\n"}}
{"outp
"#;
        let end = r#"{"ended":{"exit":"well","said":{"text":"all","cut":false},"yielded":false,"read":[3],"usage":null}}"#;
        let mut file = open_private(&path(dir.path(), "run.1")).unwrap();
        file.write_all(lines.as_bytes()).unwrap();
        let so_far = read_end(dir.path(), "run.1");
        assert_eq!(so_far.exit, TurnExit::SupervisorLost);
        assert_eq!(so_far.result.text, "so far");

        writeln!(file, "{end}").unwrap();
        let expected = TurnEnd {
            result: "all".into(),
            read: vec![3],
            ..TurnEnd::default()
        };
        assert_eq!(read_end(dir.path(), "run.1"), expected);
    }
}
