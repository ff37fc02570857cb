//! Builders for tests. Times are given as ages before [`NOW`].

use std::sync::Arc;

use crate::model::native::openclaw::{Readiness, Task, Wake};
use crate::model::*;
use crate::runtimes;
use crate::runtimes::openclaw::release::{self, Release};
use crate::support::clock::{MINUTE, Millis, SECOND};

pub const NOW: Millis = 1_798_200_000_000;
pub const MAIN: &str = "agent:main:main";

/// The same cases on every run; `PROPTEST_CASES` says how many.
pub fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

/// A running announce child of [`MAIN`] whose id and label are `name`.
pub fn announce(name: &str) -> Run {
    Run {
        id: name.into(),
        run_id: name.into(),
        generation: 1,
        label: Some(name.into()),
        session: session_of(name),
        requester: MAIN.into(),
        role: Role::Announce,
        delivery: Delivery {
            status: DeliveryStatus::Pending,
            ..Delivery::default()
        },
        ..Run::default()
    }
    .running(SECOND)
}

/// A running collector in the group `g`.
pub fn collector(name: &str) -> Run {
    let collector = Collector {
        wait_id: name.into(),
        group: Some("g".into()),
        has_schema: false,
        job: None,
    };
    Run {
        role: Role::Collector(Box::new(collector)),
        delivery: Delivery::default(),
        ..announce(name)
    }
}

pub fn session_of(name: &str) -> Id {
    format!("agent:main:subagent:{name}").into()
}

/// A gateway that has been up since long before any run.
pub fn up() -> Context {
    Context {
        gateway: Gateway::Up {
            pid: Some(1),
            since: Some(0),
        },
        ..down()
    }
}

/// A store of OpenClaw 2026.9.2 with no gateway.
pub fn down() -> Context {
    release::V2026_8_2.context()
}

impl Context {
    pub fn booted_at(mut self, at: Millis) -> Self {
        self.native.openclaw.booted_at = Some(at);
        self
    }

    pub fn readiness(mut self, readiness: Readiness) -> Self {
        self.native.openclaw.readiness = readiness;
        self
    }
}

/// As [`up`], on another release.
pub fn up_on(release: &Release) -> Context {
    Context {
        features: release.context().features,
        ..up()
    }
}

pub fn with_session(key: &str, running: bool, age: Millis) -> Context {
    let session = Session {
        running,
        active_at: Some(NOW - age),
        ..Session::default()
    };
    Context {
        sessions: [(key.into(), session)].into(),
        ..up()
    }
}

/// `child`, ended and overdue, and a gateway on which its parent is in a turn.
pub fn behind_a_busy_parent(child: Run, release: &Release) -> (Run, Context) {
    let overdue = Attempts {
        count: 3,
        next_at: Some(NOW - 3 * MINUTE),
        ..Attempts::default()
    };
    let context = Context {
        features: release.context().features,
        ..with_session(&child.requester, true, 0)
    };
    let child = child.ended(20 * MINUTE);
    (child.delivery(DeliveryStatus::Pending, overdue), context)
}

pub fn report(context: Context, runs: impl IntoIterator<Item = Run>) -> Report {
    let runs = runs.into_iter().map(Arc::new).collect();
    runtimes::judge(Arc::new(Snapshot { runs, context }), NOW)
}

impl Run {
    pub fn under(self, parent: &str) -> Self {
        Self {
            requester: session_of(parent),
            ..self
        }
    }

    pub fn queued(self, age: Millis) -> Self {
        Self {
            created_at: NOW - age,
            execution: Execution::Queued,
            ..self
        }
    }

    pub fn running(self, age: Millis) -> Self {
        Self {
            created_at: NOW - age,
            execution: Execution::Running {
                started_at: NOW - age,
            },
            ..self
        }
    }

    fn stopped(self, age: Millis, state: fn(Ending) -> Execution, outcome: Outcome) -> Self {
        let ended_at = NOW - age;
        let ending = Ending {
            started_at: Some(ended_at - SECOND),
            ended_at,
            outcome,
        };
        Self {
            created_at: ended_at - SECOND,
            execution: state(ending),
            ..self
        }
    }

    pub fn yielded(self, age: Millis) -> Self {
        self.stopped(age, Execution::Yielded, Outcome::Unknown)
    }

    /// Ended well, with a result that has not been admitted or delivered yet.
    pub fn ended(self, age: Millis) -> Self {
        let completion = Completion {
            captured_at: Some(NOW - age),
            result_bytes: 5,
            ..Completion::default()
        };
        Self {
            completion,
            ..self.stopped(age, Execution::Ended, Outcome::Ok)
        }
    }

    pub fn killed(self, age: Millis) -> Self {
        self.stopped(age, Execution::Ended, Outcome::Killed)
            .cleaned()
    }

    pub fn cleaned(self) -> Self {
        Self {
            closed_at: self.ended_at(),
            ..self
        }
    }

    /// Ended well, admitted or delivered, and cleaned.
    pub fn settled(self, age: Millis) -> Self {
        let run = self.ended(age).cleaned();
        match run.role {
            Role::Collector(_) => run.recorded("done", None),
            _ => run.delivery(DeliveryStatus::Delivered, Attempts::default()),
        }
    }

    pub fn recorded(mut self, status: &str, schema_error: Option<&str>) -> Self {
        let schema_error = schema_error.map(Into::into);
        self.completion.record = Some(Box::new(Record {
            status: status.into(),
            schema_error,
        }));
        self
    }

    pub fn delivery(mut self, status: DeliveryStatus, attempts: Attempts) -> Self {
        self.delivery.status = status;
        self.delivery.attempts = Some(Box::new(attempts));
        self
    }

    pub fn handed_off(mut self) -> Self {
        self.delivery.disposition = Disposition::IntentionalNonDelivery;
        self.cleaned()
    }

    pub fn waking(mut self, wake: Wake) -> Self {
        self.native.openclaw.wake = Some(Box::new(wake));
        self
    }

    pub fn with_task(mut self, status: &str) -> Self {
        let task = Task {
            id: format!("task-{}", self.id).into(),
            status: status.into(),
            primary: true,
            delivery_failed: false,
            impossible_times: false,
            last_event_at: self.created_at,
        };
        let tasks = &mut self.native.openclaw.tasks;
        *tasks = [&tasks[..], &[task]].concat().into();
        self
    }
}
