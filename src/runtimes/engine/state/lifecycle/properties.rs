//! The properties that must hold after every transition of any history, and at its end.

use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{TestError, TestRunner};

use super::histories::{self, HistoryStep, LIMITS, ROOT};
use super::{Swarm, TurnExit};
use crate::model::{Outcome, Runtime, Snapshot};
use crate::runtimes::engine::runtime::EngineRuntime;
use crate::runtimes::engine::state::inbox::{CAPACITY, InboxEventKind, InboxEventState};
use crate::runtimes::engine::state::projection;
use crate::runtimes::engine::state::run::{EngineRun, ResultMode, RunPhase};

type PropertyResult = Result<(), TestCaseError>;
/// Changes a transition as a bug would. Its first argument is the state before the transition.
type InjectedBug = fn(&Swarm, &mut Swarm);

fn play(history: &[HistoryStep], bug: InjectedBug) -> PropertyResult {
    let mut swarm = Swarm::default();
    for step in history {
        transition(&mut swarm, step, bug)?;
    }
    for _ in 0..10_000 {
        if swarm.runs.iter().all(|run| run.turn().is_none()) {
            break;
        }
        transition(&mut swarm, &HistoryStep::End(0, TurnExit::Success), bug)?;
    }
    prop_assert!(
        swarm.runs.iter().all(|run| run.is_finished()),
        "a run never settles"
    );
    while swarm
        .inboxes
        .of(ROOT)
        .any(|event| event.state == InboxEventState::Queued)
    {
        transition(&mut swarm, &HistoryStep::ReadOutside, bug)?;
    }
    prop_assert!(swarm.inboxes.events.is_empty(), "an event is never read");
    Ok(())
}

fn transition(swarm: &mut Swarm, step: &HistoryStep, bug: InjectedBug) -> PropertyResult {
    swarm.turns_to_kill.clear();
    swarm.inboxes.new_texts.clear();
    let before = swarm.clone();
    let chosen = step.choose_run(swarm);
    chosen.apply(swarm);
    bug(&before, swarm);
    let started = swarm.advance();

    let tokens = |swarm: &Swarm| {
        swarm
            .runs
            .iter()
            .filter_map(EngineRun::token)
            .collect::<BTreeSet<_>>()
    };
    let old_turns = tokens(&before);
    let new_turns = tokens(swarm);
    prop_assert_eq!(
        &new_turns - &old_turns,
        started.into_iter().collect(),
        "each new turn is started once"
    );
    let ended = match step {
        HistoryStep::End(..) => chosen.run.as_ref().and_then(EngineRun::token),
        _ => None,
    };
    prop_assert_eq!(
        &old_turns - &new_turns,
        swarm.turns_to_kill.iter().cloned().chain(ended).collect(),
        "no process is left"
    );

    for (earlier, run) in before.runs.iter().zip(&swarm.runs) {
        let new = swarm
            .inboxes
            .events
            .iter()
            .filter(|event| event.number > before.inboxes.last_number);
        let announced = new
            .filter(|event| event.from.as_ref() == Some(&run.id))
            .count();
        match (earlier.end(), run.end()) {
            (Some(_), _) if chosen.may_revise(run) => {}
            (Some(_), _) => {
                prop_assert!(
                    earlier == run && announced == 0,
                    "a result is admitted twice"
                )
            }
            (None, Some(end)) if run.mode == ResultMode::Announce => {
                let with_ancestor = end.outcome == Outcome::Killed
                    && !swarm
                        .runs
                        .iter()
                        .all(|above| !run.is_under(&above.session()) || above.end().is_none());
                prop_assert!(
                    announced == 1 || (with_ancestor && announced == 0),
                    "a result is not announced"
                );
            }
            (None, _) => prop_assert_eq!(announced, 0),
        }
    }
    let read = chosen.reads(&before);
    for event in before
        .inboxes
        .events
        .iter()
        .filter(|event| event.kind == InboxEventKind::Completion)
    {
        let kept = swarm
            .inboxes
            .events
            .iter()
            .any(|item| item.number == event.number);
        prop_assert_eq!(
            kept,
            !read.contains(&event.number),
            "a result leaves exactly when it was read"
        );
    }
    inboxes_are_bounded(swarm)?;
    no_slot_leaks(swarm)?;
    surfaces_agree(swarm)
}

fn inboxes_are_bounded(swarm: &Swarm) -> PropertyResult {
    let sessions: BTreeSet<_> = swarm
        .inboxes
        .events
        .iter()
        .map(|event| &event.session)
        .collect();
    for session in sessions {
        let inside = swarm
            .inboxes
            .of(session)
            .filter(|item| item.state != InboxEventState::Held)
            .count();
        prop_assert_eq!(inside, swarm.inboxes.of(session).count().min(CAPACITY));
    }
    Ok(())
}

fn no_slot_leaks(swarm: &Swarm) -> PropertyResult {
    let running = swarm.runs.iter().filter(|run| run.turn().is_some());
    let running: Vec<_> = running.map(|run| (run.parent(), run.queue_key())).collect();
    for run in swarm.runs.iter().filter(|run| run.end().is_none()) {
        let queue = run.queue_key();
        let in_queue = running.iter().filter(|(_, other)| *other == queue).count() as u32;
        let under = running
            .iter()
            .filter(|(above, _)| *above == run.parent())
            .count() as u32;
        prop_assert!(
            in_queue <= LIMITS.concurrent && under <= LIMITS.running,
            "too many run at once"
        );
        let full = in_queue == LIMITS.concurrent || under == LIMITS.running;
        prop_assert!(
            full || run.phase != RunPhase::Queued,
            "a run is queued beside a free slot"
        );
    }
    Ok(())
}

fn surfaces_agree(swarm: &Swarm) -> PropertyResult {
    let runs = swarm
        .runs
        .iter()
        .map(|run| Arc::new(projection::to_model(run)))
        .collect();
    let snapshot = Snapshot {
        runs,
        ..Snapshot::default()
    };
    let report = crate::model::judge(Arc::new(snapshot), &EngineRuntime, swarm.now);
    for (index, run) in swarm.runs.iter().enumerate() {
        let surfaces = EngineRuntime.surfaces(&report, index);
        prop_assert!(!surfaces.disagree(), "{surfaces:?}");
        prop_assert!(
            !report.run(index).lacks_record(),
            "a collector has ended without a record"
        );
        if let (Some(completion), Some(wait)) = (run.completion(), surfaces.wait) {
            prop_assert_eq!(completion["status"].as_str(), Some(&*wait.text));
        }
        let asleep = report.run(index).is_yielded() && report.rows[index].pending_descendants == 0;
        prop_assert!(!asleep, "a run sleeps with nothing to wait for");
    }
    Ok(())
}

proptest! {
    #![proptest_config(histories::config(96))]

    #[test]
    fn every_history_settles_with_each_result_admitted_once(history in histories::histories()) {
        play(&history, |_, _| {})?;
    }
}

fn failure_with(bug: InjectedBug) -> String {
    let config = ProptestConfig {
        max_shrink_iters: 0,
        ..histories::config(96)
    };
    match TestRunner::new(config).run(&histories::histories(), |history| play(&history, bug)) {
        Err(TestError::Fail(why, _)) => why.to_string(),
        other => panic!("the bug went unnoticed: {other:?}"),
    }
}

#[test]
fn the_properties_catch_a_yielded_collector_that_is_exempt_from_admission() {
    let why = failure_with(|before, after| {
        for (earlier, run) in before.runs.iter().zip(&mut after.runs) {
            let yielded = earlier.turn().is_some_and(|turn| turn.yielded.is_some());
            if yielded && run.is_collector() && run.turns > earlier.turns {
                run.phase = RunPhase::Paused { since: 0 };
                // OpenClaw never resumes a collector.
                run.limits.concurrent = 0;
            }
        }
    });
    assert!(
        why.contains("without a record") || why.contains("free slot"),
        "{why}"
    );
}

#[test]
fn the_properties_catch_a_completion_given_up_because_its_parent_is_not_streaming() {
    let why = failure_with(|before, after| {
        let streaming = |session: &str| {
            after
                .runs
                .iter()
                .any(|run| *run.session() == *session && run.accepts_steering())
        };
        let mut events = after.inboxes.events.clone();
        events.retain(|event| {
            event.number <= before.inboxes.last_number
                || event.from.is_none()
                || streaming(&event.session)
        });
        after.inboxes.events = events;
    });
    assert!(why.contains("not announced"), "{why}");
}
