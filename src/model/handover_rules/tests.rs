use std::sync::Arc;

use super::*;
use crate::model::activity::{Activity, Doing};
use crate::model::rule::Rule;
use crate::model::{Attempts, Context, FindingState, Gateway, Report, Runtime, Snapshot, judge};
use crate::testing::{MAIN, NOW, announce};

const ALIVE: Liveness = Liveness::Alive { pid: Some(7) };

#[derive(Debug)]
struct HandoverOnly;

impl Runtime for HandoverOnly {
    fn rules(&self) -> &'static [Rule] {
        &[unreported, orphaned]
    }
}

fn running_session(is_interactive: bool, process: Liveness) -> Run {
    Run {
        id: MAIN.into(),
        session: MAIN.into(),
        requester: "".into(),
        role: Role::Session { is_interactive },
        process,
        ..announce("session")
    }
}

fn idle_session(is_interactive: bool, process: Liveness, age: Millis) -> Run {
    Run {
        execution: Execution::Idle { since: NOW - age },
        ..running_session(is_interactive, process)
    }
}

fn finished(status: DeliveryStatus, age: Millis) -> Run {
    announce("child")
        .ended(age)
        .delivery(status, Attempts::default())
}

fn interrupted(status: DeliveryStatus, age: Millis) -> Run {
    let started_at = NOW - age - MINUTE;
    Run {
        execution: Execution::Interrupted { started_at },
        interrupted_at: Some(NOW - age),
        ..announce("child").delivery(status, Attempts::default())
    }
}

fn judged(context: Context, runs: impl IntoIterator<Item = Run>) -> Report {
    let snapshot = Snapshot {
        runs: runs.into_iter().map(Arc::new).collect(),
        context: Context {
            gateway: Gateway::NotNeeded,
            ..context
        },
    };
    judge(Arc::new(snapshot), &HandoverOnly, NOW)
}

fn code_of(child: Run, session: Run) -> Option<Code> {
    judged(Context::default(), [child, session]).rows[0].code
}

#[test]
fn a_result_is_lost_at_once_only_if_its_parent_is_gone() {
    let lost = |age| finished(DeliveryStatus::Failed, age);
    let gone = idle_session(true, Liveness::Gone, 0);
    assert_eq!(code_of(lost(0), gone.clone()), Some(Code::ResultLost));
    assert_eq!(code_of(lost(0), idle_session(true, ALIVE, 0)), None);
    assert_eq!(
        code_of(lost(MINUTE), running_session(true, ALIVE)),
        Some(Code::ResultLost)
    );
    for status in [DeliveryStatus::Delivered, DeliveryStatus::Discarded] {
        assert_eq!(code_of(finished(status, MINUTE), gone.clone()), None);
    }
}

#[test]
fn a_person_at_the_terminal_gets_minutes_to_wake_the_parent() {
    let waiting = |age| finished(DeliveryStatus::Pending, age);
    let flagged = Some(Code::ParentNotRun);
    let long = 10 * MINUTE;
    for (result_age, session, expected) in [
        (MINUTE, idle_session(true, ALIVE, long), None),
        (long, idle_session(true, ALIVE, MINUTE), None),
        (long, idle_session(true, ALIVE, long), flagged),
        (MINUTE, idle_session(false, ALIVE, long), flagged),
        (0, idle_session(true, Liveness::Gone, 0), flagged),
        (long, running_session(true, ALIVE), None),
    ] {
        let case = format!("{result_age} {session:?}");
        assert_eq!(code_of(waiting(result_age), session), expected, "{case}");
    }
    let runs = [waiting(MINUTE), idle_session(true, ALIVE, long)];
    let report = judged(Context::default(), runs);
    assert_eq!(report.recheck_at, Some(NOW + 2 * MINUTE));
    assert_eq!(
        report.finding_state("child", Code::ParentNotRun),
        FindingState::Deferred
    );
}

#[test]
fn a_run_that_was_cut_off_is_settled_once_its_parent_knows() {
    let session = idle_session(true, Liveness::Gone, 0);
    let untold = interrupted(DeliveryStatus::Failed, MINUTE);
    assert_eq!(code_of(untold, session.clone()), Some(Code::Ghost));

    let told = Run {
        closed_at: Some(NOW),
        ..interrupted(DeliveryStatus::Delivered, 9 * MINUTE)
    };
    let report = judged(Context::default(), [told, session]);
    let row = &report.rows[0];
    assert_eq!((row.code, row.pending, row.settled), (None, false, true));
    assert_eq!(row.duration(NOW), Some(MINUTE));
}

#[test]
fn a_run_is_not_judged_in_the_moment_after_it_or_its_parent_lost_its_process() {
    for id in ["child", MAIN] {
        let context = Context {
            just_lost_process: [id.into()].into(),
            ..Context::default()
        };
        let child = interrupted(DeliveryStatus::Failed, MINUTE);
        let report = judged(context, [child, idle_session(true, Liveness::Gone, 0)]);
        for code in [Code::Ghost, Code::Looping] {
            assert_eq!(report.finding_state("child", code), FindingState::Deferred);
        }
    }
}

#[test]
fn a_parent_that_waits_for_nobody_shares_the_finding() {
    let waiting = Activity {
        doing: Some(Doing::Model),
        waits_for_children: true,
        ..Activity::default()
    };
    let mut context = Context::default();
    context.activities.running = Arc::new([(MAIN.into(), Ok(waiting))].into_iter().collect());
    let runs = [
        interrupted(DeliveryStatus::Failed, MINUTE),
        running_session(true, ALIVE),
    ];
    let report = judged(context.clone(), runs.clone());
    assert_eq!(report.rows[1].code, Some(Code::BlockedAncestor));
    assert_eq!(report.findings.len(), 1);

    let report = judged(context, runs.into_iter().chain([announce("sibling")]));
    assert_eq!(report.findings[0].blocks, [0; 0]);
}

#[test]
fn a_working_run_is_orphaned_only_if_its_parent_was_stopped_and_is_gone() {
    let stopped = |process| running_session(true, process).killed(MINUTE);
    let ended = running_session(true, Liveness::Gone).ended(MINUTE);
    assert_eq!(
        code_of(announce("child"), stopped(Liveness::Gone)),
        Some(Code::Orphaned)
    );
    assert_eq!(code_of(announce("child"), stopped(ALIVE)), None);
    assert_eq!(code_of(announce("child"), ended), None);
}

#[test]
fn a_result_is_held_back_only_while_a_sibling_works() {
    let held = |age| finished(DeliveryStatus::InProgress, age);
    let session = idle_session(true, ALIVE, 0);
    assert_eq!(code_of(held(MINUTE), session.clone()), None);
    let late = held(20 * MINUTE);
    assert_eq!(
        code_of(late.clone(), session.clone()),
        Some(Code::Unaccounted)
    );
    let report = judged(Context::default(), [late, session, announce("sibling")]);
    assert!(report.findings.is_empty());
}

#[test]
fn a_working_run_needs_a_parent_that_still_expects_its_result() {
    let under = |lead: Run| {
        let runs = [announce("leaf").under("lead"), lead];
        let runs = runs.map(|run| Run {
            id: run.session.clone(),
            process: ALIVE,
            ..run
        });
        judged(Context::default(), runs)
            .findings
            .first()
            .map(|finding| finding.code)
    };
    assert_eq!(under(announce("lead").killed(MINUTE)), Some(Code::Orphaned));
    assert_eq!(under(announce("lead").killed(0)), None);
    assert_eq!(under(announce("lead").yielded(MINUTE)), None);
    let reported = announce("child").delivery(DeliveryStatus::Delivered, Attempts::default());
    let session = idle_session(true, ALIVE, 0);
    assert_eq!(code_of(reported, session), Some(Code::StillWorking));
}
