//! Makes the rows of nested runs from what a guest's files show and what the host has recorded.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::model::{Delivery, DeliveryStatus, Id, Receipt, Role, Run, Snapshot};

/// OpenClaw's own id of a sub-agent of Codex is this, and then the id of its thread.
pub const THREAD_PREFIX: &str = "codex-thread:";

/// Where a guest keeps sessions of the host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GuestHome {
    /// Only the host uses this home of Codex.
    PrivateCodex(PathBuf),
    /// A person uses this home of Codex too. `None` for the usual one.
    SharedCodex(Option<PathBuf>),
    /// The other projects of that home are left unread.
    ClaudeProject { home: PathBuf, project: PathBuf },
}

/// What the host knows of its guests.
#[derive(Clone, Default, PartialEq)]
pub struct OwnerRecords {
    pub homes: BTreeSet<GuestHome>,
    /// The host's session that works in each session of a guest.
    pub owners: BTreeMap<Id, Id>,
    /// The nested runs that the host records too, because it hands over their results.
    pub runs: Vec<Run>,
    pub warning: Option<String>,
}

pub struct NestedRow {
    pub run: Run,
    pub original: Arc<Run>,
    receipt: Option<Receipt>,
}

impl OwnerRecords {
    /// Adds the sessions of Claude Code that have sub-agents and an owner. `owners` gives pairs of
    /// such a session and its owner, and is called only if some session has sub-agents.
    pub fn add_claude_sessions(
        &mut self,
        homes: impl Iterator<Item = PathBuf>,
        owners: impl FnOnce() -> anyhow::Result<Vec<(Id, Id)>>,
    ) -> anyhow::Result<()> {
        let homes = BTreeSet::from_iter(homes.filter_map(|home| home.canonicalize().ok()));
        let mut with_subagents = HashMap::default();
        for home in &homes {
            for project in folders_in(&home.join("projects")) {
                for session in
                    folders_in(&project).filter(|session| session.join("subagents").is_dir())
                {
                    let id = session.file_name().unwrap_or_default().to_string_lossy();
                    let (home, project) = (home.clone(), project.clone());
                    with_subagents.insert(Id::from(id), GuestHome::ClaudeProject { home, project });
                }
            }
        }
        if with_subagents.is_empty() {
            return Ok(());
        }
        for (session, owner) in owners()? {
            if let Some(home) = with_subagents.remove(&session) {
                self.homes.insert(home);
                self.owners.insert(session, owner);
            }
        }
        Ok(())
    }
}

fn folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()))
        .map(|entry| entry.path())
}

/// The guest's runs that are under a session of the host, with the ids that they have in the host.
pub fn of_guest(home: &GuestHome, guest: &Snapshot, records: &OwnerRecords) -> Vec<NestedRow> {
    let prefix = match home {
        GuestHome::PrivateCodex(_) | GuestHome::SharedCodex(_) => THREAD_PREFIX,
        GuestHome::ClaudeProject { .. } => "",
    };
    let mut children = HashMap::<&Id, Vec<&Arc<Run>>>::default();
    for run in guest.runs.iter().filter(|run| !run.is_session()) {
        children.entry(&run.requester).or_default().push(run);
    }
    // A session that a person has started stays in its own source, even if the host has joined it.
    if !matches!(home, GuestHome::PrivateCodex(_)) {
        let of_people = guest.runs.iter().filter(|run| {
            run.role
                == Role::Session {
                    is_interactive: true,
                }
        });
        of_people.for_each(|session| _ = children.remove(&session.session));
    }
    let mut rows = Vec::new();
    let owners = records.owners.iter();
    let mut unvisited = Vec::from_iter(owners.map(|(session, owner)| (session, owner.clone())));
    while let Some((session, requester)) = unvisited.pop() {
        for original in children.remove(session).unwrap_or_default() {
            let id = Id::from(format!("{prefix}{}", original.id));
            unvisited.push((&original.session, id.clone()));
            rows.push(NestedRow {
                run: Run {
                    run_id: id.clone(),
                    session: id.clone(),
                    id,
                    requester: requester.clone(),
                    runtime: Some(guest.context.runtime.as_str().into()),
                    // A person must not resume a session that the host runs.
                    workspace: None,
                    ..Run::clone(original)
                },
                original: Arc::clone(original),
                receipt: guest.context.receipts.get(&original.run_id).copied(),
            });
        }
    }
    rows
}

/// Adds the guests' rows and the host's records to its snapshot, with one row for each run.
/// A row that is the same as in `earlier` keeps its `Arc`.
pub fn add(
    host: &mut Snapshot,
    mut rows: Vec<NestedRow>,
    records: &OwnerRecords,
    earlier: Option<&Snapshot>,
) {
    let mut recorded = HashMap::from_iter(records.runs.iter().map(|run| (&run.id, run)));
    rows.retain(|row| row.run.flaw.is_none() || !recorded.contains_key(&row.run.id));
    let mut parents = HashMap::<&Id, &Run>::default();
    for run in host.runs.iter().chain(rows.iter().map(|row| &row.original)) {
        let newest = parents.entry(&run.session).or_insert(run);
        if run.recency() > newest.recency() {
            *newest = run;
        }
    }
    let mut runs = Vec::new();
    for row in &rows {
        let mut run = row.run.clone();
        let record = recorded.remove(&run.id).filter(|record| record.is_over());
        let parent = parents.get(&run.requester);
        let parent = parent.or(parents.get(&row.original.requester)).copied();
        let receipt = settle(&mut run, record, parent, row.receipt);
        let receipts = &mut host.context.receipts;
        receipts.extend(receipt.map(|receipt| (run.run_id.clone(), receipt)));
        runs.push(run);
    }
    let is_unlisted = |run: &&Run| recorded.contains_key(&run.id);
    let is_wanted = |run: &&Run| run.owes_result() || parents.contains_key(&run.requester);
    runs.extend(
        records
            .runs
            .iter()
            .filter(is_unlisted)
            .filter(is_wanted)
            .cloned(),
    );

    // The host lists a task that is at work by itself, with the id of a later turn after the run's.
    let ids = HashSet::from_iter(runs.iter().map(|run| &*run.id));
    host.runs
        .retain(|run| !ids.contains(run.id.split(":turn:").next().unwrap_or_default()));
    let earlier = earlier.iter().flat_map(|snapshot| &snapshot.runs);
    let earlier = earlier.filter(|run| run.is_nested());
    runs.sort_by_key(|run| run.created_at);
    host.runs
        .extend(crate::model::share_unchanged(runs, earlier));
}

/// Decides where the result of a run that is over stands. The guest cannot see what the host has
/// handed over. Returns the guest's receipt, if that still holds.
fn settle(
    run: &mut Run,
    record: Option<&Run>,
    parent: Option<&Run>,
    receipt: Option<Receipt>,
) -> Option<Receipt> {
    use DeliveryStatus::{Discarded, Failed, Pending, Unknown};
    if !run.is_over() {
        return None;
    }
    // The host does not make a parent wait for such a run.
    run.closed_at = run.closed_at.or(Some(run.last_moment()));
    if !matches!(run.delivery.status, Pending | Failed) {
        return receipt;
    }
    if let Some(record) = record {
        run.delivery = record.delivery.clone();
        return None;
    }
    let has_moved_on = parent.is_none_or(|parent| {
        parent.is_finished() || (!parent.is_live() && parent.last_moment() > run.last_moment())
    });
    if !has_moved_on {
        return receipt;
    }
    run.delivery = Delivery {
        status: if run.is_finished() {
            Unknown
        } else {
            Discarded
        },
        ..Delivery::default()
    };
    None
}
