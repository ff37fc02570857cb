//! Random histories of a swarm, for property tests.

use proptest::prelude::*;
use serde_json::json;

use super::{Exit, Swarm, TurnEnd};
use crate::engine::state::inbox::State;
use crate::engine::state::run::{Job, Limits, Mode, Said};
use crate::model::{Id, Outcome};

pub const ROOT: &str = "session:outside";
pub const LIMITS: Limits = Limits {
    depth: 4,
    children: 40,
    concurrent: 2,
    running: 3,
};

/// A number picks among the runs that the step can apply to.
#[derive(Clone, Debug)]
pub enum Step {
    Spawn {
        by: Option<usize>,
        count: usize,
        mode: Mode,
        streams: bool,
        timeout: Option<i64>,
    },
    Yield(usize),
    Submit(usize),
    End(usize, Exit),
    Kill(usize),
    Admit(usize),
    Send(usize),
    Pass(i64),
    ReadOutside,
}

pub fn histories() -> impl Strategy<Value = Vec<Step>> {
    let collect = |group: &str, schema| Mode::Collect {
        group: Some(group.into()),
        schema,
    };
    let mode = prop::sample::select(vec![
        Mode::Announce,
        Mode::Announce,
        Mode::Quiet,
        collect("a", None),
        collect("b", Some(json!({"type": "integer"}))),
    ]);
    let bad_exit = prop::sample::select(vec![
        Exit::Failed("failed".into()),
        Exit::Crashed("crashed".into()),
        Exit::Lost,
        Exit::NeverBegan,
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
        6 => spawn.prop_map(|(by, count, mode, streams, timeout)| Step::Spawn { by, count, mode, streams, timeout }),
        4 => pick().prop_map(Step::Yield),
        1 => pick().prop_map(Step::Submit),
        8 => pick().prop_map(|run| Step::End(run, Exit::Well)),
        3 => (pick(), bad_exit).prop_map(|(run, exit)| Step::End(run, exit)),
        1 => pick().prop_map(Step::Kill),
        1 => pick().prop_map(Step::Admit),
        1 => pick().prop_map(Step::Send),
        1 => (1..60_i64).prop_map(Step::Pass),
        1 => Just(Step::ReadOutside),
    ];
    prop::collection::vec(step, 1..50)
}

/// A step with its run chosen, so that it can be applied to any part of the swarm.
pub struct Move<'a> {
    step: &'a Step,
    pub run: Option<Job>,
    newest: i64,
    siblings: u32,
}

impl Step {
    pub fn on<'a>(&'a self, whole: &Swarm) -> Move<'a> {
        let among = |pick: &usize, running: bool| {
            let fits = whole
                .jobs
                .iter()
                .filter(|job| !running || job.turn().is_some());
            let fits: Vec<_> = fits.collect();
            fits.get(pick % fits.len().max(1)).copied().cloned()
        };
        let run = match self {
            Self::Spawn { by: Some(pick), .. } | Self::Yield(pick) | Self::End(pick, _) => {
                among(pick, true)
            }
            Self::Kill(pick) | Self::Admit(pick) | Self::Send(pick) | Self::Submit(pick) => {
                among(pick, false)
            }
            _ => None,
        };
        let session = run.as_ref().map_or(ROOT.into(), Job::session);
        let siblings = whole
            .jobs
            .iter()
            .filter(|job| *job.requester() == *session && job.finish().is_none());
        Move {
            step: self,
            run,
            newest: whole.jobs.len() as i64,
            siblings: siblings.count() as u32,
        }
    }
}

impl Move<'_> {
    pub fn needs_whole_queue(&self) -> bool {
        matches!(self.step, Step::Kill(_) | Step::Pass(_))
    }

    /// Makes the calls of one transition. The caller then advances the swarm.
    pub fn apply(&self, swarm: &mut Swarm) {
        let root: Id = ROOT.into();
        let token = self.run.as_ref().and_then(Job::token);
        let said = |_: &str| Said::from("so far");
        match (self.step, &self.run) {
            (
                Step::Spawn {
                    count,
                    mode,
                    streams,
                    timeout,
                    ..
                },
                parent,
            ) => {
                for nth in 0..*count {
                    let number = self.newest + 1 + nth as i64;
                    let job = Job {
                        id: format!("run-{number}").into(),
                        number,
                        lineage: match parent {
                            Some(parent) => {
                                [parent.lineage.clone(), vec![parent.session()]].concat()
                            }
                            None => vec![root.clone()],
                        },
                        mode: mode.clone(),
                        streams: *streams,
                        timeout: *timeout,
                        limits: LIMITS,
                        ..Job::default()
                    };
                    _ = swarm.spawn(job, token.as_deref(), self.siblings + nth as u32);
                }
            }
            (Step::Yield(_), Some(_)) => swarm.yield_turn(&token.unwrap(), "yielded").unwrap(),
            (Step::Submit(_), Some(job)) => _ = swarm.submit(&job.id, json!(7)),
            (Step::End(_, exit), Some(job)) => {
                let end = TurnEnd {
                    exit: exit.clone(),
                    said: "answer".into(),
                    read: self.steered_into(job, swarm),
                    ..TurnEnd::default()
                };
                swarm.end_turn(&token.unwrap(), end);
            }
            (Step::Kill(_), Some(job)) => _ = swarm.stop(&job.id, Outcome::Killed, &said),
            (Step::Admit(_), Some(job)) => _ = swarm.force_admit(&job.id, "8"),
            (Step::Send(_), Some(job)) => _ = swarm.send(&root, &job.session(), "hello"),
            (Step::Pass(millis), _) => {
                swarm.now += millis;
                swarm.expire(&said);
            }
            (Step::ReadOutside, _) => {
                let read = inside(swarm, ROOT, State::Queued);
                swarm.mailbox.acknowledge(ROOT, &read);
            }
            (_, None) => {}
        }
    }

    fn steered_into(&self, job: &Job, swarm: &Swarm) -> Vec<i64> {
        match job.is_streaming() {
            true => inside(swarm, &job.session(), State::Queued),
            false => Vec::new(),
        }
    }

    /// The events that this move has a turn, or the outside parent, read to the end.
    pub fn reads(&self, swarm: &Swarm) -> Vec<i64> {
        match (self.step, &self.run) {
            (Step::ReadOutside, _) => inside(swarm, ROOT, State::Queued),
            (Step::End(_, exit), Some(job)) => {
                let answered = job.structured.is_some() || job.turn().unwrap().yielded.is_some();
                if *exit != Exit::Well && !(*exit == Exit::Lost && answered) {
                    return Vec::new();
                }
                [
                    inside(swarm, &job.session(), State::Reading),
                    self.steered_into(job, swarm),
                ]
                .concat()
            }
            _ => Vec::new(),
        }
    }

    /// Whether it may reopen or correct a finished run, as only an explicit request does.
    pub fn may_revise(&self, job: &Job) -> bool {
        matches!(self.step, Step::Admit(_) | Step::Send(_) | Step::Submit(_))
            && self.run.as_ref().is_some_and(|run| run.id == job.id)
    }
}

fn inside(swarm: &Swarm, session: &str, state: State) -> Vec<i64> {
    let events = swarm
        .mailbox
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
