//! A turn's file: its live output, and a lock that is held for as long as it has a supervisor.
//!
//! The lock is taken before the turn is committed and handed to the supervisor, so a running turn
//! whose file is unlocked has certainly lost it.

use std::fs::{File, TryLockError};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::backend::MAX_RESULT_BYTES;
use crate::engine::state::lifecycle::{Exit, TurnEnd};
use crate::engine::state::run::Said;
use crate::model::detail::Utterance;
use crate::support::clock;
use crate::support::files::open_private;
use crate::support::platform::process_tree::Leader;

const FOLDER: &str = "turns";
pub const STDOUT: &str = "stdout";
pub const ASSISTANT: &str = "assistant";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Line {
    /// The child is about to be started.
    Began,
    Child(Leader),
    Output(Utterance),
    /// Written before the commit, which may have to wait.
    Ended(TurnEnd),
}

pub struct Spool {
    pub file: File,
    /// The output written so far, by role.
    written: HashMap<&'static str, usize>,
}

fn path(dir: &Path, token: &str) -> PathBuf {
    dir.join(FOLDER).join(token)
}

impl Spool {
    pub fn create(dir: &Path, token: &str) -> Result<Self> {
        let file = open_private(&path(dir, token))?;
        file.lock()?;
        Ok(file.into())
    }

    pub fn append(&mut self, line: &Line) -> Result<()> {
        let mut bytes = serde_json::to_vec(line)?;
        bytes.push(b'\n');
        Ok(self.file.write_all(&bytes)?)
    }

    /// Keeps output for the monitor, up to the cap for each role. A failure loses only that view.
    pub fn show(&mut self, role: &'static str, text: &str) {
        let written = self.written.entry(role).or_default();
        if text.is_empty() || *written > MAX_RESULT_BYTES {
            return;
        }
        *written += text.len();
        _ = self.append(&Line::Output(Utterance {
            at: Some(clock::now()),
            role: role.into(),
            text: text.into(),
        }));
    }
}

impl From<File> for Spool {
    fn from(file: File) -> Self {
        let written = HashMap::default();
        Self { file, written }
    }
}

fn is_locked(path: &Path) -> bool {
    match File::open(path) {
        Ok(file) => matches!(
            file.try_lock_shared(),
            Err(TryLockError::WouldBlock | TryLockError::Error(_))
        ),
        // Being out of descriptors says nothing about the supervisor.
        Err(error) => error.kind() != ErrorKind::NotFound,
    }
}

pub fn is_supervised(dir: &Path, token: &str) -> bool {
    is_locked(&path(dir, token))
}

pub fn any_supervised(dir: &Path) -> bool {
    let mut files = std::fs::read_dir(dir.join(FOLDER))
        .into_iter()
        .flatten()
        .flatten();
    files.any(|file| is_locked(&file.path()))
}

/// A last line that was cut short is left out.
pub fn read(dir: &Path, token: &str) -> impl Iterator<Item = Line> + use<> {
    let file = File::open(path(dir, token)).ok();
    let lines = file
        .into_iter()
        .flat_map(|file| BufReader::new(file).lines());
    lines.map_while(|line| serde_json::from_str(&line.ok()?).ok())
}

pub fn remove(dir: &Path, token: &str) {
    _ = std::fs::remove_file(path(dir, token));
}

pub fn leader(dir: &Path, token: &str) -> Option<Leader> {
    read(dir, token).take(2).find_map(|line| match line {
        Line::Child(leader) => Some(leader),
        _ => None,
    })
}

/// How the turn ended or, if nobody saw that, what it had said so far.
pub fn salvage(dir: &Path, token: &str) -> TurnEnd {
    let (mut exit, mut text) = (Exit::NeverBegan, String::new());
    for line in read(dir, token) {
        exit = Exit::Lost;
        match line {
            Line::Ended(end) => return end,
            Line::Output(output) if output.role == STDOUT => text += &output.text,
            Line::Output(output) if output.role == ASSISTANT => text = output.text,
            _ => {}
        }
    }
    TurnEnd {
        exit,
        said: super::backend::capped(text),
        ..TurnEnd::default()
    }
}

pub fn said(dir: &Path, token: &str) -> Said {
    salvage(dir, token).said
}
