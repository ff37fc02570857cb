//! Random histories of a swarm, for property tests.

use proptest::prelude::*;
use serde_json::json;

use super::{Swarm, TurnEnd, TurnExit};
use crate::model::{Id, Outcome};
use crate::runtimes::engine::state::inbox::InboxEventState;
use crate::runtimes::engine::state::run::{EngineRun, ResultMode, RunLimits};

pub const ROOT: &str = "session:outside";
pub const LIMITS: RunLimits = RunLimits {
    depth: 4,
    children: 40,
    concurrent: 2,
    running: 3,
};

/// A `usize` in a step chooses one of the runs that the step can apply to.
#[derive(Clone, Debug)]
pub enum HistoryStep {
    Spawn {
        by: Option<usize>,
        count: usize,
        mode: ResultMode,
        is_claude: bool,
        timeout: Option<i64>,
    },
    Yield(usize),
    Submit(usize),
    End(usize, TurnExit),
    Kill(usize),
    Admit(usize),
    Retry(usize),
    Send(usize),
    TimePasses(i64),
    ReadOutside,
}

pub fn histories() -> impl Strategy<Value = Vec<HistoryStep>> {
    let collect = |group: &str, schema| ResultMode::Collect {
        group: Some(group.into()),
        schema,
    };
    let mode = prop::sample::select(vec![
        ResultMode::Announce,
        ResultMode::Announce,
        ResultMode::Quiet,
        collect("a", None),
        collect("b", Some(json!({"type": "integer"}))),
    ]);
    let bad_exit = prop::sample::select(vec![
        TurnExit::Failed("failed".into()),
        TurnExit::Crashed("crashed".into()),
        TurnExit::SupervisorLost,
        TurnExit::NeverStarted,
    ]);
    let pick = || 0..1000_usize;
    let spawn = (
        prop::option::weighted(0.7, pick()),
        prop_oneof![12 => 1..4_usize, 1 => 21..25_usize],
        mode,
        any::<bool>(),
        prop::option::weighted(0.2, 1..100_i64),
    );
    let step = prop_oneof![
        6 => spawn.prop_map(|(by, count, mode, is_claude, timeout)| HistoryStep::Spawn { by, count, mode, is_claude, timeout }),
        4 => pick().prop_map(HistoryStep::Yield),
        1 => pick().prop_map(HistoryStep::Submit),
        8 => pick().prop_map(|run| HistoryStep::End(run, TurnExit::Success)),
        3 => (pick(), bad_exit).prop_map(|(run, exit)| HistoryStep::End(run, exit)),
        1 => pick().prop_map(HistoryStep::Kill),
        1 => pick().prop_map(HistoryStep::Admit),
        2 => pick().prop_map(HistoryStep::Retry),
        1 => pick().prop_map(HistoryStep::Send),
        1 => (1..60_i64).prop_map(HistoryStep::TimePasses),
        1 => Just(HistoryStep::ReadOutside),
    ];
    prop::collection::vec(step, 1..50)
}

/// A step with its run chosen, so that it can be applied to any part of the swarm.
pub struct ChosenStep<'a> {
    step: &'a HistoryStep,
    pub run: Option<EngineRun>,
    newest: i64,
    siblings: u32,
}

impl HistoryStep {
    pub fn choose_run<'a>(&'a self, whole: &Swarm) -> ChosenStep<'a> {
        let among = |pick: &usize, must_be_running: bool| {
            let candidates = whole
                .runs
                .iter()
                .filter(|run| !must_be_running || run.turn().is_some());
            let candidates: Vec<_> = candidates.collect();
            candidates
                .get(pick % candidates.len().max(1))
                .copied()
                .cloned()
        };
        let run = match self {
            Self::Spawn { by: Some(pick), .. } | Self::Yield(pick) | Self::End(pick, _) => {
                among(pick, true)
            }
            Self::Kill(pick)
            | Self::Retry(pick)
            | Self::Admit(pick)
            | Self::Send(pick)
            | Self::Submit(pick) => among(pick, false),
            _ => None,
        };
        let session = run.as_ref().map_or(ROOT.into(), EngineRun::session);
        let siblings = whole
            .runs
            .iter()
            .filter(|run| *run.parent() == *session && run.end().is_none());
        ChosenStep {
            step: self,
            run,
            newest: whole.runs.len() as i64,
            siblings: siblings.count() as u32,
        }
    }
}

impl ChosenStep<'_> {
    pub fn needs_whole_queues(&self) -> bool {
        matches!(self.step, HistoryStep::Kill(_) | HistoryStep::TimePasses(_))
    }

    /// Makes the calls of one transition. The caller then advances the swarm.
    pub fn apply(&self, swarm: &mut Swarm) {
        let root: Id = ROOT.into();
        let token = self.run.as_ref().and_then(EngineRun::token);
        let read_turn = |_: &str| TurnEnd {
            result: "so far".into(),
            ..TurnEnd::default()
        };
        match (self.step, &self.run) {
            (
                HistoryStep::Spawn {
                    count,
                    mode,
                    is_claude,
                    timeout,
                    ..
                },
                parent,
            ) => {
                for nth in 0..*count {
                    let number = self.newest + 1 + nth as i64;
                    let run = EngineRun {
                        id: format!("run-{number}").into(),
                        number,
                        ancestors: match parent {
                            Some(parent) => {
                                [parent.ancestors.clone(), vec![parent.session()]].concat()
                            }
                            None => vec![root.clone()],
                        },
                        mode: mode.clone(),
                        is_claude: *is_claude,
                        timeout: *timeout,
                        limits: LIMITS,
                        ..EngineRun::default()
                    };
                    _ = swarm.spawn(run, token.as_deref(), self.siblings + nth as u32);
                }
            }
            (HistoryStep::Yield(_), Some(_)) => {
                swarm.yield_turn(&token.unwrap(), "yielded").unwrap()
            }
            (HistoryStep::Submit(_), Some(run)) => _ = swarm.submit(&run.id, json!(7), None),
            (HistoryStep::End(_, exit), Some(run)) => {
                let end = TurnEnd {
                    exit: exit.clone(),
                    result: "answer".into(),
                    read: self.steered_into(run, swarm),
                    ..TurnEnd::default()
                };
                swarm.end_turn(&token.unwrap(), end);
            }
            (HistoryStep::Kill(_), Some(run)) => {
                _ = swarm.stop(&run.id, Outcome::Killed, &read_turn)
            }
            (HistoryStep::Retry(_), Some(run)) => _ = swarm.retry(&run.id),
            (HistoryStep::Admit(_), Some(run)) => _ = swarm.force_admit(&run.id, "8", &read_turn),
            (HistoryStep::Send(_), Some(run)) => _ = swarm.send(&root, &run.session(), "hello"),
            (HistoryStep::TimePasses(millis), _) => {
                swarm.now += millis;
                swarm.uptime += millis;
                swarm.stop_overdue_runs(&read_turn);
            }
            (HistoryStep::ReadOutside, _) => {
                let read = events_in_state(swarm, ROOT, InboxEventState::Queued);
                swarm.inboxes.acknowledge(ROOT, &read);
            }
            (_, None) => {}
        }
    }

    fn steered_into(&self, run: &EngineRun, swarm: &Swarm) -> Vec<i64> {
        if run.accepts_steering() {
            events_in_state(swarm, &run.session(), InboxEventState::Queued)
        } else {
            Vec::new()
        }
    }

    /// The numbers of the events that a turn or the outside parent finishes reading in this step.
    pub fn reads(&self, swarm: &Swarm) -> Vec<i64> {
        match (self.step, &self.run) {
            (HistoryStep::ReadOutside, _) => events_in_state(swarm, ROOT, InboxEventState::Queued),
            (HistoryStep::End(_, exit), Some(run)) => {
                let answered = run.structured.is_some() || run.turn().unwrap().yielded.is_some();
                if *exit != TurnExit::Success && !(*exit == TurnExit::SupervisorLost && answered) {
                    return Vec::new();
                }
                [
                    events_in_state(swarm, &run.session(), InboxEventState::Reading),
                    self.steered_into(run, swarm),
                ]
                .concat()
            }
            _ => Vec::new(),
        }
    }

    /// Whether this step may reopen or correct a finished run. Only an explicit request may.
    pub fn may_revise(&self, run: &EngineRun) -> bool {
        matches!(
            self.step,
            HistoryStep::Admit(_)
                | HistoryStep::Retry(_)
                | HistoryStep::Send(_)
                | HistoryStep::Submit(_)
        ) && self.run.as_ref().is_some_and(|chosen| chosen.id == run.id)
    }
}

fn events_in_state(swarm: &Swarm, session: &str, state: InboxEventState) -> Vec<i64> {
    let events = swarm
        .inboxes
        .of(session)
        .filter(|event| event.state == state);
    events.map(|event| event.number).collect()
}

/// Histories are slow, so there are few unless `PROPTEST_CASES` asks for more.
pub fn config(cases: u32) -> ProptestConfig {
    let seeded = crate::testing::seeded();
    ProptestConfig {
        cases: std::env::var_os("PROPTEST_CASES").map_or(cases, |_| seeded.cases),
        ..seeded
    }
}
