//! Answers the client's questions. Every change is refused if this end is read-only.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use anyhow::{Context, Result};
use parking_lot::RwLock;
use serde_json::{Value, to_value};

use super::stream::StreamEvent;
use crate::formats::{DetailV1, EntryV1, Format, LogPageV1, PlanV1};
use crate::model::Run;
use crate::model::plan::Action;
use crate::remote::frames;
use crate::remote::protocol::{ClientFrame, HostError, HostFrame, PeerFeatures, Question};
use crate::repair::Repairer;
use crate::source::entry::{Entry, Progress};
use crate::source::{Opened, Refused};
use crate::support::signals::Interrupt;

pub struct Answerer {
    pub opened: Opened,
    pub repairer: Repairer,
    pub client_features: PeerFeatures,
    pub events: Sender<StreamEvent>,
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
                let Ok(frame) = serde_json::from_slice::<ClientFrame<Value>>(&frame) else {
                    let why = "the host cannot understand this unstrand; install the same version on both";
                    return self.send(HostFrame::Refused(why.into()));
                };
                scope.spawn(move || self.reply_to(frame));
            }
        });
    }

    fn reply_to(&self, ClientFrame { number, question }: ClientFrame<Value>) {
        let _in_progress = self.in_progress.read();
        let mut progress = |step| self.send(HostFrame::Progress(number, Format::encode(&step)));
        let answer = match serde_json::from_value(question) {
            Ok(question) => self.answer(question, &mut progress),
            Err(error) => {
                let why =
                    format!("the host does not know this question ({error}); upgrade its unstrand");
                Err(Refused(why).into())
            }
        };
        let answer = answer.map_err(|error| HostError {
            why: format!("{error:#}"),
            refused: error.is::<Refused>(),
        });
        self.send(HostFrame::Answer(number, answer));
    }

    /// It fails only once the link is gone.
    fn send(&self, frame: HostFrame) {
        let _ = self.events.send(StreamEvent::Send(Box::new(frame)));
    }

    fn answer(&self, question: Question, progress: &mut dyn FnMut(Progress)) -> Result<Value> {
        let Self {
            opened, repairer, ..
        } = self;
        let source = &opened.source;
        let answer = match question {
            Question::Detail { run_id } => {
                to_value(DetailV1::encode(&source.detail(&*self.run(&run_id)?)?))
            }
            Question::Log { run_id, from } => {
                let feed = source.activity_feed().context("this source keeps no log")?;
                to_value(LogPageV1::encode(
                    &feed.log(&*self.run(&run_id)?, &from.decode())?,
                ))
            }
            Question::RequestUsage(scope) => {
                self.events
                    .send(StreamEvent::UsageRequested(scope.decode()))
                    .ok();
                Ok(Value::Null)
            }
            Question::MemoryInbox { session } => to_value(opened.memory_inbox(&session)?),
            Question::Plan(request) => {
                to_value(PlanV1::encode(&repairer.plan(opened, &request.decode())?))
            }
            Question::CarryOut { entry_id, plan, by } => {
                let plan = plan.decode();
                let entry =
                    repairer.carry_out_as(&entry_id, opened, &plan, &by.decode(), progress)?;
                to_value(self.for_client(entry))
            }
            Question::Interrupt => {
                Interrupt::of_process().set();
                Ok(Value::Null)
            }
            Question::Close(note) => to_value(repairer.close(opened, note.decode())?),
            Question::Journal => to_value(self.all_for_client(repairer.journal(opened)?)),
            Question::Staged => to_value(self.all_for_client(repairer.staged(opened)?)),
            Question::Undo { entry_id, by } => {
                to_value(self.for_client(repairer.undo(opened, &entry_id, &by.decode())?))
            }
            Question::Apply { by } => {
                let entry = repairer.apply(opened, &by.decode())?;
                to_value(entry.map(|entry| self.for_client(entry)))
            }
        };
        Ok(answer?)
    }

    fn run(&self, run_id: &str) -> Result<Arc<Run>> {
        let snapshot = self.opened.source.snapshot()?;
        let run = snapshot.runs.iter().find(|run| *run.run_id == *run_id);
        run.cloned().context("the run is gone")
    }

    fn all_for_client(&self, entries: Vec<Entry>) -> Vec<EntryV1> {
        entries.into_iter().map(|it| self.for_client(it)).collect()
    }

    /// One action that an older client does not know would make the whole journal unreadable there.
    fn for_client(&self, mut entry: Entry) -> EntryV1 {
        for result in &mut entry.results {
            let action = result.intent.action;
            if !self.client_features.knows(action) {
                result.intent.action = Action::Resume;
                let note = format!("(this was `{}`, which your unstrand lacks) ", action.word());
                result.seen.insert_str(0, &note);
            }
        }
        EntryV1::encode(&entry)
    }
}
