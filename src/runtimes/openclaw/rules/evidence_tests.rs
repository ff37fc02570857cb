//! Verdicts that rest on activity and transcripts, each beside the healthy run that looks like it.

use std::sync::Arc;

use crate::model::Code::{self, *};
use crate::model::Verdict::{self, Stranded, Suspect};
use crate::model::activity::{Activity, Doing, Repetition};
use crate::model::native::openclaw::Readiness;
use crate::model::native::openclaw::{EndedCronRun, OpenClawContext};
use crate::model::plan::Action;
use crate::model::{Attempts, Context, DeliveryStatus, FindingState, Flaw, Receipt, Run};
use crate::runtimes::openclaw::release::Release;
use crate::support::clock::{DAY, HOUR, MINUTE, Millis, SECOND};
use crate::testing::*;

const CRON: &str = "agent:main:cron:job:run:1";

fn first_verdict(context: Context, runs: Vec<Run>) -> Option<(Code, Verdict)> {
    let report = report(context, runs);
    let row = &report.rows[0];
    row.code.map(|code| (code, row.verdict))
}

fn in_tool(name: &str, age: Millis) -> Activity {
    Activity {
        doing: Some(Doing::Tool {
            name: name.into(),
            detail: None,
        }),
        waits_for_children: name == "agents_wait",
        since: Some(NOW - age),
        last_active_at: Some(NOW - age),
        last_progress_at: Some(NOW - age),
        ..Activity::default()
    }
}

fn repeating(tool: &str, count: u32) -> Activity {
    let repetition = Repetition {
        tool: tool.into(),
        count,
        since: NOW - MINUTE,
        waits_for_children: tool == "agents_wait",
        ..Repetition::default()
    };
    Activity {
        repetition: Some(repetition),
        ..in_tool(tool, SECOND)
    }
}

/// A context in which the run `a` has this activity.
fn with_activity(mut context: Context, activity: Activity) -> Context {
    context.activities.running = Arc::new([("a".into(), Ok(activity))].into_iter().collect());
    context
}

fn with_receipt(mut context: Context, receipt: Receipt) -> Context {
    context.receipts.insert("a".into(), receipt);
    context
}

fn failed_delivery() -> Run {
    announce("a")
        .ended(HOUR)
        .delivery(DeliveryStatus::Failed, Attempts::default())
}

#[test]
fn ten_identical_calls_are_a_loop_unless_the_run_polls_for_its_children() {
    let verdict = |context, activity, runs| first_verdict(with_activity(context, activity), runs);
    let alone = || vec![announce("a").running(HOUR)];
    let with_child = || vec![announce("a").running(HOUR), collector("child").under("a")];
    assert_eq!(
        verdict(up(), repeating("read", 10), alone()),
        Some((Looping, Suspect))
    );
    assert_eq!(verdict(up(), repeating("read", 9), alone()), None);
    assert_eq!(verdict(down(), repeating("read", 10), alone()), None);
    let cut_off = Activity {
        doing: None,
        ..repeating("read", 10)
    };
    assert_eq!(verdict(up(), cut_off, alone()), None);
    assert_eq!(
        verdict(up(), repeating("agents_wait", 10), with_child()),
        None
    );
    assert_eq!(
        verdict(up(), repeating("agents_wait", 10), alone()),
        Some((Looping, Suspect))
    );
}

#[test]
fn a_run_is_silent_after_fifteen_minutes_under_a_live_gateway() {
    let verdict = |context, activity| {
        first_verdict(
            with_activity(context, activity),
            vec![announce("a").running(HOUR)],
        )
    };
    assert_eq!(
        verdict(up(), in_tool("exec", 16 * MINUTE)),
        Some((Silent, Suspect))
    );
    assert_eq!(verdict(up(), in_tool("exec", 14 * MINUTE)), None);
    assert_eq!(verdict(down(), in_tool("exec", 16 * MINUTE)), None);
    let after_sleep = |silent_for| {
        let mut context = up();
        context.last_sleep = Some(NOW - 30 * MINUTE..NOW);
        verdict(context, in_tool("exec", silent_for))
    };
    assert_eq!(after_sleep(40 * MINUTE), None);
    assert_eq!(after_sleep(50 * MINUTE), Some((Silent, Suspect)));
    let mut impatient = up();
    impatient.thresholds.silent_after = MINUTE;
    assert_eq!(
        verdict(impatient, in_tool("exec", 2 * MINUTE)),
        Some((Silent, Suspect))
    );
}

#[test]
fn a_parent_that_waits_for_a_working_child_is_not_silent() {
    let runs = vec![announce("a").running(HOUR), collector("child").under("a")];
    assert_eq!(
        first_verdict(with_activity(up(), in_tool("agents_wait", HOUR)), runs),
        None
    );
}

#[test]
fn an_unreadable_transcript_gives_no_finding_and_resolves_none() {
    let mut context = with_session(&session_of("a"), true, 2 * DAY);
    context.activities.running =
        Arc::new([("a".into(), Err("damaged".into()))].into_iter().collect());
    let report = report(context, [announce("a").running(2 * DAY)]);
    assert_eq!(report.findings, []);
    assert_eq!(report.finding_state("a", Silent), FindingState::Deferred);
    assert_eq!(report.finding_state("a", Ghost), FindingState::Deferred);
}

#[test]
fn a_pending_approval_names_its_command_until_it_expires() {
    let summaries = |expires_at| {
        let doing = Doing::Approval {
            tool: "exec".into(),
            command: "rm -r build".into(),
            expires_at: Some(expires_at),
        };
        let activity = Activity {
            doing: Some(doing),
            ..in_tool("exec", MINUTE)
        };
        let report = report(with_activity(up(), activity), [announce("a").running(HOUR)]);
        Vec::from_iter(
            report
                .findings
                .into_iter()
                .map(|finding| (finding.code, finding.summary.contains("`rm -r build`"))),
        )
    };
    assert_eq!(summaries(NOW + MINUTE), [(NeedsApproval, true)]);
    assert_eq!(summaries(NOW - SECOND), []);
}

#[test]
fn a_run_that_makes_progress_is_never_a_ghost() {
    let old = || Run {
        timeout: Some(HOUR),
        ..announce("a").running(3 * DAY)
    };
    let restarted = || up().booted_at(NOW - DAY);
    for context in [up(), restarted()] {
        assert_eq!(
            first_verdict(context.clone(), vec![old()]),
            Some((Ghost, Stranded))
        );
        assert_eq!(
            first_verdict(with_activity(context, in_tool("read", SECOND)), vec![old()]),
            None
        );
    }
    let in_a_long_call = with_activity(up(), in_tool("exec", HOUR));
    assert_eq!(
        first_verdict(in_a_long_call, vec![announce("a").running(DAY)]),
        Some((Silent, Suspect))
    );
}

#[test]
fn never_told_is_said_only_when_the_transcript_shows_it() {
    let cases = [
        (Some(Receipt::ParentIdle), Stranded, "was never told"),
        (Some(Receipt::NotGiven), Stranded, "was never told"),
        (Some(Receipt::Unanswered), Stranded, "ended without a reply"),
        (
            Some(Receipt::Replied),
            Suspect,
            "replied, and a later step failed",
        ),
        (Some(Receipt::SilentReply), Suspect, "chose to stay silent"),
        (None, Stranded, "nothing shows that"),
    ];
    for (receipt, verdict, words) in cases {
        let context = receipt.into_iter().fold(up(), with_receipt);
        let finding = report(context, [failed_delivery()]).findings.remove(0);
        assert_eq!(finding.verdict, verdict, "{receipt:?}");
        assert!(finding.summary.contains(words), "{}", finding.summary);
    }
    assert_eq!(
        first_verdict(
            with_receipt(up(), Receipt::Relayed),
            vec![failed_delivery()]
        ),
        None
    );
}

#[test]
fn a_result_that_its_cron_run_did_not_pass_on_is_suspect() {
    let verdict = |age, failed| {
        let mut context = up();
        context.native.openclaw.ended_cron_runs.insert(
            CRON.into(),
            EndedCronRun {
                ended_at: NOW - age,
                failed,
            },
        );
        let child = Run {
            requester: CRON.into(),
            ..announce("a").ended(HOUR).handed_off()
        };
        first_verdict(context, vec![child])
    };
    assert_eq!(verdict(2 * HOUR, false), Some((HandoffLost, Suspect)));
    assert_eq!(verdict(MINUTE, true), Some((HandoffLost, Suspect)));
    assert_eq!(verdict(MINUTE, false), None);
}

#[test]
fn a_task_of_another_harness_is_a_ghost_after_thirty_quiet_minutes() {
    let verdict = |age| {
        let task = Run {
            flaw: Some(Box::new(Flaw::TaskOnly)),
            ..announce("a").running(age).with_task("running")
        };
        first_verdict(up(), vec![task])
    };
    assert_eq!(verdict(31 * MINUTE), Some((Ghost, Suspect)));
    assert_eq!(verdict(29 * MINUTE), None);
}

#[test]
fn a_run_whose_session_was_reused_is_judged_if_it_owes_a_result_or_says_running() {
    let verdict = |older| {
        let newer = Run {
            session: session_of("a"),
            ..announce("newer").settled(10 * MINUTE)
        };
        first_verdict(up(), vec![older, newer])
    };
    assert_eq!(verdict(failed_delivery()), Some((DeliveryFailed, Stranded)));
    assert_eq!(verdict(announce("a").running(HOUR)), Some((Ghost, Suspect)));
    assert_eq!(verdict(announce("a").settled(HOUR)), None);
    assert_eq!(verdict(announce("a").yielded(HOUR)), None);
}

#[test]
fn a_gateway_that_is_down_has_cut_off_its_running_runs_and_their_clocks_stop() {
    let runs = || {
        [
            announce("a").running(HOUR),
            collector("queued").queued(HOUR),
            announce("done").settled(HOUR),
        ]
    };
    let crashed = report(with_activity(down(), in_tool("exec", 50 * MINUTE)), runs());
    assert_eq!((crashed.counts.cut_off, crashed.findings.len()), (1, 0));
    assert_eq!(crashed.rows[0].duration(NOW), Some(10 * MINUTE));
    assert_eq!(report(up(), runs()).counts.cut_off, 0);
}

#[test]
fn a_restart_names_the_runs_that_it_cut_off() {
    let mut ended_by_restart = announce("ended").killed(MINUTE);
    if let crate::model::Execution::Ended(ending) = &mut ended_by_restart.execution {
        ending.started_at = Some(NOW - HOUR);
    }
    let runs = [
        announce("left-running").running(HOUR),
        ended_by_restart,
        Run {
            run_id: "subagent-recovery:1".into(),
            ..announce("resumed")
        },
        announce("new"),
        announce("old").killed(HOUR),
    ];
    let context = up().booted_at(NOW - 90 * SECOND);
    assert_eq!(report(context, runs).restart.unwrap().rows, [0, 1, 2]);
}

#[test]
fn a_release_that_ends_a_yielded_collector_itself_is_given_two_sweeps() {
    let newer = &Release::for_schema(40);
    let verdict = |context, age| first_verdict(context, vec![collector("a").yielded(age)]);
    assert_eq!(verdict(up_on(newer), MINUTE), None);
    assert_eq!(
        verdict(up_on(newer), 3 * MINUTE),
        Some((CollectorYielded, Stranded))
    );
    assert_eq!(
        verdict(newer.context(), 3 * MINUTE),
        Some((CollectorYielded, Suspect))
    );
}

#[test]
fn a_result_that_was_only_written_into_history_says_that_the_parent_has_not_run() {
    let findings = |schema, receipt| {
        let context = with_receipt(up_on(&Release::for_schema(schema)), receipt);
        let report = report(context, [announce("a").settled(HOUR)]);
        Vec::from_iter(
            report
                .findings
                .iter()
                .map(|finding| (finding.code, finding.action)),
        )
    };
    assert_eq!(
        findings(41, Receipt::ParentIdle),
        [(ParentNotRun, Action::Resume)]
    );
    assert_eq!(findings(41, Receipt::NotGiven), []);
    assert_eq!(
        findings(40, Receipt::ParentIdle),
        [(Unaccounted, Action::Resume)]
    );
}

#[test]
fn nothing_is_blamed_on_a_gateway_before_it_has_been_ready_for_two_sweeps() {
    let overdue = Attempts {
        count: 3,
        next_at: Some(NOW - 20 * MINUTE),
        ..Attempts::default()
    };
    let late_runs = [
        announce("a").running(HOUR),
        collector("a").queued(HOUR),
        announce("a")
            .ended(25 * MINUTE)
            .delivery(DeliveryStatus::Pending, overdue),
    ];
    for run in late_runs {
        let is_flagged = |readiness| {
            let context = up().booted_at(NOW - 10 * MINUTE).readiness(readiness);
            first_verdict(context, vec![run.clone()]).is_some()
        };
        assert!(!is_flagged(Readiness::Starting));
        assert!(!is_flagged(Readiness::ReadyAt(NOW - MINUTE)));
        assert!(is_flagged(Readiness::ReadyAt(NOW - 3 * MINUTE)));
    }
}

#[test]
fn an_attempt_is_not_overdue_within_the_configured_announce_timeout() {
    let verdict = |announce_timeout| {
        first_verdict(
            Context {
                native: OpenClawContext {
                    announce_timeout,
                    ..OpenClawContext::default()
                }
                .into(),
                ..up()
            },
            vec![announce("a").ended(6 * MINUTE)],
        )
    };
    assert_eq!(verdict(None), Some((RetriesStopped, Stranded)));
    assert_eq!(verdict(Some(10 * MINUTE)), None);
}
