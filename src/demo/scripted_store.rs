//! A store in memory that plays a script.
//!
//! The demo opens it only to be watched, because a remedy on these runtimes starts their programs.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use parking_lot::Mutex;

use super::scripted_events::{self, Timing};
use super::scripts::{APPROVAL_TIME, RowScript, RuntimeScript};
use crate::model::detail::Detail;
use crate::model::{
    Completion, Context, Delivery, DeliveryStatus, Ending, Execution, Gateway, Id, Liveness,
    Outcome, Role, Run, Snapshot, Workspace,
};
use crate::source::{Address, Store};
use crate::support::clock::{self, Millis};
use crate::transcript::activity::{LifeSigns, PendingApproval};
use crate::transcript::{AgentEvent, EventStream, Events, Visit, Wanted};

pub struct ScriptedStore {
    address: Address,
    script: &'static RuntimeScript,
    started_at: Millis,
    ids: Vec<Id>,
    last_snapshot: Mutex<Arc<Snapshot>>,
}

impl ScriptedStore {
    pub fn new(root: &Path, script: &'static RuntimeScript) -> Self {
        let ids = script.rows.iter().map(|_| uuid::Uuid::new_v4().to_string());
        Self {
            address: Address::local(script.runtime, &root.join(script.runtime)),
            script,
            started_at: clock::now(),
            ids: ids.map(Id::from).collect(),
            last_snapshot: Mutex::default(),
        }
    }

    fn script_of(&self, run: &Run) -> Result<&'static RowScript> {
        let position = self.ids.iter().position(|id| *id == run.id);
        Ok(&self.script.rows[position.context("the demo has no such run")?])
    }

    fn timing(&self, row: &RowScript) -> Timing {
        let start = self.started_at + row.start;
        Timing {
            demo_start: self.started_at,
            start,
            end: start + row.duration,
            now: clock::now(),
        }
    }

    fn run(&self, row: &RowScript, id: &Id, session: Option<&Run>) -> Run {
        let timing = self.timing(row);
        let has_ended = timing.now >= timing.end;
        let ended_at = timing.end;
        let started_at = timing.start;
        let mut run = Run {
            id: id.clone(),
            run_id: id.clone(),
            session: id.clone(),
            generation: 1,
            label: Some(row.label.into()),
            created_at: started_at,
            execution: Execution::Running { started_at },
            process: Liveness::Alive { pid: None },
            ..Run::default()
        };
        if has_ended {
            run.process = Liveness::Gone;
            run.execution = Execution::Idle { since: ended_at };
        }
        if let Some((project, branch)) = row.project_and_branch {
            run.role = Role::Session {
                is_interactive: true,
            };
            run.workspace = Some(Arc::new(Workspace {
                project: Some(project.into()),
                branch: Some(branch.into()),
                resume_command: Some(format!("{} {id}", self.script.resume_command).into()),
            }));
        } else if let Some(session) = session {
            run.role = Role::Announce;
            run.requester = session.id.clone();
            run.workspace = session.workspace.clone();
            run.delivery.status = DeliveryStatus::Pending;
            if has_ended {
                run.execution = Execution::Ended(Ending {
                    started_at: Some(started_at),
                    ended_at,
                    outcome: Outcome::Ok,
                });
                hand_over(&mut run, row);
            }
        }
        run
    }
}

fn hand_over(run: &mut Run, row: &RowScript) {
    run.completion = Completion {
        captured_at: run.ended_at(),
        result_bytes: row.messages.last().map_or(0, |result| result.len() as u32),
        ..Completion::default()
    };
    run.closed_at = run.ended_at();
    run.delivery = Delivery {
        status: DeliveryStatus::Delivered,
        delivered_at: run.ended_at(),
        ..Delivery::default()
    };
}

impl Store for ScriptedStore {
    fn address(&self) -> &Address {
        &self.address
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        let mut runs = Vec::<Arc<Run>>::new();
        for (row, id) in self.script.rows.iter().zip(&self.ids) {
            let session = runs.iter().rfind(|run| run.is_session());
            runs.push(Arc::new(self.run(row, id, session.map(Arc::as_ref))));
        }
        let mut last = self.last_snapshot.lock();
        if last.runs != runs {
            let context = Context {
                runtime: self.script.runtime.into(),
                gateway: Gateway::NotNeeded,
                ..Context::default()
            };
            *last = Arc::new(Snapshot { runs, context });
        }
        Ok(Arc::clone(&last))
    }

    fn folders_to_watch(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    fn events(&self, run: &Run) -> Result<Option<Events<'_>>> {
        let row = self.script_of(run)?;
        let events = scripted_events::until_now(self.script, row, self.timing(row));
        Ok(Some(Box::new(PlayedEvents(events))))
    }

    fn events_version(&self, run: &Run) -> Option<u64> {
        let timing = self.timing(self.script_of(run).ok()?);
        Some((timing.now.min(timing.end + 500) / 250) as u64)
    }

    fn life_signs(&self, run: &Run) -> LifeSigns {
        let is_asking = self
            .script_of(run)
            .is_ok_and(|row| row.asks_to_run.is_some())
            && APPROVAL_TIME.contains(&(clock::now() - self.started_at));
        LifeSigns {
            approvals: Vec::from_iter(is_asking.then(PendingApproval::default)),
            ..LifeSigns::default()
        }
    }

    fn detail(&self, run: &Run) -> Result<Detail> {
        let row = self.script_of(run)?;
        let result = row
            .messages
            .last()
            .filter(|_| run.completion.result_bytes > 0);
        Ok(Detail {
            task: scripted_events::task(row),
            result: result.map(ToString::to_string),
            model: Some(self.script.model.into()),
            raw: "This run is played from a script, and has no record.".into(),
            ..Detail::default()
        })
    }
}

/// An event's position is its index.
struct PlayedEvents(Vec<AgentEvent>);

impl EventStream for PlayedEvents {
    fn end(&self) -> u64 {
        self.0.len() as u64
    }

    fn fingerprint(&self, _position: u64) -> Result<u64> {
        Ok(0)
    }

    fn tail_start(&self, _records: usize) -> Result<u64> {
        Ok(0)
    }

    fn read(&self, from: u64, _wanted: Wanted, visit: Visit) -> Result<u64> {
        for (position, event) in (0..).zip(&self.0).skip(from as usize) {
            if visit(position, event.clone()) == ControlFlow::Break(()) {
                return Ok(position);
            }
        }
        Ok(self.end())
    }
}
