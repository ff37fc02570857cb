//! Answers the client's questions. Every change is refused if this end is read-only.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use anyhow::{Context, Result};
use parking_lot::{Mutex, RwLock};
use serde_json::{Value, to_value};

use super::stores::ServedStores;
use crate::history::History;
use crate::model::Run;
use crate::monitor::{self, Acks};
use crate::remote::frames;
use crate::remote::protocol::{ClientFrame, HostError, HostFrame, Question};
use crate::repair::Repairer;
use crate::source::entry::Progress;
use crate::source::ledger::CountedCalls;
use crate::source::{Refused, Source};
use crate::support::clock::Clock;
use crate::support::signals::Interrupt;

pub struct Answerer {
    pub stores: ServedStores,
    pub repairer: Repairer,
    pub history: History,
    pub acks: Mutex<Acks>,
    /// A report asks about each store, and two stores can have the same call.
    pub counted_calls: Mutex<CountedCalls>,
    /// The frames to send, which never hold up a remedy. `None` says that no more will come.
    pub outbox: Sender<Option<HostFrame>>,
    /// Each answer in progress holds a read lock, so the write lock waits for all of them.
    pub in_progress: RwLock<()>,
}

impl Answerer {
    /// Answers each question on its own thread. Returns once the input has ended and every answer
    /// is complete. So a remedy that has begun outlives the link.
    pub fn listen(&self) {
        std::thread::scope(|scope| {
            let mut input = io::stdin().lock();
            while let Ok(Some(frame)) = frames::read(&mut input) {
                let Ok(frame) = serde_json::from_slice::<ClientFrame>(&frame) else {
                    let why =
                        "the host cannot understand this unstrand; install the same build on both";
                    return self.send(HostFrame::Refused(why.into()));
                };
                scope.spawn(move || self.reply_to(frame));
            }
        });
    }

    fn reply_to(&self, frame: ClientFrame) {
        let _in_progress = self.in_progress.read();
        let number = frame.number;
        let mut progress = |step| self.send(HostFrame::Progress(number, step));
        let answer = self.answer(frame, &mut progress);
        let answer = answer.map_err(|error| HostError {
            why: format!("{error:#}"),
            refused: error.is::<Refused>(),
        });
        self.send(HostFrame::Answer(number, answer));
    }

    /// Sending fails only once the link is gone.
    fn send(&self, frame: HostFrame) {
        let _ = self.outbox.send(Some(frame));
    }

    fn answer(&self, frame: ClientFrame, progress: &mut dyn FnMut(Progress)) -> Result<Value> {
        let store = self.stores.get(&frame.store)?;
        let opened = &store.opened;
        let repairer = &self.repairer;
        let source = &*opened.source;
        let answer = match frame.question {
            Question::Detail { run_id } => to_value(source.detail(&*find_run(source, &run_id)?)?),
            Question::Log { run_id, from } => {
                to_value(source.log(&*find_run(source, &run_id)?, &from)?)
            }
            Question::Spending { period, report_id } => {
                let mut counted = self.counted_calls.lock();
                if counted.report_id != report_id {
                    *counted = CountedCalls::of_report(report_id);
                }
                to_value(source.spending(period, &mut counted)?)
            }
            Question::DeletedRuns { name } => to_value(source.deleted_runs(&name)?),
            Question::RequestUsage(scope) => {
                store.request_usage(scope);
                Ok(Value::Null)
            }
            Question::MemoryInbox { session } => to_value(opened.memory_inbox(&session)?),
            Question::Plan(request) => to_value(repairer.plan(opened, &request)?),
            Question::CarryOut {
                entry_id,
                plan,
                effect_timeout,
                by,
            } => {
                let repairer = repairer.clone().with_effect_timeout(effect_timeout);
                to_value(repairer.carry_out_as(&entry_id, opened, &plan, &by, progress)?)
            }
            Question::Interrupt => {
                Interrupt::of_process().set();
                Ok(Value::Null)
            }
            Question::Close(note) => to_value(repairer.close(opened, note)?),
            Question::Journal => to_value(repairer.journal(opened)?),
            Question::Staged => to_value(repairer.staged(opened)?),
            Question::Undo { entry_id, by } => to_value(repairer.undo(opened, &entry_id, &by)?),
            Question::Apply { by } => to_value(repairer.apply(opened, &by)?),
            Question::History { from, until } => {
                let address = std::slice::from_ref(source.address());
                to_value(self.history.overview(address, from, until)?)
            }
            Question::Acknowledge { ids, change, by } => {
                repairer.ensure_writable()?;
                let report = monitor::read(source, Clock::System)?;
                let rows: Vec<_> = ids.iter().filter_map(|id| report.index_of(id)).collect();
                let mut acks = self.acks.lock();
                to_value(acks.apply(source.address(), &report, &rows, change, &by)?)
            }
        };
        Ok(answer?)
    }
}

fn find_run(source: &dyn Source, run_id: &str) -> Result<Arc<Run>> {
    let snapshot = source.snapshot()?;
    let run = snapshot.runs.iter().find(|run| *run.run_id == *run_id);
    run.cloned().context("the run is gone")
}
