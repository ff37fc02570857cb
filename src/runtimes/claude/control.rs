//! What remedies need from this machine: the facts for a plan, and a session's socket.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::ControlFlow;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::line::TranscriptEntry;
use super::plans::SessionFacts;
use super::registry::SessionProcess;
use super::rows::RunPlace;
use super::{commands, events, locate};
use crate::model::Run;
use crate::model::plan::CallError;
use crate::model::process::{ControlFacts, Process};
use crate::source::processes;
use crate::transcript::claude::{self, LineStart};
use crate::transcript::lines::{LineFile, LineSource};

const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
/// If unstrand runs in a command of Claude Code, these would tie a new process to that session.
const SESSION_VARIABLES: [&str; 7] = [
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_PID",
    commands::SESSION_VARIABLE,
];

pub fn facts(root: &Path, run: &Run, place: &RunPlace, owners: &[u32]) -> Result<ControlFacts> {
    let process = place.process.as_ref();
    let transcript = place.transcripts.last().filter(|_| place.is_session);
    let session = SessionFacts {
        has_socket: process.is_some_and(|process| process.socket.is_some()),
        is_one_shot: process.is_some_and(|process| process.is_one_shot),
        permission_mode: transcript.and_then(|path| permission_mode(path)),
        job: process.and_then(|process| process.job.as_deref().map(Into::into)),
        variables: variables(root),
    };
    Ok(ControlFacts {
        owner: process.and_then(identity),
        commands: commands::still_running(run, place, owners)?,
        native: json!(session),
    })
}

fn identity(process: &SessionProcess) -> Option<Process> {
    let (pid, mark) = process.pid().zip(process.mark)?;
    Some(Process { pid, mark })
}

fn permission_mode(transcript: &Path) -> Option<String> {
    let file = LineFile::open(transcript).ok()??;
    let mut mode = None;
    let start = file.tail_start(events::SEARCHED_LINES).ok()?;
    let read = file.read_lines(start, |_, line| {
        if let Ok(line) = line
            && claude::line_start(line) != LineStart::Bulk
            && let Some(entry) = TranscriptEntry::parse(&String::from_utf8_lossy(line))
        {
            mode = entry.permission_mode().or(mode.take());
        }
        ControlFlow::Continue(())
    });
    read.ok().and(mode).map(Into::into)
}

fn variables(root: &Path) -> BTreeMap<String, Option<String>> {
    let mut variables = BTreeMap::from(SESSION_VARIABLES.map(|name| (name.to_owned(), None)));
    if locate::usual_home().canonicalize().ok().as_deref() != Some(root) {
        // The variable also moves `.claude.json`, so it must not name the default home.
        let value = (!locate::is_default_home(root)).then(|| root.to_string_lossy().into_owned());
        variables.insert(locate::HOME_VARIABLE.into(), value);
    }
    variables
}

/// The socket gives no answer. The session's transcript shows whether the message has arrived.
pub fn post(process: Option<&SessionProcess>, text: &str) -> Result<(), CallError> {
    let live = process.filter(|process| identity(process).is_some_and(processes::is_running));
    let socket = live.and_then(|process| process.socket.as_deref());
    let socket = socket.ok_or_else(|| CallError::Declined("the session has ended".into()))?;
    let line = json!({"type": "user", "message": {"role": "user", "content": text}});
    let write = || {
        let mut stream = UnixStream::connect(socket)?;
        stream.set_write_timeout(Some(WRITE_TIMEOUT))?;
        stream.write_all(format!("{line}\n").as_bytes())
    };
    // A line that is not whole is not taken.
    write().map_err(|error| CallError::Declined(format!("cannot write to {socket}: {error}")))
}
