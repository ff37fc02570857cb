//! What holds after every transition of any history, and once it has been played out.

use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{TestError, TestRunner};

use super::histories::{self, LIMITS, ROOT, Step};
use super::{Exit, Swarm};
use crate::engine::runtime::EngineRuntime;
use crate::engine::state::inbox::{CAPACITY, Kind, State};
use crate::engine::state::run::{Job, Mode, Phase};
use crate::model::{Outcome, Runtime, Snapshot};

type Checked = Result<(), TestCaseError>;
/// Spoils a transition, given the state before it.
type Fault = fn(&Swarm, &mut Swarm);

fn play(history: &[Step], fault: Fault) -> Checked {
    let mut swarm = Swarm::default();
    for step in history {
        transition(&mut swarm, step, fault)?;
    }
    for _ in 0..10_000 {
        if swarm.jobs.iter().all(|job| job.turn().is_none()) {
            break;
        }
        transition(&mut swarm, &Step::End(0, Exit::Well), fault)?;
    }
    prop_assert!(
        swarm.jobs.iter().all(|job| job.finish().is_some()),
        "a run never settles"
    );
    while swarm
        .mailbox
        .of(ROOT)
        .any(|event| event.state == State::Queued)
    {
        transition(&mut swarm, &Step::ReadOutside, fault)?;
    }
    prop_assert!(swarm.mailbox.events.is_empty(), "an event is never read");
    Ok(())
}

fn transition(swarm: &mut Swarm, step: &Step, fault: Fault) -> Checked {
    (swarm.stopped, swarm.mailbox.posted) = Default::default();
    let (before, chosen) = (swarm.clone(), step.on(swarm));
    chosen.apply(swarm);
    fault(&before, swarm);
    let started = swarm.advance();

    let tokens = |swarm: &Swarm| {
        swarm
            .jobs
            .iter()
            .filter_map(Job::token)
            .collect::<BTreeSet<_>>()
    };
    let (were, are) = (tokens(&before), tokens(swarm));
    prop_assert_eq!(
        &are - &were,
        started.into_iter().collect(),
        "each new turn is started once"
    );
    let ended = chosen
        .run
        .as_ref()
        .and_then(Job::token)
        .filter(|_| matches!(step, Step::End(..)));
    prop_assert_eq!(
        &were - &are,
        swarm.stopped.iter().cloned().chain(ended).collect(),
        "no process is left"
    );

    for (was, job) in before.jobs.iter().zip(&swarm.jobs) {
        let new = swarm
            .mailbox
            .events
            .iter()
            .filter(|event| event.number > before.mailbox.last_number);
        let announced = new
            .filter(|event| event.from.as_ref() == Some(&job.id))
            .count();
        match (was.finish(), job.finish()) {
            (Some(_), _) if chosen.may_revise(job) => {}
            (Some(_), _) => {
                prop_assert!(was == job && announced == 0, "a result is admitted twice")
            }
            (None, Some(finish)) if job.mode == Mode::Announce => {
                let with_ancestor = finish.outcome == Outcome::Killed
                    && !swarm
                        .jobs
                        .iter()
                        .all(|above| !job.is_under(&above.session()) || above.finish().is_none());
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
        .mailbox
        .events
        .iter()
        .filter(|event| event.kind == Kind::Completion)
    {
        let kept = swarm
            .mailbox
            .events
            .iter()
            .any(|it| it.number == event.number);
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

fn inboxes_are_bounded(swarm: &Swarm) -> Checked {
    let sessions: BTreeSet<_> = swarm
        .mailbox
        .events
        .iter()
        .map(|event| &event.session)
        .collect();
    for session in sessions {
        let inside = swarm
            .mailbox
            .of(session)
            .filter(|it| it.state != State::Held)
            .count();
        prop_assert_eq!(inside, swarm.mailbox.of(session).count().min(CAPACITY));
    }
    Ok(())
}

fn no_slot_leaks(swarm: &Swarm) -> Checked {
    let running = swarm.jobs.iter().filter(|job| job.turn().is_some());
    let running: Vec<_> = running.map(|job| (job.requester(), job.lane())).collect();
    for job in swarm.jobs.iter().filter(|job| job.finish().is_none()) {
        let lane = job.lane();
        let in_lane = running.iter().filter(|(_, other)| *other == lane).count() as u32;
        let under = running
            .iter()
            .filter(|(above, _)| *above == job.requester())
            .count() as u32;
        prop_assert!(
            in_lane <= LIMITS.concurrent && under <= LIMITS.running,
            "too many run at once"
        );
        let full = in_lane == LIMITS.concurrent || under == LIMITS.running;
        prop_assert!(
            full || job.phase != Phase::Queued,
            "a run is queued beside a free slot"
        );
    }
    Ok(())
}

fn surfaces_agree(swarm: &Swarm) -> Checked {
    let runs = swarm
        .jobs
        .iter()
        .map(|job| Arc::new(job.project()))
        .collect();
    let snapshot = Snapshot {
        runs,
        ..Snapshot::default()
    };
    let report = crate::model::judge(Arc::new(snapshot), &EngineRuntime, swarm.now);
    for (index, job) in swarm.jobs.iter().enumerate() {
        let surfaces = EngineRuntime.surfaces(&report, index);
        prop_assert!(!surfaces.disagree(), "{surfaces:?}");
        prop_assert!(
            !report.run(index).lacks_record(),
            "a collector has ended without a record"
        );
        if let (Some(completion), Some(wait)) = (job.completion(), surfaces.wait) {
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

fn caught(fault: Fault) -> String {
    let config = ProptestConfig {
        max_shrink_iters: 0,
        ..histories::config(96)
    };
    match TestRunner::new(config).run(&histories::histories(), |history| play(&history, fault)) {
        Err(TestError::Fail(why, _)) => why.to_string(),
        other => panic!("the fault went unnoticed: {other:?}"),
    }
}

#[test]
fn the_properties_catch_a_yielded_collector_that_is_exempt_from_admission() {
    let why = caught(|before, after| {
        for (was, job) in before.jobs.iter().zip(&mut after.jobs) {
            let yielded = was.turn().is_some_and(|turn| turn.yielded.is_some());
            if yielded && job.is_collector() && job.turns > was.turns {
                job.phase = Phase::Paused { since: 0 };
                // OpenClaw never resumes one.
                job.limits.concurrent = 0;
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
    let why = caught(|before, after| {
        let streaming = |session: &str| {
            after
                .jobs
                .iter()
                .any(|job| *job.session() == *session && job.is_streaming())
        };
        let mut events = after.mailbox.events.clone();
        events.retain(|it| {
            it.number <= before.mailbox.last_number || it.from.is_none() || streaming(&it.session)
        });
        after.mailbox.events = events;
    });
    assert!(why.contains("not announced"), "{why}");
}
