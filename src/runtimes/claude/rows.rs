//! Turns what was read from a home into runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::evidence::{ParentEvidence, search_unread_answers};
use super::execution::{self, AgentState};
use super::family::{HomeFiles, SubAgent};
use super::file::TranscriptFile;
use super::handover::StoppedAgent;
use super::head_and_tail::{TranscriptState, TranscriptTail};
use super::registry::SessionProcess;
use super::runtime::RUNTIME_NAME;
use super::{folders, locate};
use crate::model::{
    Context, DeliveryStatus, Execution, Flaw, Gateway, Id, Liveness, Receipt, Role, Run, Snapshot,
    Workspace, share_unchanged,
};
use crate::support::shell;

/// A run, with what the store needs to read more about it.
struct PlacedRun {
    run: Run,
    receipt: Option<Receipt>,
    place: RunPlace,
}

#[derive(Clone, Default)]
pub struct RunPlace {
    /// The one that was last written to is at the end.
    pub transcripts: Vec<PathBuf>,
    /// See [`SubAgent::left_branches`].
    pub left_branches: Vec<(Id, PathBuf)>,
    /// The transcript that has the task.
    pub first_transcript: Option<PathBuf>,
    /// The call that started a forked sub-agent, whose transcript begins with a copy of that reply.
    pub forked_at: Option<Box<str>>,
    /// The top-level sessions in which it has run.
    pub sessions: Vec<Id>,
    /// The run is the main agent of its process.
    pub is_session: bool,
    pub process: Option<SessionProcess>,
    /// The run's process has taken it over in the middle of a model call, and has written no line yet.
    pub is_taken_over: bool,
}

/// The runs and their receipts. A run that has not changed keeps the `Arc` that it has in `earlier`.
pub fn snapshot<'a>(
    root: &Path,
    home: &HomeFiles,
    earlier: impl Iterator<Item = &'a Arc<Run>>,
) -> (Snapshot, HashMap<Id, RunPlace>) {
    let mut context = Context {
        runtime: RUNTIME_NAME.into(),
        gateway: Gateway::NotNeeded,
        ..Context::default()
    };
    let mut places = HashMap::default();
    let runs = find_runs(root, home).into_iter().map(|found| {
        let receipt = found.receipt.map(|receipt| (found.run.id.clone(), receipt));
        context.receipts.extend(receipt);
        places.insert(found.run.id.clone(), found.place);
        found.run
    });
    let runs = share_unchanged(runs, earlier);
    (Snapshot { runs, context }, places)
}

fn find_runs(root: &Path, home: &HomeFiles) -> Vec<PlacedRun> {
    let agents = home.sub_agents(root);
    let teammates: HashSet<&Id> = agents
        .iter()
        .filter_map(|agent| agent.own_session)
        .collect();
    let parents: HashSet<&Id> = agents
        .iter()
        .flat_map(|agent| agent.sessions.clone())
        .collect();
    let mut found: Vec<PlacedRun> = home
        .sessions
        .par_iter()
        .filter(|(id, _)| !teammates.contains(id))
        .filter_map(|(id, _)| session(root, home, id, parents.contains(id)))
        .collect();
    let workspaces = found
        .iter()
        .filter_map(|placed| Some((placed.run.id.clone(), placed.run.workspace.clone()?)));
    let workspaces: HashMap<Id, Arc<Workspace>> = workspaces.collect();
    for mut child in children(root, home, &agents) {
        let of_session = child
            .place
            .sessions
            .iter()
            .rev()
            .find_map(|session| workspaces.get(session));
        // A session whose transcript was deleted does not know its project.
        if let Some(known) = of_session.filter(|workspace| workspace.project.is_some()) {
            child.run.workspace = Some(Arc::clone(known));
        }
        found.push(child);
    }
    found
}

/// A session in which nothing was said is listed only while it is open.
fn session(root: &Path, home: &HomeFiles, id: &Id, has_children: bool) -> Option<PlacedRun> {
    let process = home.registry.process_of(id);
    let file = home.transcript_of(id);
    let fault = match file {
        Some(file) => file.fault(process.is_some()),
        None => (has_children && process.is_none()).then(|| "it has no transcript".into()),
    };
    let fault = home.sessions[id].error.clone().or(fault);
    let empty = TranscriptFile::default();
    let TranscriptFile { head, tail, .. } = file.unwrap_or(&empty);
    if tail.active_at.is_none() && process.is_none() && fault.is_none() && !has_children {
        return None;
    }
    let created_at = (head.at.or(process.map(|process| process.started_at)))
        .unwrap_or_else(|| file.map_or(0, modified_at));
    let title = file.and_then(TranscriptFile::title);
    let label = title.or_else(|| process?.name.as_deref());
    let mut run = Run {
        label: label.or_else(|| file?.first_prompt()).map(Into::into),
        is_label_from_task: !tail.has_chosen_title,
        role: Role::Session {
            is_interactive: process
                .map_or(!head.setting.is_scripted, |process| process.is_interactive),
        },
        created_at,
        execution: execution::of_session(tail, process, created_at),
        workspace: Some(Arc::new(workspace(root, id, file, process))),
        ..new_run(id, process)
    };
    complete(&mut run, tail, fault);
    run.closed_at = run.is_over().then(|| run.last_moment());
    let place = RunPlace {
        transcripts: Vec::from_iter(file.map(|file| file.path.clone())),
        first_transcript: file.map(|file| file.path.clone()),
        sessions: vec![id.clone()],
        is_session: true,
        process: process.cloned(),
        ..RunPlace::default()
    };
    Some(PlacedRun {
        run,
        receipt: None,
        place,
    })
}

fn modified_at(file: &TranscriptFile) -> i64 {
    file.stamp().map_or(0, |stamp| stamp.written_at_millis())
}

fn workspace(
    root: &Path,
    id: &str,
    file: Option<&TranscriptFile>,
    process: Option<&SessionProcess>,
) -> Workspace {
    // A session is found from the folder of its project, and its commands can leave that folder.
    let of_file = file.and_then(|file| {
        let (first, last) = (&file.head.setting.folder, &file.tail.setting.folder);
        let is_project =
            |folder: &&str| file.path.parent() == Some(&folders::project_folder(root, folder));
        last.as_deref().filter(is_project).or(first.as_deref())
    });
    let project = of_file.or_else(|| process?.folder.as_deref());
    let words = match process.and_then(|process| process.job.as_deref()) {
        Some(job) => ["claude", "attach", job],
        None => ["claude", "--resume", id],
    };
    let home = (!locate::is_default_home(root)).then_some((locate::HOME_VARIABLE, root));
    let command = shell::in_folder(project, home, words);
    Workspace {
        project: project.map(Into::into),
        branch: file.and_then(|file| file.tail.setting.branch.clone()),
        resume_command: Some(command.into()),
    }
}

fn new_run(id: &Id, process: Option<&SessionProcess>) -> Run {
    Run {
        id: id.clone(),
        run_id: id.clone(),
        session: id.clone(),
        generation: 1,
        process: process.map_or(Liveness::Gone, |process| process.liveness),
        ..Run::default()
    }
}

fn complete(run: &mut Run, tail: &TranscriptTail, fault: Option<String>) {
    if let Some(fault) = fault {
        run.execution = Execution::Unknown;
        run.delivery.status = DeliveryStatus::Unknown;
        run.flaw = Some(Box::new(Flaw::Unreadable(fault)));
        return;
    }
    if let Execution::Interrupted { started_at } = run.execution {
        run.interrupted_at = Some(tail.last_at.unwrap_or(0).max(started_at));
    }
    let has_succeeded = run.is_finished() && !run.is_killed() && !run.has_failed();
    if has_succeeded || tail.turn == TranscriptState::Answered {
        run.completion.captured_at = tail.active_at;
        run.completion.result_bytes = u32::try_from(tail.answer_bytes).unwrap_or(u32::MAX);
    }
}

fn children(root: &Path, home: &HomeFiles, agents: &[SubAgent]) -> Vec<PlacedRun> {
    let index_of: HashMap<&Id, usize> = agents.iter().map(|agent| &agent.id).zip(0..).collect();
    let leads: Vec<Option<usize>> = agents
        .iter()
        .map(|agent| index_of.get(agent.meta.lead.as_ref()?).copied())
        .collect();
    // This reads the parents' transcripts.
    let evidence: Vec<ParentEvidence> = (agents.par_iter().zip(&leads))
        .map(|(agent, lead)| {
            ParentEvidence::gather(home, agent, lead.map(|position| &agents[position]))
        })
        .collect();
    search_unread_answers(agents, &evidence);
    let open_leads: HashSet<usize> = (leads.iter().zip(&evidence))
        .filter_map(|(lead, evidence)| lead.filter(|_| !evidence.is_reported()))
        .collect();
    let mut found: Vec<PlacedRun> = (0..agents.len())
        .into_par_iter()
        .map(|position| {
            child(
                root,
                home,
                &agents[position],
                &evidence[position],
                open_leads.contains(&position),
            )
        })
        .collect();
    // A lead starts before its children, whose results depend on how the lead has ended.
    let mut oldest_first = Vec::from_iter(0..agents.len());
    oldest_first.sort_by_key(|&index| agents[index].created_at());
    for index in oldest_first {
        let lead = leads[index].map(|lead| found[lead].run.clone());
        let PlacedRun { run, receipt, .. } = &mut found[index];
        if let Some(lead) = &lead {
            run.requester = lead.session.clone();
        }
        if run.role == Role::Quiet {
            run.closed_at = run.is_over().then(|| run.last_moment());
        } else if let Some(file) = agents[index].last_part().filter(|_| run.is_over()) {
            let handover = StoppedAgent {
                home,
                agent: &agents[index],
                file,
                evidence: &evidence[index],
                lead: lead.as_ref(),
            };
            *receipt = handover.apply(run);
        }
    }
    found
}

/// The run of a sub-agent, without its delivery.
fn child(
    root: &Path,
    home: &HomeFiles,
    agent: &SubAgent,
    evidence: &ParentEvidence,
    has_open_child: bool,
) -> PlacedRun {
    let process = home.process_of(agent);
    let empty = TranscriptTail::default();
    let tail = agent.last_part().map_or(&empty, |file| &file.tail);
    let is_starting = process.is_some() && !agent.meta.has_ended_turn;
    let fault = (agent
        .parts
        .last()
        .and_then(|file| file.fault(process.is_some())))
    .or_else(|| {
        let is_missing = tail.last_at.is_none() && !is_starting;
        is_missing.then(|| "its transcript is missing or empty".into())
    });
    // Claude Code also runs agents for its own needs, and nobody waits for those.
    let is_awaited = agent.meta.call_id.is_some()
        || agent.teammate.is_some()
        || agent.workflow.is_some()
        || evidence.is_known;
    let state = AgentState {
        root,
        home,
        agent,
        tail,
        evidence,
        has_open_child,
    };
    let mut run = Run {
        session: agent.own_session.unwrap_or(&agent.id).clone(),
        requester: agent.last_session().clone(),
        created_at: agent.created_at(),
        execution: state.execution(),
        workspace: Some(Arc::new(Workspace {
            project: tail.setting.folder.clone(),
            ..Workspace::default()
        })),
        ..new_run(&agent.id, process)
    };
    if is_awaited {
        run.role = Role::Announce;
        run.delivery.status = DeliveryStatus::Pending;
    }
    run.label = label(home, agent);
    if run.label.is_none() {
        let prompt = agent.first_part().and_then(|file| file.first_prompt());
        run.label = prompt.map(Into::into);
        run.is_label_from_task = true;
    }
    complete(&mut run, tail, fault);
    let sessions = agent.sessions.iter().copied().chain(agent.own_session);
    let place = RunPlace {
        transcripts: agent.parts.iter().map(|file| file.path.clone()).collect(),
        left_branches: agent
            .left_branches
            .iter()
            .map(|&(branch, file)| (branch.clone(), file.path.clone()))
            .collect(),
        first_transcript: agent.first_part().map(|file| file.path.clone()),
        forked_at: agent.meta.call_id.clone().filter(|_| agent.meta.is_fork),
        sessions: sessions.cloned().collect(),
        is_session: agent.own_session.is_some(),
        process: process.cloned(),
        is_taken_over: run.is_running() && !execution::is_executed_by(process, tail),
    };
    PlacedRun {
        run,
        receipt: None,
        place,
    }
}

fn label(home: &HomeFiles, agent: &SubAgent) -> Option<Box<str>> {
    agent.meta.description.clone().or_else(|| {
        let name = agent.teammate?;
        let lead = home.transcript_of(agent.sessions[0]);
        let described = lead.and_then(|file| file.mail().teammate_label(name));
        Some(described.unwrap_or(name).into())
    })
}
