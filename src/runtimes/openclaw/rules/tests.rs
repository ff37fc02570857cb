//! Each code, beside the healthy run that looks like it.

use crate::model::Code::{self, *};
use crate::model::Verdict::{self, Stranded, Suspect};
use crate::model::admission::NOT_CALLED;
use crate::model::native::openclaw::ClosedSession;
use crate::model::native::openclaw::{KillMark, Ledger, OpenClawContext, OpenClawRun, Wake};
use crate::model::plan::Action;
use crate::model::{
    Attempts, Context, DeliveryStatus, Execution, FindingState, Flaw, Input, InputKind, Needs, Run,
};
use crate::runtimes::openclaw::release;
use crate::support::clock::{DAY, HOUR, MINUTE, Millis, SECOND};
use crate::testing::*;

/// What the first run is judged to be.
fn judged<const N: usize>(context: Context, runs: [Run; N]) -> Option<(Code, Verdict)> {
    let report = report(context, runs);
    report.rows[0]
        .code
        .map(|code| (code, report.rows[0].verdict))
}

#[track_caller]
fn healthy<const N: usize>(context: Context, runs: [Run; N]) {
    assert_eq!(report(context, runs).findings, []);
}

fn given_up(name: &str, status: DeliveryStatus) -> Run {
    announce(name)
        .ended(HOUR)
        .delivery(status, Attempts::default())
}

fn retrying(age: Millis, next_in: Millis) -> Run {
    let attempts = Attempts {
        count: 3,
        next_at: Some(NOW + next_in),
        ..Attempts::default()
    };
    announce("a")
        .ended(age)
        .delivery(DeliveryStatus::Pending, attempts)
}

fn awaiting_wake(name: &str, age: Millis) -> Run {
    announce(name)
        .ended(age)
        .handed_off()
        .waking(Wake::default())
}

#[test]
fn a_collector_that_yielded_is_stranded_after_five_seconds_and_a_lead_is_not() {
    let yielded = |age| collector("c").yielded(age);
    assert_eq!(
        judged(down(), [yielded(5 * SECOND)]),
        Some((CollectorYielded, Stranded))
    );
    assert_eq!(
        judged(up(), [yielded(DAY).cleaned()]),
        Some((CollectorYielded, Stranded))
    );
    assert_eq!(
        report(up(), [yielded(SECOND)]).recheck_at,
        Some(NOW + 4 * SECOND)
    );
    healthy(up(), [yielded(4 * SECOND)]);
    healthy(
        up(),
        [
            announce("lead").yielded(HOUR),
            announce("leaf").under("lead"),
        ],
    );
}

#[test]
fn a_collector_that_ended_needs_a_record() {
    assert_eq!(
        judged(up(), [collector("c").killed(MINUTE)]),
        Some((CollectorUnrecorded, Stranded))
    );
    assert_eq!(
        report(up(), [collector("c").killed(MINUTE)]).findings[0].action,
        Action::Kill
    );
    healthy(
        up(),
        [collector("c")
            .killed(HOUR)
            .recorded("killed", None)
            .delivery(DeliveryStatus::Failed, Attempts::default())],
    );
}

#[test]
fn a_queue_starves_behind_a_leaked_slot_or_nothing_but_not_behind_work() {
    let queued = || collector("q").queued(HOUR);
    let leak = report(up(), [queued(), collector("c").yielded(HOUR)]);
    assert_eq!(
        (leak.findings.len(), leak.rows[0].code),
        (1, Some(QueueStarved))
    );
    assert!(leak.findings[0].summary.ends_with("It blocks q."));
    assert_eq!(judged(up(), [queued()]), Some((QueueStarved, Stranded)));
    healthy(up(), [queued(), collector("c")]);
    let just_queued = |slots| {
        judged(
            Context {
                slots: Some(slots),
                ..up()
            },
            [collector("q").queued(SECOND), collector("c").yielded(HOUR)],
        )
    };
    assert_eq!(
        (just_queued(1), just_queued(8)),
        (Some((QueueStarved, Stranded)), None)
    );
    healthy(down(), [queued()]);
}

#[test]
fn a_schema_failure_is_suspect_only_beside_an_answer() {
    let failed = |error, recoverable| {
        let mut run = collector("c").settled(HOUR).recorded("failed", Some(error));
        run.completion.recoverable = recoverable;
        run
    };
    assert_eq!(
        judged(up(), [failed(NOT_CALLED, None)]),
        Some((SchemaNotOffered, Suspect))
    );
    assert_eq!(
        judged(up(), [failed("must be a number", Some(true))]),
        Some((SchemaRejected, Suspect))
    );
    healthy(up(), [failed("must be a number", Some(false))]);
    healthy(up(), [failed("must be a number", None)]);
}

#[test]
fn a_delivery_that_was_given_up_is_stranded_and_one_backing_off_is_not() {
    assert_eq!(
        judged(down(), [given_up("a", DeliveryStatus::Suspended)]),
        Some((DeliverySuspended, Stranded))
    );
    assert_eq!(
        judged(down(), [given_up("a", DeliveryStatus::Failed).cleaned()]),
        Some((DeliveryFailed, Stranded))
    );
    healthy(up(), [retrying(20 * MINUTE, MINUTE)]);
    healthy(up(), [announce("a").killed(HOUR)]);
    healthy(
        up(),
        [announce("a")
            .ended(HOUR)
            .cleaned()
            .delivery(DeliveryStatus::Discarded, Attempts::default())],
    );
}

#[test]
fn backing_off_is_no_progress_while_the_parents_model_fails() {
    let run = || retrying(20 * MINUTE, MINUTE);
    let failed_at = |at| {
        let turn = crate::model::activity::LastTurn {
            model_failure: Some((at, "prompt is too long".into())),
            ..Default::default()
        };
        let mut context = up();
        context.activities.last_turns =
            foldhash::HashMap::from_iter([(run().requester, turn)]).into();
        context
    };
    let found = judged(failed_at(NOW - MINUTE), [run()]);
    assert_eq!(found, Some((Unaccounted, Suspect)));
    healthy(failed_at(NOW - HOUR), [run()]);
}

#[test]
fn a_result_that_we_relayed_is_no_longer_owed() {
    let mut relayed = up();
    relayed.native.openclaw.relayed.push("a".into());
    healthy(relayed, [given_up("a", DeliveryStatus::Failed).cleaned()]);
}

#[test]
fn a_result_for_a_cron_run_can_only_be_dismissed() {
    let orphan = Run {
        requester: "agent:main:cron:1".into(),
        ..given_up("a", DeliveryStatus::Failed)
    };
    let finding = &report(up(), [orphan]).findings[0];
    assert_eq!(finding.action, Action::Dismiss);
    assert!(finding.summary.contains("cron run that has ended"));
}

#[test]
fn the_pending_handoff_of_early_releases_is_known_by_its_sentence() {
    let attempts = Attempts {
        last_error: Some("completion agent handoff is still pending".into()),
        ..Attempts::default()
    };
    let early = Context {
        features: release::V2026_5_28.context().features,
        ..down()
    };
    let run = announce("a")
        .ended(MINUTE)
        .delivery(DeliveryStatus::Suspended, attempts);
    assert_eq!(judged(early, [run]), Some((HandoffPending, Stranded)));
    healthy(up(), [awaiting_wake("a", SECOND)]);
}

#[test]
fn a_lost_handoff_is_one_finding_with_its_siblings_and_its_lead() {
    let leaf = |name| announce(name).under("lead").ended(MINUTE).handed_off();
    let lost = report(
        down(),
        [announce("lead").yielded(HOUR), leaf("a"), leaf("b")],
    );
    let codes: Vec<_> = lost
        .rows
        .iter()
        .map(|row| (row.code.unwrap(), row.verdict))
        .collect();
    assert_eq!(
        codes,
        [
            (NeverWoken, Stranded),
            (HandoffLost, Stranded),
            (HandoffLost, Stranded)
        ]
    );
    assert_eq!(lost.findings.len(), 1);
    healthy(up(), [announce("lead").settled(SECOND), leaf("a")]);
    healthy(
        up(),
        [
            announce("lead").yielded(HOUR),
            leaf("a").waking(Wake::default()),
            announce("b").under("lead"),
        ],
    );
}

#[test]
fn a_result_is_not_sent_to_a_chat_that_was_stopped_or_closed() {
    let finished = announce("a").ended(HOUR).handed_off();
    let advice = |context, runs: Vec<Run>| {
        let report = report(context, runs);
        let finding = report.finding_of(0).unwrap();
        (finding.code, finding.verdict, finding.action)
    };
    let sibling = |age| Run {
        created_at: NOW - 3 * HOUR,
        ..announce("b").killed(age).cleaned()
    };
    assert_eq!(
        advice(up(), vec![finished.clone(), sibling(2 * HOUR)]),
        (HandoffLost, Stranded, Action::Redeliver)
    );
    assert_eq!(
        advice(up(), vec![finished.clone(), sibling(MINUTE)]),
        (HandoffLost, Suspect, Action::Dismiss)
    );
    let mut context = up();
    let closed = &mut context.native.openclaw.closed_sessions;
    closed.insert(finished.requester.clone(), ClosedSession::Deleted);
    assert_eq!(advice(context, vec![finished]).2, Action::Dismiss);
}

#[test]
fn a_claim_dangles_without_its_queue_entry_or_after_its_lease() {
    let claimed = |attempts| {
        announce("a")
            .ended(10 * MINUTE)
            .delivery(DeliveryStatus::InProgress, attempts)
    };
    let queued = || {
        claimed(Attempts {
            queue_id: Some("q".into()),
            ..Attempts::default()
        })
    };
    let leased = |age| {
        claimed(Attempts {
            leased_at: Some(NOW - age),
            ..Attempts::default()
        })
    };
    assert_eq!(judged(down(), [queued()]), Some((ClaimDangling, Stranded)));
    assert_eq!(
        judged(up(), [leased(6 * MINUTE)]),
        Some((ClaimDangling, Stranded))
    );
    healthy(up(), [leased(MINUTE)]);
    let entry = |age| Input {
        id: "q".into(),
        session: MAIN.into(),
        kind: InputKind::SessionQueue,
        from: None,
        state: "pending".into(),
        since: NOW - age,
        attempts: 0,
        next_at: None,
        last_error: None,
    };
    let holding = |age, context| Context {
        inputs: vec![entry(age)],
        ..context
    };
    healthy(holding(MINUTE, up()), [queued()]);
    healthy(holding(DAY, down()), [queued()]);
    healthy(holding(DAY, with_session(MAIN, true, 0)), [queued()]);
    assert_eq!(
        judged(holding(DAY, up()), [queued()]),
        Some((ClaimDangling, Stranded))
    );
}

#[test]
fn an_overdue_retry_is_only_suspect_while_the_gateway_is_down_or_the_parent_busy() {
    let overdue = || retrying(20 * MINUTE, -3 * MINUTE);
    assert_eq!(judged(up(), [overdue()]), Some((RetriesStopped, Stranded)));
    assert_eq!(judged(down(), [overdue()]), Some((RetriesStopped, Suspect)));
    assert_eq!(
        judged(with_session(MAIN, true, 0), [overdue()]),
        Some((ParentBusy, Suspect))
    );
    healthy(up(), [retrying(20 * MINUTE, -MINUTE)]);
    healthy(with_session(MAIN, true, 0), [announce("a").ended(MINUTE)]);
    healthy(up().booted_at(NOW - MINUTE), [overdue()]);
}

#[test]
fn a_result_is_repeated_only_past_its_deadline() {
    let tried = |age| {
        let attempts = Attempts {
            count: 40,
            last_at: Some(NOW - SECOND),
            next_at: Some(NOW + MINUTE),
            ..Attempts::default()
        };
        announce("a")
            .ended(age)
            .delivery(DeliveryStatus::Pending, attempts)
    };
    assert_eq!(judged(up(), [tried(HOUR)]), Some((ResultRepeated, Suspect)));
    healthy(up(), [tried(20 * MINUTE)]);
}

#[test]
fn a_yield_for_nothing_may_await_a_message_on_later_releases() {
    let idle = || announce("a").yielded(MINUTE);
    assert_eq!(judged(up(), [idle()]), Some((YieldUnanswered, Stranded)));
    assert_eq!(
        judged(
            Context {
                features: release::V2026_9_6.context().features,
                ..up()
            },
            [idle()]
        ),
        Some((YieldUnanswered, Suspect))
    );
    healthy(up(), [idle(), announce("leaf").under("a").ended(SECOND)]);
}

#[test]
fn a_wake_is_stuck_by_age_and_ranks_lower_when_nothing_was_lost() {
    assert_eq!(
        judged(up(), [awaiting_wake("a", HOUR)]),
        Some((WakeStuck, Stranded))
    );
    assert_eq!(
        judged(up(), [announce("a").settled(DAY).waking(Wake::default())]),
        Some((WakeStuck, Suspect))
    );
    healthy(
        up(),
        [
            awaiting_wake("a", HOUR),
            announce("slow").running(90 * MINUTE),
        ],
    );
}

#[test]
fn one_stuck_leaf_is_one_finding_that_lists_its_ancestors() {
    let chain = |leaf: Run| {
        [
            announce("top").yielded(HOUR),
            announce("mid").under("top").yielded(HOUR),
            announce("low").under("mid").ended(HOUR),
            leaf.under("low"),
        ]
    };
    let stuck = report(up(), chain(given_up("leaf", DeliveryStatus::Suspended)));
    assert_eq!(
        (stuck.findings.len(), stuck.findings[0].blocks.len()),
        (1, 3)
    );
    assert_eq!(
        (stuck.rows[0].code, stuck.rows[0].verdict),
        (Some(BlockedAncestor), Stranded)
    );
    healthy(up(), chain(announce("leaf")));
}

#[test]
fn a_result_behind_a_ghost_sibling_shares_its_finding() {
    let slow = |timeout| Run {
        timeout,
        ..announce("slow").running(HOUR)
    };
    assert_eq!(
        judged(up(), [awaiting_wake("a", 50 * MINUTE), slow(Some(MINUTE))]),
        Some((BatchBlocked, Stranded))
    );
    healthy(up(), [awaiting_wake("a", 50 * MINUTE), slow(None)]);
}

#[test]
fn a_ghost_is_told_from_a_long_run() {
    let old = || announce("a").running(HOUR);
    let restarted = |context: Context| context.booted_at(NOW - 10 * MINUTE);
    assert_eq!(judged(restarted(up()), [old()]), Some((Ghost, Stranded)));
    assert_eq!(judged(restarted(down()), [old()]), Some((Ghost, Suspect)));
    assert_eq!(
        judged(
            up(),
            [Run {
                timeout: Some(30 * MINUTE),
                ..old()
            }]
        ),
        Some((Ghost, Stranded))
    );
    assert_eq!(
        judged(with_session(&session_of("a"), false, 10 * MINUTE), [old()]),
        Some((Ghost, Stranded))
    );
    assert_eq!(
        judged(up(), [announce("a").running(3 * HOUR)]),
        Some((Ghost, Suspect))
    );
    healthy(up(), [old()]);
    healthy(
        with_session(&session_of("a"), true, MINUTE),
        [announce("a").running(3 * HOUR)],
    );
}

#[test]
fn a_kill_has_five_minutes_to_become_final() {
    let killed = |age| Run {
        native: OpenClawRun {
            kill: Some(KillMark::Reconciling(NOW - age)),
            ..OpenClawRun::default()
        }
        .into(),
        ..announce("a").killed(age)
    };
    assert_eq!(
        judged(up(), [killed(8 * MINUTE)]),
        Some((KillStuck, Suspect))
    );
    let asked = Run {
        native: OpenClawRun {
            kill: Some(KillMark::Requested(NOW - 3 * MINUTE)),
            ..OpenClawRun::default()
        }
        .into(),
        ..announce("a").running(HOUR)
    };
    assert_eq!(judged(up(), [asked]), Some((KillStuck, Stranded)));
    healthy(up(), [killed(4 * MINUTE)]);
    let by_us = Context {
        native: OpenClawContext {
            killed: vec!["a".into()],
            ..OpenClawContext::default()
        }
        .into(),
        ..up()
    };
    healthy(by_us.clone(), [killed(10 * MINUTE)]);
    let uncleaned = || Run {
        closed_at: None,
        ..killed(10 * MINUTE)
    };
    healthy(by_us.clone(), [uncleaned()]);
    assert_eq!(
        judged(
            by_us.clone(),
            [uncleaned().under("lead"), announce("lead").yielded(HOUR)]
        ),
        Some((KillStuck, Stranded))
    );
    // As a gateway before 2026.8 records it.
    healthy(by_us, [announce("a").ended(10 * MINUTE)]);
}

#[test]
fn a_cancelled_task_must_stop_its_run() {
    assert_eq!(
        judged(up(), [announce("a").running(HOUR).with_task("cancelled")]),
        Some((KillIgnored, Suspect))
    );
    let resumed = Run {
        generation: 2,
        ..announce("a")
            .running(HOUR)
            .with_task("cancelled")
            .running(10 * MINUTE)
    };
    healthy(up(), [resumed]);
}

#[test]
fn an_ended_run_whose_session_works_on_is_suspect() {
    let active = |age| with_session(&session_of("a"), true, age);
    assert_eq!(
        judged(active(SECOND), [announce("a").killed(HOUR)]),
        Some((StillWorking, Suspect))
    );
    healthy(active(SECOND), [announce("a").killed(20 * SECOND)]);
}

#[test]
fn a_finished_run_must_stop_counting_for_its_parent() {
    let uncleaned = |age| Run {
        closed_at: None,
        ..collector("c").under("lead").settled(age)
    };
    assert_eq!(
        judged(up(), [uncleaned(HOUR), announce("lead")]),
        Some((CleanupStuck, Suspect))
    );
    assert_eq!(
        judged(up(), [uncleaned(HOUR), announce("lead").yielded(DAY)]),
        Some((CleanupStuck, Stranded))
    );
    healthy(up(), [uncleaned(MINUTE), announce("lead")]);
}

#[test]
fn a_task_is_out_of_step_only_while_the_ledger_is_kept() {
    let finished = || announce("a").settled(HOUR).with_task("running");
    let kept = || Context {
        native: OpenClawContext {
            ledger: Ledger::Kept { until: NOW },
            ..OpenClawContext::default()
        }
        .into(),
        ..up()
    };
    let gone = Run {
        flaw: Some(Box::new(Flaw::TaskOnly)),
        execution: Execution::Unknown,
        ..finished()
    };
    assert_eq!(judged(kept(), [finished()]), Some((TaskOutOfStep, Suspect)));
    assert_eq!(judged(kept(), [gone]), Some((TaskOutOfStep, Suspect)));
    healthy(
        Context {
            native: OpenClawContext {
                ledger: Ledger::Frozen,
                ..OpenClawContext::default()
            }
            .into(),
            ..up()
        },
        [finished()],
    );
    healthy(
        Context {
            native: OpenClawContext {
                ledger: Ledger::Kept { until: NOW - DAY },
                ..OpenClawContext::default()
            }
            .into(),
            ..up()
        },
        [finished()],
    );
}

#[test]
fn an_unloadable_row_is_flagged_and_blocks_nobody() {
    let broken = Run {
        flaw: Some(Box::new(Flaw::Unloadable("why".into()))),
        ..announce("a").under("lead")
    };
    let report = report(up(), [broken, announce("lead")]);
    assert_eq!(
        (report.rows[0].code, report.rows[1].pending_descendants),
        (Some(RowUnloadable), 0)
    );
    healthy(
        up(),
        [announce("a").settled(DAY), collector("c").settled(DAY)],
    );
}

#[test]
fn findings_are_ranked_by_verdict_and_then_by_what_they_block() {
    let runs = [
        collector("schema")
            .settled(HOUR)
            .recorded("failed", Some(NOT_CALLED)),
        given_up("alone", DeliveryStatus::Suspended),
        given_up("blocking", DeliveryStatus::Suspended).under("lead"),
        announce("lead").yielded(HOUR),
    ];
    let ids: Vec<_> = report(up(), runs)
        .findings
        .iter()
        .map(|finding| finding.id.to_string())
        .collect();
    assert_eq!(ids, ["blocking", "alone", "schema"]);
}

#[test]
fn a_turn_that_a_crash_cut_off_holds_no_result() {
    let held = || Run {
        native: OpenClawRun {
            held_by_turn: true,
            ..OpenClawRun::default()
        }
        .into(),
        ..announce("a").ended(HOUR).handed_off()
    };
    let restarted = |active| with_session(MAIN, true, active).booted_at(NOW - 10 * MINUTE);
    assert_eq!(
        judged(restarted(HOUR), [held()]),
        Some((WakeStuck, Stranded))
    );
    healthy(restarted(MINUTE), [held()]);
}

#[test]
fn kill_is_recommended_only_once_a_search_has_found_no_answer() {
    let action = |recoverable| {
        let mut run = collector("c").yielded(HOUR);
        run.completion.recoverable = recoverable;
        report(up(), [run]).findings[0].action
    };
    assert_eq!(
        [None, Some(true), Some(false)].map(action),
        [Action::Admit, Action::Admit, Action::Kill]
    );
}

#[test]
fn a_working_sibling_defers_a_stuck_wake_and_only_delivery_makes_it_healthy() {
    let state_of = |runs: Vec<Run>| report(up(), runs).finding_state("a", WakeStuck);
    let waiting = || awaiting_wake("a", 3 * HOUR);
    assert_eq!(state_of(vec![waiting()]), FindingState::Fault);
    assert_eq!(
        state_of(vec![waiting(), announce("sibling")]),
        FindingState::Deferred
    );
    assert_eq!(
        state_of(vec![announce("a").settled(HOUR)]),
        FindingState::Healthy
    );
    assert_eq!(state_of(Vec::new()), FindingState::Healthy);
}

#[test]
fn a_restart_or_a_stopped_gateway_defers_a_finding() {
    let restarted = || up().booted_at(NOW - SECOND);
    let cases = [
        (
            restarted(),
            retrying(20 * MINUTE, -10 * MINUTE),
            RetriesStopped,
        ),
        (
            restarted(),
            retrying(20 * MINUTE, -10 * MINUTE),
            DeliverySuspended,
        ),
        (restarted(), awaiting_wake("a", 3 * HOUR), WakeStuck),
        (restarted(), announce("a").running(HOUR), Ghost),
        (restarted(), collector("a").queued(HOUR), QueueStarved),
        (down(), collector("a").queued(HOUR), QueueStarved),
        (
            with_session(MAIN, true, 0),
            awaiting_wake("a", 3 * HOUR),
            WakeStuck,
        ),
    ];
    for (context, run, code) in cases {
        assert_eq!(
            report(context, [run]).finding_state("a", code),
            FindingState::Deferred,
            "{code:?}"
        );
    }
}

#[test]
fn a_finding_needs_what_the_planner_can_do() {
    let needs = |context, run| report(context, [run]).findings[0].needs.clone();
    let never_edited = || Context {
        edits_refused: Some("it is too new".into()),
        ..down()
    };
    let failed = || given_up("a", DeliveryStatus::Failed);
    let orphan = || failed().under("gone");
    assert_eq!(needs(down(), failed()), Ok(Needs::Either));
    assert_eq!(needs(never_edited(), failed()), Ok(Needs::GatewayUp));
    assert_eq!(needs(down(), orphan()), Ok(Needs::GatewayDown));
    let unknown = || Context {
        gateway: crate::model::Gateway::Unknown("no access".into()),
        ..down()
    };
    assert_eq!(needs(unknown(), failed()), Ok(Needs::GatewayUp));
    assert!(
        needs(unknown(), orphan())
            .unwrap_err()
            .contains("no access")
    );
    assert!(
        needs(never_edited(), orphan())
            .unwrap_err()
            .contains("it is too new")
    );
}
