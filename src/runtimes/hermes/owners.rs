//! Which process runs a session. Only a batch's row and the gateway's files name one, so the other
//! sessions are matched with the processes of Hermes that have the database open.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::batches::BatchRow;
use super::family::Conversation;
use super::home;
use super::process::{HermesProcess, ProcessKind, describe, gateway, is_hermes, start_mark};
use crate::model::Liveness;
use crate::model::process::Process;
use crate::source::processes;
use crate::support::clock::Millis;
use crate::support::platform::{IS_LINUX, inspect, process_tree};

/// The processes of one home.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HermesProcesses {
    pub running: Vec<HermesProcess>,
    /// The home is another user's, whose open files we cannot see.
    is_hidden: bool,
    /// The running processes whose ids a batch names.
    batch_owners: HashMap<u32, Process>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ownership {
    /// A file, or the process's arguments, tie it to the session.
    Certain(Process),
    /// This process is the most likely one. It is never signalled.
    Likely(Process),
    Gone,
    Unknown,
}

impl Ownership {
    pub fn process(self) -> Option<Process> {
        match self {
            Self::Certain(process) | Self::Likely(process) => Some(process),
            Self::Gone | Self::Unknown => None,
        }
    }

    pub fn liveness(self) -> Liveness {
        match self {
            Self::Certain(Process { pid, .. }) | Self::Likely(Process { pid, .. }) => {
                Liveness::Alive { pid: Some(pid) }
            }
            Self::Gone => Liveness::Gone,
            Self::Unknown => Liveness::Unknown,
        }
    }
}

impl HermesProcesses {
    pub fn scan(dir: &Path) -> Self {
        let database = home::database(dir);
        let gateway = gateway(dir);
        let mut pids = inspect::holders(&database, |pid| is_hermes(&inspect::command_line(pid)));
        pids.extend(gateway.map(|gateway| gateway.pid));
        pids.sort_unstable();
        pids.dedup();
        let running = pids.into_iter().filter_map(|pid| describe(pid, gateway));
        let user = rustix::process::geteuid();
        let is_theirs = |file: std::fs::Metadata| file.uid() != user.as_raw();
        Self {
            running: running.collect(),
            is_hidden: !user.is_root() && database.metadata().is_ok_and(is_theirs),
            batch_owners: HashMap::default(),
        }
    }

    /// Call this before asking for any owner. Many batches name the same process.
    pub fn identify_owners<'a>(&mut self, batches: impl Iterator<Item = &'a BatchRow>) {
        let pids = HashSet::from_iter(batches.filter_map(|batch| batch.owner_pid));
        let owners = pids.into_iter().filter_map(processes::identify);
        self.batch_owners = owners.map(|process| (process.pid, process)).collect();
    }

    /// The ids of the processes of Hermes on this machine, whatever their home.
    pub fn of_all_homes() -> Vec<u32> {
        let pids = process_tree::list(None)
            .into_iter()
            .map(|process| process.pid);
        Vec::from_iter(pids.filter(|&pid| is_hermes(&inspect::command_line(pid))))
    }

    pub fn has_gateway(&self) -> bool {
        self.running
            .iter()
            .any(|hermes| hermes.kind == ProcessKind::Gateway)
    }

    /// Whether Hermes is known not to run on this home.
    pub fn is_down(&self) -> bool {
        self.running.is_empty() && !self.is_hidden
    }

    pub fn kind_of(&self, owner: Ownership) -> Option<ProcessKind> {
        Some(self.find(owner.process()?)?.kind)
    }

    /// Whether the owner was already there at that moment. A resumed session has a new one.
    pub fn was_running_at(&self, owner: Ownership, moment: Millis) -> bool {
        let found = owner.process().and_then(|process| self.find(process));
        found.is_none_or(|found| found.started_by(moment))
    }

    fn find(&self, process: Process) -> Option<&HermesProcess> {
        self.running.iter().find(|hermes| hermes.process == process)
    }

    pub fn owner_of_batch(&self, batch: &BatchRow) -> Ownership {
        let Some(pid) = batch.owner_pid else {
            return Ownership::Unknown;
        };
        let with_same_id = self.batch_owners.get(&pid).copied();
        let Some(started_at) = batch.owner_started_at else {
            return with_same_id.map_or(Ownership::Gone, Ownership::Likely);
        };
        // A process in a container has another id there, and the same start time.
        let holders = self.running.iter().map(|holder| holder.process);
        let mut candidates = with_same_id.into_iter().chain(holders);
        match candidates.find(|process| process.mark == start_mark(started_at, IS_LINUX)) {
            Some(process) if process.pid == pid => Ownership::Certain(process),
            Some(process) => Ownership::Likely(process),
            None => Ownership::Gone,
        }
    }

    /// The owner of each top-level session, by its position. A child gets `Gone`.
    pub fn owners(&self, all: &[Conversation]) -> Vec<Ownership> {
        let mut owners = vec![Ownership::Gone; all.len()];
        let is_open = |conversation: &Conversation| {
            !conversation.is_child() && conversation.latest().ended_at.is_none()
        };
        let open: Vec<usize> = (0..all.len())
            .filter(|&position| is_open(&all[position]))
            .collect();
        for &position in &open {
            owners[position] = self.named_owner(&all[position]);
        }
        // A terminal makes the id of its first session as it starts. The newest terminal chooses first.
        for terminal in self.free_terminals(all, &owners).into_iter().rev() {
            let unowned = open
                .iter()
                .filter(|&&position| owners[position] == Ownership::Gone);
            let delays = unowned
                .filter_map(|&position| Some((terminal.delay_of(&all[position])?, position)));
            if let Some((_, position)) = delays.min() {
                owners[position] = Ownership::Likely(terminal.process);
            }
        }
        self.add_continued_sessions(all, &mut owners);
        let rivals = self.free_terminals(all, &owners);
        for &position in &open {
            if self.may_have_left(&all[position], owners[position], &rivals) {
                owners[position] = Ownership::Gone;
            }
        }
        let mut free = self.free_terminals(all, &owners);
        for position in open {
            if owners[position] == Ownership::Gone {
                owners[position] = self.likely_owner(&all[position], &mut free);
            }
        }
        owners
    }

    /// The terminals that have no session yet, oldest first.
    fn free_terminals(&self, all: &[Conversation], owners: &[Ownership]) -> Vec<&HermesProcess> {
        let mut free = Vec::from_iter(self.without_session(all, owners));
        free.retain(|process| process.kind == ProcessKind::Terminal);
        free.sort_by_key(|process| process.started_at);
        free
    }

    fn without_session(
        &self,
        all: &[Conversation],
        owners: &[Ownership],
    ) -> impl Iterator<Item = &HermesProcess> + use<'_> {
        let owned = all.iter().zip(owners);
        let owned = owned
            .filter_map(|(session, owner)| owner.process().filter(|_| !is_background(session)));
        let taken = Vec::from_iter(owned);
        (self.running.iter()).filter(move |hermes| !taken.contains(&hermes.process))
    }

    /// `--continue` names no session, and goes on with the one that was active last.
    fn add_continued_sessions(&self, all: &[Conversation], owners: &mut [Ownership]) {
        for hermes in self
            .without_session(all, owners)
            .filter(|hermes| hermes.resumes)
        {
            let earlier = (0..all.len()).filter(|&position| {
                let session = &all[position];
                owners[position] == Ownership::Gone
                    && !session.is_child()
                    && !is_background(session)
                    && session.latest().source == "cli"
                    && session.started_at() < hermes.started_at
            });
            let latest = earlier.max_by_key(|&position| all[position].last_active_at());
            if let Some(position) =
                latest.filter(|&position| all[position].latest().ended_at.is_none())
            {
                owners[position] = Ownership::Likely(hermes.process);
            }
        }
    }

    /// Whether a terminal that once had the session can have left it, so that its last prompt came from one of the `rivals`.
    fn may_have_left(
        &self,
        session: &Conversation,
        owner: Ownership,
        rivals: &[&HermesProcess],
    ) -> bool {
        let prompted_at = session.last_prompt_at();
        matches!(owner, Ownership::Certain(_))
            && self.kind_of(owner) == Some(ProcessKind::Terminal)
            && self.was_running_at(owner, prompted_at)
            && (session.batches.last()).is_none_or(|batch| batch.dispatched_at < prompted_at)
            && rivals.iter().any(|rival| rival.started_by(prompted_at))
    }

    fn named_owner(&self, session: &Conversation) -> Ownership {
        let mut of_batches = session
            .batches
            .iter()
            .rev()
            .map(|batch| self.owner_of_batch(batch));
        let tied = Vec::from_iter(
            self.running
                .iter()
                .filter(|hermes| hermes.is_tied_to(session)),
        );
        let newest = tied.iter().max_by_key(|hermes| hermes.started_at);
        // The terminal that began a batch can have left the session to one that has resumed it.
        let was_resumed = (newest.zip(session.batches.last()))
            .is_some_and(|(process, batch)| !process.started_by(batch.dispatched_at));
        // Two one-shots can have the same prompt.
        let by_arguments = newest.map(|hermes| match tied.len() {
            1 => Ownership::Certain(hermes.process),
            _ => Ownership::Likely(hermes.process),
        });
        of_batches
            .find(|owner| owner.process().is_some() && !was_resumed)
            .or(by_arguments)
            .unwrap_or(Ownership::Gone)
    }

    /// A terminal ends a session when it leaves that session. So it runs the oldest open session
    /// that has been active since its start, unless another process has run that session since.
    fn likely_owner(&self, session: &Conversation, free: &mut Vec<&HermesProcess>) -> Ownership {
        let last_dispatch = session.batches.last().map(|batch| batch.dispatched_at);
        let may_run = |process: &HermesProcess| {
            process.started_by(session.last_active_at())
                && last_dispatch.is_none_or(|at| at < session.last_prompt_at())
        };
        let source = session.latest().source.as_str();
        let found = if source == "cli" && is_background(session) {
            let is_terminal = |process: &&HermesProcess| process.kind == ProcessKind::Terminal;
            self.running
                .iter()
                .filter(is_terminal)
                .find(|process| may_run(process))
        } else if source == "cli" {
            let position = free.iter().rposition(|process| may_run(process));
            position.map(|position| free.remove(position))
        } else {
            let is_of_gateway = !matches!(source, "tui" | "desktop" | "acp");
            self.running.iter().find(|process| match process.kind {
                ProcessKind::Gateway => is_of_gateway && may_run(process),
                ProcessKind::Server => !session.latest().is_chat && may_run(process),
                ProcessKind::Terminal | ProcessKind::OneShot => false,
            })
        };
        match found {
            Some(found) => Ownership::Likely(found.process),
            None if self.is_hidden && last_dispatch.is_none() => Ownership::Unknown,
            None => Ownership::Gone,
        }
    }
}

/// `/background` makes such a session, which runs beside the terminal's own.
fn is_background(session: &Conversation) -> bool {
    session.id().starts_with("bg_")
}
