//! Does the work that may block, and answers with events.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;

use super::event::{Event, Hush, Work};
use super::model::dialog::{Job, Part};
use super::model::outline::Outline;
use super::model::reading::Reading;
use crate::model::detail::Detail;
use crate::model::{Report, Run};
use crate::monitor::Following;
use crate::repair::{Repairer, operator};
use crate::source::Opened;
use crate::watchdog::Acks;

pub struct Workers {
    pub sources: Vec<Opened>,
    pub following: Following,
    pub repairer: Repairer,
    pub acks: Mutex<Acks>,
    pub events: UnboundedSender<Event>,
}

impl Workers {
    pub fn perform(&self, work: Work) {
        match work {
            Work::Outline {
                source,
                report,
                order,
                previous,
            } => {
                let outline = Outline::build(report, order, previous.as_deref());
                self.send(Event::Outlined(source, Arc::new(outline)));
            }
            Work::Discard(outline) => drop(outline),
            Work::Read(source, run) => {
                let detail = worded(self.read(source, &run));
                self.send(Event::Read(Box::new(Reading {
                    source,
                    run,
                    detail,
                })));
            }
            Work::Plan { ticket, requests } => {
                let parts = side_by_side(requests, |(source, request)| {
                    let plan = worded(self.repairer.plan(&self.sources[source], &request));
                    Part {
                        source,
                        request,
                        plan,
                    }
                });
                self.send(Event::Planned { ticket, parts });
            }
            Work::Carry(job) => {
                self.carry(job);
                self.following.refresh();
            }
            Work::ReadJournal(source) => {
                let opened = &self.sources[source];
                let closed = self.repairer.close_lost_remedies(opened);
                let entries = closed.and_then(|()| self.repairer.journal(opened));
                self.send(Event::Journal(source, worded(entries)));
            }
            Work::Fetch(source, session) => {
                let memory = worded(self.sources[source].memory_inbox(&session));
                self.send(Event::Fetched(source, session, memory));
            }
            Work::ReadAcks => self.with_acks(Acks::refresh),
            Work::Hush {
                source,
                report,
                findings,
                how,
            } => {
                self.with_acks(|acks| {
                    self.hush(acks, source, &report, &findings, how)
                        .map(|()| true)
                });
            }
        }
    }

    fn send(&self, event: Event) {
        // It fails only once the screen has closed.
        let _ = self.events.send(event);
    }

    fn read(&self, source: usize, run: &Run) -> Result<Detail> {
        let mut detail = self.sources[source].source.detail(run)?;
        if let Ok(record) = serde_json::from_str::<serde_json::Value>(&detail.raw) {
            detail.raw = format!("{record:#}");
        }
        Ok(detail)
    }

    fn carry(&self, job: Job) {
        let by = operator(None);
        match job {
            Job::Undo { source, entry } => {
                let entry = self.repairer.undo(&self.sources[source], &entry.id, &by);
                self.send(Event::Carried(source, worded(entry).map(Box::new)));
            }
            Job::Remedy(parts) => {
                side_by_side(parts, |Part { source, plan, .. }| {
                    let mut progress = |progress| self.send(Event::Progress(source, progress));
                    let entry = plan.and_then(|plan| {
                        worded(self.repairer.carry_out(
                            &self.sources[source],
                            &plan,
                            &by,
                            &mut progress,
                        ))
                    });
                    self.send(Event::Carried(source, entry.map(Box::new)));
                });
            }
        }
    }

    /// `change` says whether they now differ.
    fn with_acks(&self, change: impl FnOnce(&mut Acks) -> Result<bool>) {
        let mut acks = self.acks.lock();
        match worded(change(&mut acks)) {
            Ok(true) => self.send(Event::Acks(acks.clone())),
            Ok(false) => {}
            Err(why) => self.send(Event::Failed(why)),
        }
    }

    fn hush(
        &self,
        acks: &mut Acks,
        source: usize,
        report: &Report,
        findings: &[usize],
        how: Hush,
    ) -> Result<()> {
        let (address, by) = (self.sources[source].address(), operator(None));
        findings
            .iter()
            .map(|&finding| &report.findings[finding])
            .try_for_each(|finding| match how {
                Hush::Acknowledge => acks.set(address, report, finding, None, &by),
                Hush::SnoozeUntil(until) => acks.set(address, report, finding, Some(until), &by),
                Hush::Lift => acks.clear(address, &finding.id),
            })
    }
}

fn worded<T>(result: Result<T>) -> Result<T, String> {
    result.map_err(|error| format!("{error:#}"))
}

/// A thread for each, so that a slow host holds up no other.
fn side_by_side<In: Send, Out: Send>(inputs: Vec<In>, work: impl Fn(In) -> Out + Sync) -> Vec<Out> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = inputs
            .into_iter()
            .map(|input| scope.spawn(|| work(input)))
            .collect();
        threads
            .into_iter()
            .map(|thread| {
                thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    })
}
