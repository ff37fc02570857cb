//! One process of Hermes: its kind, and what its arguments say about its session.

use std::path::Path;

use serde_json::Value;

use super::batches::goal_key;
use super::family::Conversation;
use crate::model::process::Process;
use crate::source::processes;
use crate::support::clock::{Millis, SECOND};
use crate::support::files;
use crate::support::platform::{IS_LINUX, inspect};

/// A process's start and a message's time come from different clocks.
const CLOCK_SLACK: Millis = SECOND;
/// A terminal has started within this time.
const START_TIME: Millis = 30 * SECOND;
const MAX_STATE_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct HermesProcess {
    pub process: Process,
    pub started_at: Millis,
    pub kind: ProcessKind,
    /// The [`goal_key`] of each argument. A session's id or its first prompt can be among them.
    arguments: Vec<u64>,
    /// It was started to go on with an earlier session.
    pub resumes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProcessKind {
    /// The process has one session at a time.
    Terminal,
    /// The process runs the one prompt that is in its arguments.
    OneShot,
    Gateway,
    /// The back end of the full-screen interface, of the desktop app or of an editor.
    Server,
}

impl HermesProcess {
    /// The earliest time that a message of this process can have.
    pub fn earliest_start(&self) -> Millis {
        self.started_at - CLOCK_SLACK
    }

    pub fn started_by(&self, moment: Millis) -> bool {
        self.earliest_start() <= moment
    }

    /// How long after its start the session was opened, if it can be the first session of this terminal.
    pub fn delay_of(&self, session: &Conversation) -> Option<Millis> {
        let row = &session.first.row;
        // A batch names its process, and that was not this one.
        let may_own = row.source == "cli" && session.batches.is_empty();
        let delay = may_own.then(|| row.opened_at())?? - self.started_at;
        (-SECOND..START_TIME).contains(&delay).then_some(delay)
    }

    pub fn is_tied_to(&self, session: &Conversation) -> bool {
        if self.kind == ProcessKind::Gateway {
            let matters = self.started_by(session.last_active_at()) || !session.batches.is_empty();
            return session.latest().is_chat && matters;
        }
        let title = session.latest().title.as_deref().filter(|_| self.resumes);
        let ids = session.parts.iter().map(|part| &*part.row.id);
        let has_prompt = session
            .goal()
            .is_some_and(|goal| self.arguments.contains(&goal));
        (ids.chain(title)).any(|name| self.arguments.contains(&goal_key(name)))
            || (has_prompt
                && self.kind == ProcessKind::OneShot
                && self.started_by(session.started_at()))
    }
}

/// Hermes stores clock ticks on Linux, as we do. On macOS it stores hundredths of a second.
pub fn start_mark(stored: i64, is_linux: bool) -> u64 {
    stored.unsigned_abs() / if is_linux { 1 } else { 100 }
}

/// Both files can outlive the gateway, so only the process's identity counts.
pub fn gateway(dir: &Path) -> Option<Process> {
    ["gateway.pid", "gateway_state.json"]
        .iter()
        .find_map(|name| {
            let text = files::read_text(&dir.join(name), MAX_STATE_BYTES).ok()?;
            let record: Value = text.parse().ok()?;
            let process = Process {
                pid: record["pid"].as_u64()?.try_into().ok()?,
                mark: start_mark(record["start_time"].as_i64()?, IS_LINUX),
            };
            processes::is_running(process).then_some(process)
        })
}

pub fn describe(pid: u32, gateway: Option<Process>) -> Option<HermesProcess> {
    let process = processes::identify(pid)?;
    let words = inspect::command_line(pid);
    Some(HermesProcess {
        process,
        started_at: inspect::started_at(pid)?,
        kind: if Some(process) == gateway {
            ProcessKind::Gateway
        } else {
            kind(&words)
        },
        resumes: words.iter().any(|word| {
            let option = word.split('=').next();
            matches!(option, Some("-c" | "--continue" | "-r" | "--resume"))
        }),
        arguments: words
            .iter()
            .map(|word| goal_key(option_value(word)))
            .collect(),
    })
}

/// The value of `--name=value`, or else the whole word.
fn option_value(word: &str) -> &str {
    let option = word
        .strip_prefix("--")
        .and_then(|option| option.split_once('='));
    option.map_or(word, |(_, value)| value)
}

fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// Other programs, such as a backup or another unstrand, can have the database open too.
pub fn is_hermes(words: &[String]) -> bool {
    const PROGRAMS: [&str; 4] = ["hermes", "tui_gateway", "acp_adapter", "gateway."];
    let mut names = words.iter().take(4).map(|word| file_name(word));
    match names.next() {
        Some(first) if first.to_lowercase().starts_with("python") => {
            names.any(|name| PROGRAMS.iter().any(|program| name.starts_with(program)))
        }
        first => first.is_some_and(|first| first.starts_with("hermes")),
    }
}

fn kind(words: &[String]) -> ProcessKind {
    let kinds = words.iter().map(|word| match word.split('=').next() {
        Some("-z" | "--oneshot" | "-q" | "--query") => Some(ProcessKind::OneShot),
        Some("gateway" | "gateway.run") => Some(ProcessKind::Gateway),
        Some("dashboard" | "serve" | "acp" | "tui_gateway.entry") => Some(ProcessKind::Server),
        _ => (file_name(word) == "hermes-acp").then_some(ProcessKind::Server),
    });
    kinds.flatten().next().unwrap_or(ProcessKind::Terminal)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(Into::into).collect()
    }

    #[test]
    fn only_the_processes_of_hermes_count() {
        for (line, expected) in [
            (
                "/v/bin/python3 /v/bin/hermes --resume 1",
                ProcessKind::Terminal,
            ),
            (
                "/v/Python /v/bin/hermes chat -q gateway",
                ProcessKind::OneShot,
            ),
            (
                "python -m hermes_cli.main gateway run",
                ProcessKind::Gateway,
            ),
            ("python3.11 -m tui_gateway.entry", ProcessKind::Server),
            ("hermes", ProcessKind::Terminal),
        ] {
            assert!(is_hermes(&words(line)), "{line}");
            assert_eq!(kind(&words(line)), expected, "{line}");
        }
        for line in ["unstrand --runtime hermes", "python3 test_hermes.py"] {
            assert!(!is_hermes(&words(line)), "{line}");
        }
    }

    #[test]
    fn a_start_time_is_read_in_the_unit_of_its_platform() {
        assert_eq!(start_mark(80_793, true), 80_793);
        assert_eq!(start_mark(179_877_960_571, false), 1_798_779_605);
    }
}
