//! Turns what is known of the database and of the processes into runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::children::{self, ChildFacts};
use super::family::{self, Conversation};
use super::history::TurnStage;
use super::owners::{HermesProcesses, Ownership};
use super::process::ProcessKind;
use super::spawns::{self, Membership};
use super::state::KnownState;
use crate::model::DeliveryStatus::{Delivered, Discarded, NotRequired};
use crate::model::{Attempts, Ending, Execution, Flaw, Id, Outcome, Receipt, Role, Run, Workspace};
use crate::support::clock::Millis;
use crate::support::shell;

/// A terminal's previous session is looked for among this many earlier ones.
const SEARCHED_SESSIONS: usize = 1000;

pub struct HomeFacts<'a> {
    pub state: &'a KnownState,
    pub processes: &'a HermesProcesses,
    /// When each session last gave up on its model.
    pub model_failures: &'a HashMap<String, Millis>,
    /// The sessions whose last turn a person has interrupted.
    pub interrupted: &'a HashSet<Id>,
    /// How a person starts Hermes on this home.
    pub start_command: &'a str,
}

#[derive(Default, PartialEq)]
pub struct BuiltRuns {
    pub runs: Vec<Run>,
    pub receipts: BTreeMap<Id, Receipt>,
    pub links: HashMap<Id, RunLinks>,
    /// The results that a person may have pasted: the id of each one's message, and a session to search.
    pub unread_results: Vec<(i64, Id)>,
    /// The sessions of each family that has a live run.
    pub live_families: HashSet<Id>,
}

/// What ties a run to the database and to a process.
#[derive(Clone, Debug, PartialEq)]
pub struct RunLinks {
    /// The ids of its sessions, oldest first.
    pub parts: Vec<Id>,
    pub owner: Ownership,
    /// The id of its batch's row, and its index in that batch.
    pub batch: Option<(Id, usize)>,
}

struct RunBuilder<'a> {
    home: &'a HomeFacts<'a>,
    conversations: &'a [Conversation<'a>],
    memberships: Vec<Option<Membership<'a>>>,
    owners: Vec<Ownership>,
    /// The position of the top-level session above each conversation.
    root_positions: Vec<usize>,
    built: BuiltRuns,
}

/// The runs of the sessions in `only`, or else of all.
pub fn build(home: &HomeFacts, only: Option<&HashSet<Id>>) -> BuiltRuns {
    let conversations = family::conversations(home.state, only);
    let mut builder = RunBuilder {
        home,
        conversations: &conversations,
        memberships: spawns::memberships(&conversations),
        owners: home.processes.owners(&conversations),
        root_positions: Vec::new(),
        built: BuiltRuns::default(),
    };
    for position in 0..conversations.len() {
        builder.add_run(position);
    }
    builder.add_deliveries();
    builder.built.live_families = builder.live_families();
    builder.built
}

impl RunBuilder<'_> {
    fn add_run(&mut self, position: usize) {
        let conversation = &self.conversations[position];
        let parent = conversation.parent;
        self.root_positions
            .push(parent.map_or(position, |parent| self.root_positions[parent]));
        let mut run = if conversation.is_child() {
            self.owners[position] = self.owner_of_child(position);
            self.child(position)
        } else {
            self.session(position)
        };
        let prompt = conversation.first.history.first_prompt.as_ref();
        let title = conversation.latest().title.as_deref().map(Into::into);
        run.label = title.or(prompt.map(|prompt| prompt.label.clone()));
        // Hermes has a model make the title from the first prompt.
        run.is_label_from_task = true;
        run.id = conversation.id().clone();
        // After a compression, Hermes tells a person the id of the session's newest part.
        run.run_id = if run.is_session() {
            conversation.latest().id.clone()
        } else {
            run.id.clone()
        };
        run.session = run.id.clone();
        run.generation = 1;
        run.created_at = conversation.started_at();
        run.process = self.owners[position].liveness();
        if let Some(why) = why_unreadable(conversation, &run) {
            run.execution = Execution::Unknown;
            run.flaw = Some(Box::new(Flaw::Unreadable(why)));
        }
        if matches!(run.execution, Execution::Interrupted { .. }) {
            run.interrupted_at = Some(conversation.last_active_at());
        }
        let membership = self.memberships[position];
        let links = RunLinks {
            parts: Vec::from_iter(conversation.parts.iter().map(|part| part.row.id.clone())),
            owner: self.owners[position],
            batch: membership.and_then(|member| Some((member.spawn.row?.id.clone(), member.index))),
        };
        self.built.links.insert(run.id.clone(), links);
        self.built.runs.push(run);
    }

    /// A synchronous child has no batch row, and lives as long as the turn of its parent.
    fn owner_of_child(&self, position: usize) -> Ownership {
        let processes = self.home.processes;
        let child = &self.conversations[position];
        let row = self.memberships[position].and_then(|member| member.spawn.row);
        let of_batch = row.map_or(Ownership::Unknown, |row| processes.owner_of_batch(row));
        match child.parent.map(|parent| self.owners[parent]) {
            _ if of_batch != Ownership::Unknown => of_batch,
            Some(owner) if processes.was_running_at(owner, child.started_at()) => owner,
            _ => Ownership::Gone,
        }
    }

    fn child(&self, position: usize) -> Run {
        let child = &self.conversations[position];
        let parent = child.parent.map(|parent| &self.built.runs[parent]);
        let requester = parent
            .map(|parent| &parent.id)
            .or(child.first.row.delegated_by());
        Run {
            role: Role::Announce,
            requester: requester.cloned().unwrap_or_default(),
            workspace: parent.and_then(|parent| parent.workspace.clone()),
            execution: children::execution(
                child,
                self.memberships[position],
                self.owners[position],
            ),
            ..Run::default()
        }
    }

    fn session(&self, position: usize) -> Run {
        let (session, owner) = (&self.conversations[position], self.owners[position]);
        let row = session.latest();
        let is_headless = matches!(&*row.source, "cron" | "api_server" | "tool" | "webhook")
            || row.end_reason.as_deref() == Some("agent_close")
            || self.home.processes.kind_of(owner) == Some(ProcessKind::OneShot);
        let resume_command = row.is_in_terminal().then(|| {
            let id = shell::quote(session.id());
            format!("{} --resume {id}", self.home.start_command).into()
        });
        let mut rows = session.parts.iter().rev().map(|part| &part.row);
        let row_with_folder = rows.find(|row| row.folder.is_some()).unwrap_or(row);
        Run {
            role: Role::Session {
                is_interactive: !is_headless,
            },
            execution: self.execution_of_session(session, owner),
            workspace: Some(Arc::new(Workspace {
                project: row_with_folder
                    .folder
                    .as_deref()
                    .or_else(|| self.inherited_folder(position))
                    .map(Into::into),
                branch: row_with_folder.branch.as_deref().map(Into::into),
                resume_command,
            })),
            ..Run::default()
        }
    }

    /// Hermes stores no folder for a session that `/new` or `/branch` has made.
    fn inherited_folder(&self, position: usize) -> Option<&str> {
        let row = &self.conversations[position].first.row;
        if !row.is_in_terminal() {
            return None;
        }
        let mut earlier = (0..position).rev().take(SEARCHED_SESSIONS);
        let previous =
            earlier.find(|&candidate| row.follows(self.conversations[candidate].latest()))?;
        self.built.runs[previous].project()
    }

    fn execution_of_session(&self, session: &Conversation, owner: Ownership) -> Execution {
        let row = session.latest();
        let last_at = session.last_active_at();
        // A turn whose model failed leaves no message.
        let failed_at = self.home.model_failures.get(&*row.id).copied();
        let failed_at = failed_at.filter(|&at| at >= last_at);
        let is_in_turn = failed_at.is_none()
            && !self.home.interrupted.contains(&row.id)
            && session
                .last_message()
                .is_some_and(|last| last.kind == TurnStage::Working);
        let started_at = session.last_prompt_at();
        match owner {
            Ownership::Gone if is_in_turn && row.ended_at.is_none() => {
                Execution::Interrupted { started_at }
            }
            Ownership::Gone => Execution::Ended(Ending {
                started_at: Some(session.started_at()),
                ended_at: row.ended_at.unwrap_or(last_at),
                outcome: match failed_at {
                    Some(_) => Outcome::Error(Some("its model call failed".into())),
                    None => Outcome::Ok,
                },
            }),
            _ if is_in_turn && self.home.processes.was_running_at(owner, last_at) => {
                Execution::Running { started_at }
            }
            _ => Execution::Idle {
                since: failed_at.unwrap_or(last_at),
            },
        }
    }

    fn live_families(&self) -> HashSet<Id> {
        let runs = self.built.runs.iter().zip(&self.root_positions);
        let live_roots =
            HashSet::from_iter(runs.filter(|(run, _)| run.is_live()).map(|(_, root)| root));
        let members = (self.conversations.iter().zip(&self.root_positions))
            .filter(|(_, root)| live_roots.contains(root));
        let sessions = members.flat_map(|(conversation, _)| &conversation.parts);
        sessions.map(|session| session.row.id.clone()).collect()
    }

    fn add_deliveries(&mut self) {
        let mut ended_children = HashMap::<_, usize>::default();
        for (membership, run) in self.memberships.iter().zip(&self.built.runs) {
            if let Some(membership) = membership.as_ref().filter(|_| !run.is_live()) {
                *ended_children.entry(batch_key(membership)).or_default() += 1;
            }
        }
        for position in 0..self.conversations.len() {
            let has_running_sibling = self.memberships[position].is_some_and(|membership| {
                let ended = ended_children.get(&batch_key(&membership));
                ended.copied().unwrap_or(0) < membership.spawn.goals.len()
            });
            self.add_delivery(position, has_running_sibling);
        }
    }

    fn add_delivery(&mut self, position: usize, has_running_sibling: bool) {
        let child = &self.conversations[position];
        let run = &mut self.built.runs[position];
        if let Some(answer) = child.answer().filter(|_| child.is_child() && run.is_over()) {
            run.completion.captured_at = Some(answer.at);
            run.completion.result_bytes = answer.bytes.try_into().unwrap_or(u32::MAX);
        }
        let Some(parent) = child.parent else {
            run.closed_at = run.is_over().then(|| run.last_moment());
            return;
        };
        let (earlier, rest) = self.built.runs.split_at_mut(position);
        let run = &mut rest[0];
        let facts = ChildFacts {
            child,
            parent: &self.conversations[parent],
            parent_execution: &earlier[parent].execution,
            session: &self.conversations[self.root_positions[position]],
            membership: self.memberships[position],
            owner: self.owners[position],
        };
        let delivery = facts.delivery_state(&run.execution, has_running_sibling, self.home.state);
        run.delivery.status = delivery.status;
        let row = facts.membership.and_then(|member| member.spawn.row);
        let is_delivery_over = matches!(delivery.status, Delivered | Discarded | NotRequired);
        run.delivery.attempts = (!is_delivery_over).then(|| {
            Box::new(Attempts {
                count: row.map_or(0, |row| row.attempts),
                last_error: delivery.cause.map(Into::into),
                queue_id: row.map(|row| Box::from(&*row.id)),
                ..Attempts::default()
            })
        });
        if !run.is_over() {
            return;
        }
        if let Some(receipt) = delivery.receipt {
            self.built.receipts.insert(run.id.clone(), receipt);
        }
        let result = facts.result_message();
        run.completion.hides_failure = run.has_failed() && facts.is_reported_as_success();
        if is_delivery_over {
            run.closed_at = Some(run.last_moment());
        } else if let Some(result) = result {
            let searches = facts
                .session
                .parts
                .iter()
                .map(|part| (result, part.row.id.clone()));
            self.built.unread_results.extend(searches);
        }
    }
}

/// A synchronous batch has no id, but all its children point to one list of goals.
fn batch_key(membership: &Membership) -> usize {
    membership.spawn.goals.as_ptr().addr()
}

fn why_unreadable(conversation: &Conversation, run: &Run) -> Option<String> {
    if conversation.first.row.started_at.is_none() {
        return Some("its row has no start time".into());
    }
    if let Some(error) = conversation
        .parts
        .iter()
        .find_map(|part| part.error.as_ref())
    {
        return Some(error.clone());
    }
    match conversation.last_message().map(|last| &last.kind) {
        Some(TurnStage::Unreadable(fault)) if run.execution == Execution::Unknown => {
            Some(fault.to_string())
        }
        // Hermes writes a child's goal at once, so a child with no message has lost its transcript.
        None if !run.is_session() && conversation.first.row.message_count > 0 => {
            Some("its transcript is missing".into())
        }
        _ => None,
    }
}
