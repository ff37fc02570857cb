//! Which sessions have a process. Each process keeps `sessions/PID.json`, and a crash leaves that behind.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::line;
use crate::model::{Id, Liveness};
use crate::storage::decode::{field, json_objects};
use crate::storage::stamp::FileStamp;
use crate::support::clock::Millis;
use crate::support::files;
use crate::support::platform::foreign_pid::{self, PidClaim, Sighting};
use crate::support::platform::inspect;

const REREADS: usize = 10;
const REREAD_PAUSE: Duration = Duration::from_millis(5);
const MAX_ENTRY_BYTES: u64 = 1 << 20;

json_objects! {
    StoredSessionEntry {
        pid proc_start pid_domain session_id started_at cwd name name_source version kind entrypoint
        job_id status waiting_for messaging_socket_path session_since prompted_at spare
    }
}

#[derive(Default)]
pub struct Registry {
    /// A key is the name of the entry's file.
    entries: BTreeMap<String, (Option<FileStamp>, SessionProcess)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SessionProcess {
    pub session: Id,
    pub liveness: Liveness,
    /// The start of the live process, which tells it from a later one with the same id.
    pub mark: Option<u64>,
    pub started_at: Millis,
    /// When the process took up this session. `/clear` and `/resume` change its session.
    pub session_since: Millis,
    pub prompted_at: Option<Millis>,
    /// The supervisor has started it in advance, and has not yet given it a session.
    is_spare: bool,
    pub folder: Option<Box<str>>,
    /// A name that a person or the model gave the session.
    pub name: Option<Box<str>>,
    pub release: Option<Box<str>>,
    pub is_interactive: bool,
    /// The process is `claude -p`. Another program that drives a session may have a person behind it.
    pub is_one_shot: bool,
    /// The id of a background session, which a supervisor runs.
    pub job: Option<Box<str>>,
    pub state: ProcessState,
    pub socket: Option<Box<str>>,
    claim: PidClaim,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProcessState {
    /// The session or one of its sub-agents is at work.
    Busy,
    Idle,
    /// The session or one of its sub-agents waits for a person's answer.
    Asking,
    PanelOpen,
}

impl Registry {
    /// Returns whether anything has changed.
    pub fn refresh(&mut self, root: &Path) -> bool {
        let folder = root.join("sessions");
        let mut earlier = std::mem::take(&mut self.entries);
        let mut has_changed = false;
        // The folder also holds `.key` files, which are secrets.
        for name in files::names_in(&folder).filter(|name| name.ends_with(".json")) {
            let path = folder.join(&name);
            let stamp = FileStamp::of(&path);
            let (known_stamp, known) = earlier.remove(&name).unzip();
            let is_current =
                known_stamp == Some(stamp) && stamp.is_some_and(|stamp| !stamp.is_recent());
            // An entry that is being rewritten cannot be parsed, and the earlier one still holds.
            let fresh = (!is_current).then(|| read_entry(&path)).flatten();
            let entry = fresh.or_else(|| known.clone());
            if let Some(mut process) = entry.or_else(|| read_once_written(&path)) {
                process.check(root, known.as_ref());
                has_changed |= known.as_ref() != Some(&process);
                self.entries.insert(name, (stamp, process));
            }
        }
        has_changed || !earlier.is_empty()
    }

    /// The processes of sessions, also those that have crashed.
    pub fn entries(&self) -> impl Iterator<Item = &SessionProcess> {
        let all = self.entries.values().map(|(_, process)| process);
        all.filter(|process| !process.is_spare)
    }

    /// The processes that are not known to be gone.
    pub fn processes(&self) -> impl Iterator<Item = &SessionProcess> {
        self.entries()
            .filter(|process| process.liveness != Liveness::Gone)
    }

    /// Claude Code lets a second process resume a live session. The first one keeps the children.
    pub fn process_of(&self, session: &str) -> Option<&SessionProcess> {
        self.processes()
            .filter(|process| *process.session == *session)
            .min_by_key(|process| (process.pid().is_none(), process.started_at))
    }
}

impl SessionProcess {
    /// The id that the live process has for us.
    pub fn pid(&self) -> Option<u32> {
        match self.liveness {
            Liveness::Alive { pid } => pid,
            Liveness::Gone | Liveness::Unknown => None,
        }
    }

    fn check(&mut self, root: &Path, known: Option<&Self>) {
        let known = known.filter(|known| known.claim == self.claim);
        let sighting = match known.map(|known| (known.liveness, known.mark)) {
            Some((Liveness::Gone, _)) => {
                self.liveness = Liveness::Gone;
                return;
            }
            Some((Liveness::Alive { pid: Some(pid) }, mark)) if inspect::is_running(pid, mark) => {
                Sighting::Running { pid, mark }
            }
            _ => foreign_pid::find(&self.claim),
        };
        (self.liveness, self.mark) = match sighting {
            Sighting::Running { pid, mark } => (Liveness::Alive { pid: Some(pid) }, mark),
            Sighting::Ended if !self.will_be_restarted(root) => (Liveness::Gone, None),
            Sighting::Ended | Sighting::OutOfSight => (Liveness::Unknown, None),
        };
    }

    /// The supervisor of a background session starts it again after a crash, with its sub-agents.
    fn will_be_restarted(&self, root: &Path) -> bool {
        let Some(job) = &self.job else {
            return false;
        };
        let roster = read_json(&root.join("daemon/roster.json"));
        let supervisor = roster["supervisorPid"].as_u64();
        let supervisor = supervisor.and_then(|pid| u32::try_from(pid).ok());
        let is_running = |pid| {
            let claim = PidClaim {
                pid,
                running_at: roster["updatedAt"].as_i64().unwrap_or(0),
                ..PidClaim::default()
            };
            matches!(foreign_pid::find(&claim), Sighting::Running { .. })
        };
        roster["workers"].get(&**job).is_some() && supervisor.is_some_and(is_running)
    }
}

/// Whether `claude stop` has stopped this background session.
pub fn was_job_stopped(root: &Path, session: &str) -> bool {
    let job = session.split('-').next().unwrap_or(session);
    read_json(&root.join("jobs").join(job).join("state.json"))["state"] == "stopped"
}

/// `Null` if the file is missing or damaged.
pub fn read_json(path: &Path) -> Value {
    let bytes = files::read_bytes(path, MAX_ENTRY_BYTES).unwrap_or_default();
    serde_json::from_slice(&bytes).unwrap_or_default()
}

/// Without its entry, a live session would look closed, and could be resumed a second time.
fn read_once_written(path: &Path) -> Option<SessionProcess> {
    for _ in 0..REREADS {
        FileStamp::of(path).filter(FileStamp::is_recent)?;
        std::thread::sleep(REREAD_PAUSE);
        if let Some(entry) = read_entry(path) {
            return Some(entry);
        }
    }
    None
}

fn read_entry(path: &Path) -> Option<SessionProcess> {
    let text = files::read_text(path, MAX_ENTRY_BYTES).ok()?;
    let entry: StoredSessionEntry = field::object(&text).ok()?;
    let started_at = entry
        .started_at
        .time()
        .or_else(|| files::modified_at(path))?;
    // On Linux this is `linux:MACHINE:pid:[NAMESPACE]`.
    let domain = entry.pid_domain.text().unwrap_or_default();
    let place = domain
        .strip_prefix("linux:")
        .and_then(|rest| rest.split_once(':'));
    let is_scripted = entry
        .entrypoint
        .text()
        .is_some_and(|entrypoint| line::is_scripted(&entrypoint));
    Some(SessionProcess {
        session: entry.session_id.short_text()?.into(),
        liveness: Liveness::Unknown,
        mark: None,
        started_at,
        session_since: entry.session_since.time().unwrap_or(started_at),
        prompted_at: entry.prompted_at.time(),
        is_spare: entry.spare.flag() == Some(true),
        folder: entry.cwd.text().map(Into::into),
        name: entry
            .name
            .short_text()
            .filter(|_| !entry.name_source.is("derived")),
        release: entry.version.short_text(),
        is_interactive: !is_scripted,
        is_one_shot: entry.entrypoint.is("sdk-cli"),
        job: entry.job_id.short_text().filter(|_| entry.kind.is("bg")),
        state: match entry.status.text().as_deref() {
            Some("idle") => ProcessState::Idle,
            Some("waiting") if entry.waiting_for.is("dialog open") => ProcessState::PanelOpen,
            Some("waiting") => ProcessState::Asking,
            _ => ProcessState::Busy,
        },
        socket: entry.messaging_socket_path.text().map(Into::into),
        claim: PidClaim {
            pid: entry.pid.count(),
            start_ticks: entry.proc_start.text().and_then(|ticks| ticks.parse().ok()),
            running_at: started_at,
            machine: place.map(|(machine, _)| machine.into()),
            namespace: place.map(|(_, namespace)| namespace.into()),
        },
    })
}
