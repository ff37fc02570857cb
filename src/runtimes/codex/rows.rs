//! Makes a snapshot from the threads and their locks.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;

use super::facts::Program;
use super::handover::Handover;
use super::locks::FIRST_RELEASE_WITH_LOCKS;
use super::thread::{CodexThread, MISSING};
use super::view::ThreadView;
use super::{RUNTIME_NAME, TESTED_RELEASE};
use crate::model::{
    Attempts, Completion, Context, DeliveryStatus, Ending, Execution, Flaw, Gateway, Id, Liveness,
    Outcome, Role, Run, Snapshot, Workspace, share_unchanged,
};
use crate::support::shell;
use crate::support::text::{clip, count, release_numbers};

/// `earlier` has the runs of the last snapshot, whose `Arc`s are kept if they have not changed.
pub fn snapshot<'a>(
    view: ThreadView,
    release: Option<&str>,
    custom_home: Option<&Path>,
    earlier: impl Iterator<Item = &'a Arc<Run>>,
) -> Snapshot {
    let mut context = Context {
        runtime: RUNTIME_NAME.into(),
        gateway: Gateway::NotNeeded,
        release: release.map(Into::into),
        ..Context::default()
    };
    let unread_files = describe_unread_files(view);
    context.may_lack_runs = unread_files.is_some();
    context.warnings = warnings(view, release, unread_files);
    let mut runs = BTreeMap::new();
    let mut workspaces = HashMap::default();
    // A label that came from the cache is read from its file, so this uses all cores.
    let threads = view.threads.by_id.par_iter();
    let threads = threads.map(|(_, thread)| (thread, run_of(view, thread)));
    for (thread, mut run) in threads.collect::<Vec<_>>() {
        let top = view.ancestors(thread).last().unwrap_or(thread);
        let workspace = workspaces
            .entry(&top.id)
            .or_insert_with(|| Arc::new(workspace(top, custom_home)));
        run.workspace = Some(Arc::clone(workspace));
        if run.role == Role::Announce {
            add_handover(&mut run, Handover::of(view, thread), &mut context);
        }
        if let Some(refused_at) = view.spawn_refused_at(thread) {
            context.slots_held.insert(thread.id.clone(), refused_at);
        }
        runs.insert(run.id.clone(), run);
    }
    add_unreadable_children(view, &mut runs);

    let mut runs = share_unchanged(runs.into_values(), earlier);
    runs.sort_by_key(|run| run.created_at);
    Snapshot { runs, context }
}

fn bare_run(id: &Id) -> Run {
    Run {
        id: id.clone(),
        run_id: id.clone(),
        session: id.clone(),
        generation: 1,
        ..Run::default()
    }
}

fn run_of(view: ThreadView, thread: &CodexThread) -> Run {
    let head = thread.head.clone().unwrap_or_default();
    let program = view.holder(thread).map(|holder| holder.program);
    let role = match &head.parent {
        Some(_) if head.is_spawned => Role::Announce,
        Some(_) => Role::Quiet,
        None => Role::Session {
            is_interactive: match program {
                Some(Program::Exec) => false,
                Some(Program::Terminal) => true,
                Some(Program::Daemon) => head.is_interactive || head.is_from_exec,
                _ => head.is_interactive,
            },
        },
    };
    let name = view.threads.names.by_id.get(&*thread.id);
    let name = name.filter(|_| head.parent.is_none());
    let mut run = Run {
        is_label_from_task: head.path.is_none(),
        label: name.cloned().or_else(|| head.label(thread.paths.first())),
        requester: head.parent.clone().unwrap_or_default(),
        created_at: head.created_at,
        role,
        process: view.locks.liveness(&thread.id),
        ..bare_run(&thread.id)
    };
    if thread.head.is_none() {
        run.created_at = thread.stamp.written_at_millis();
    }
    match view.why_unreadable(thread) {
        Some(why) => run.flaw = Some(Box::new(Flaw::Unreadable(why))),
        None => set_execution(&mut run, view, thread),
    }
    run
}

fn set_execution(run: &mut Run, view: ThreadView, thread: &CodexThread) {
    let last_line_at = thread.turns.last_line_at.unwrap_or(run.created_at);
    let may_be_loaded = run.process != Liveness::Gone;
    let turn = thread.turns.last.as_ref();
    let started_at = turn.map_or(run.created_at, |turn| turn.started_at);
    let end = thread.turns.end();
    let stopped_at = end.map_or(last_line_at, |end| end.at);
    let ended = |outcome| {
        Execution::Ended(Ending {
            started_at: Some(started_at),
            ended_at: stopped_at,
            outcome,
        })
    };
    run.execution = match end {
        _ if view.is_in_turn(thread) => Execution::Running { started_at },
        _ if run.is_session() && may_be_loaded => Execution::Idle { since: stopped_at },
        Some(end) if !end.is_aborted => ended(match &end.error {
            Some(error) => Outcome::Error(Some(error.clone())),
            None => Outcome::Ok,
        }),
        Some(_) if run.role != Role::Announce => ended(Outcome::Killed),
        // Early releases wrote no turns.
        None if turn.is_none() && run.role != Role::Announce => ended(Outcome::Unknown),
        None if turn.is_none() && may_be_loaded => Execution::Queued,
        _ if view.was_stopped(thread) || view.is_archived(thread) => ended(Outcome::Killed),
        _ => {
            run.interrupted_at = Some(stopped_at);
            Execution::Interrupted { started_at }
        }
    };
    if let Some(end) = end.filter(|end| !end.is_aborted && !run.is_session()) {
        run.completion = Completion {
            captured_at: Some(end.at),
            result_bytes: end.result_bytes,
            ..Completion::default()
        };
    }
    if run.role != Role::Announce && run.is_over() {
        run.closed_at = Some(stopped_at);
    }
}

fn add_handover(run: &mut Run, handover: Handover, context: &mut Context) {
    if !run.is_over() {
        run.delivery.status = match run.flaw {
            None => DeliveryStatus::Pending,
            Some(_) => DeliveryStatus::Unknown,
        };
        return;
    }
    let receipt = handover
        .receipt()
        .map(|receipt| (run.run_id.clone(), receipt));
    context.receipts.extend(receipt);
    run.delivery.status = handover.status();
    match handover {
        Handover::Read(notice) => {
            run.delivery.delivered_at = Some(notice.at);
            run.closed_at = Some(notice.at);
        }
        Handover::Lost(cause) => {
            run.delivery.attempts = Some(Box::new(Attempts {
                last_error: Some(cause.into()),
                ..Attempts::default()
            }));
        }
        Handover::Unwanted | Handover::Unknown => run.closed_at = Some(run.last_moment()),
        Handover::Unanswered | Handover::OutOfReach | Handover::Waiting => {}
    }
}

/// A child whose file is gone, or has no head, is known only from its parent's spawn.
fn add_unreadable_children(view: ThreadView, runs: &mut BTreeMap<Id, Run>) {
    for parent in view.threads.by_id.values() {
        for (id, child) in &parent.family.children {
            let thread = view.threads.by_id.get(id);
            let has_head = thread.is_some_and(|thread| thread.head.is_some());
            let Some(created_at) = child.spawned_at.filter(|_| !has_head) else {
                continue;
            };
            let why = thread.and_then(|thread| thread.error.clone());
            let mut run = Run {
                label: child.path.clone(),
                requester: parent.id.clone(),
                created_at,
                role: Role::Announce,
                flaw: Some(Box::new(Flaw::Unreadable(why.unwrap_or(MISSING.into())))),
                process: view.locks.liveness(id),
                workspace: runs.get(&parent.id).and_then(|run| run.workspace.clone()),
                ..bare_run(id)
            };
            run.delivery.status = DeliveryStatus::Unknown;
            runs.insert(id.clone(), run);
        }
    }
}

/// `custom_home` is the Codex home, unless that is the one that Codex uses by default.
fn workspace(session: &CodexThread, custom_home: Option<&Path>) -> Workspace {
    let head = session.head.clone().unwrap_or_default();
    let home = custom_home.map(|home| ("CODEX_HOME", home));
    let command = shell::in_folder(
        head.project.as_deref(),
        home,
        ["codex", "resume", &session.id],
    );
    Workspace {
        project: head.project.clone(),
        branch: head.branch.clone(),
        resume_command: Some(command.into()),
    }
}

fn describe_unread_files(view: ThreadView) -> Option<String> {
    let threads = view.threads.by_id.values();
    let unfit = Vec::from_iter(threads.filter(|thread| view.does_not_fit(thread)));
    let files = unfit.len() + view.threads.unknown_files;
    let error = unfit.iter().find_map(|thread| thread.error.as_ref());
    let example = error.map_or(String::new(), |error| format!(" (for one, {error})"));
    (files > 0).then(|| {
        format!(
            "this Codex home has {} that cannot be read, or whose format unstrand does not know, so runs may be missing or unknown{example}",
            count(files, "file")
        )
    })
}

fn warnings(view: ThreadView, release: Option<&str>, unread_files: Option<String>) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(release) =
        release.filter(|release| release_numbers(release) > release_numbers(TESTED_RELEASE))
    {
        warnings.push(format!(
            "Codex {} is newer than {TESTED_RELEASE}, the last release that unstrand was tested with",
            clip(release, 40)
        ));
    }
    warnings.extend(unread_files);
    if view.locks.is_unlocked_codex_running {
        warnings.push(format!(
            "a Codex before {FIRST_RELEASE_WITH_LOCKS} may be running, and it does not show which threads it has loaded"
        ));
    }
    if view.locks.is_unknown {
        warnings.push("the system does not say who holds locks, so a crash is not seen".into());
    }
    warnings
}
