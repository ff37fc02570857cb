//! What differs between kinds of child: the command line, what goes in, and how the output reads.

mod claude;
mod command;

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};

use super::spec::{Backend, Brief};
use super::turn_file::Spool;
use crate::engine::state::lifecycle::{Exit, TurnEnd};
use crate::engine::state::run::{Job, Said};

pub const MAX_RESULT_BYTES: usize = 1 << 20;

/// An inbox event's number and text.
pub type Mail = (i64, String);

/// What a turn starts from.
pub struct Opening<'a> {
    pub job: &'a Job,
    pub brief: &'a Brief,
    /// The drained inbox. A first turn has none.
    pub inbox: &'a [Mail],
    /// The `unstrand` program.
    pub program: &'a Path,
}

/// One turn's talk with a child. It does no I/O on the child; the supervisor does.
pub trait Dialogue {
    /// The first bytes for its stdin.
    fn open(&mut self) -> Vec<u8>;

    /// Whether its stdin stays open for steering.
    fn is_listening(&self) -> bool {
        false
    }

    /// The bytes that give it an event in the middle of the turn.
    fn steer(&mut self, _mail: &Mail) -> Vec<u8> {
        Vec::new()
    }

    fn hear(&mut self, stdout: &str, spool: &mut Spool);

    fn standing(&self) -> Standing {
        Standing::Working
    }

    /// `exit` is how its process ended, or `Well` if the supervisor ended one that was done.
    fn close(self: Box<Self>, exit: Exit) -> TurnEnd;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Working,
    /// Its turn is over, and it should exit by itself.
    Done,
    /// It must be ended at once.
    Stop,
}

pub fn prepare(opening: &Opening) -> (Command, Box<dyn Dialogue>) {
    match &opening.brief.backend {
        Backend::ClaudeCli(settings) => claude::prepare(settings, opening),
        Backend::Command(settings) => command::prepare(settings, opening),
    }
}

pub fn exit_of(status: ExitStatus, stderr: &str) -> Exit {
    let said = match stderr.trim() {
        "" => String::new(),
        stderr => format!(": {stderr}"),
    };
    match (status.code(), status.signal()) {
        (Some(0), _) => Exit::Well,
        (Some(code), _) => Exit::Failed(format!("exited with status {code}{said}")),
        (None, signal) => {
            let signal = signal.unwrap_or_default();
            let name = signal_hook::low_level::signal_name(signal).unwrap_or("unnamed");
            Exit::Crashed(format!("was killed by signal {signal} ({name}){said}"))
        }
    }
}

/// A result: the text less its last line break, and cut at the cap with a note that says so.
pub fn capped(mut text: String) -> Said {
    if text.ends_with('\n') {
        text.pop();
    }
    let cut = text.len() > MAX_RESULT_BYTES;
    if cut {
        text.truncate(text.floor_char_boundary(MAX_RESULT_BYTES));
        text += &format!(
            "\n[truncated: the output was cut at {} MiB]",
            MAX_RESULT_BYTES >> 20
        );
    }
    Said { text, cut }
}

/// An inbox as a child reads it: one JSON object on each line.
fn lines(inbox: &[Mail]) -> String {
    inbox.iter().flat_map(|(_, text)| [text, "\n"]).collect()
}
