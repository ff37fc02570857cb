//! Does the work that may block, and answers with events.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::{Mutex, RwLock};
use tokio::sync::mpsc::{Sender, UnboundedSender};

use super::event::{ScreenEvent, Work};
use super::model::detail::LoadedDetail;
use super::model::dialog::{DialogJob, SourcePlan};
use super::model::history::PERIOD;
use super::model::trace::LoadedTrace;
use crate::history::{History, Recorder, RunHistory};
use crate::model::detail::Detail;
use crate::model::{Report, Run};
use crate::monitor::{Acks, Following, acknowledge_on_host, read_trace};
use crate::present::outline::Outline;
use crate::repair::{Repairer, operator};
use crate::source::Opened;
use crate::source::entry::Entry;
use crate::support::allocator;
use crate::support::threads::in_parallel;

pub struct Workers {
    pub sources: RwLock<Vec<Opened>>,
    /// See [`crate::monitor::SourceFeed::deleted`].
    pub deleted: Vec<Opened>,
    pub following: Following,
    pub repairer: Repairer,
    pub acks: Mutex<Acks>,
    pub history: History,
    pub recorder: Arc<Recorder>,
    pub events: UnboundedSender<ScreenEvent>,
}

impl Workers {
    pub fn perform(&self, work: Work) {
        match work {
            Work::BuildOutline {
                source,
                report,
                order,
                previous,
            } => {
                let outline = Outline::build(report, order, previous.as_deref());
                self.send(ScreenEvent::OutlineBuilt(source, Arc::new(outline)));
            }
            Work::Discard(outline) => {
                let rows = outline.report.rows.len();
                allocator::drop_and_return_pages(outline, rows);
            }
            Work::ReadDetail(source, run) => {
                let detail = with_error_text(self.read(source, &run));
                self.send(ScreenEvent::DetailRead(Box::new(LoadedDetail {
                    source,
                    run,
                    detail,
                })));
            }
            Work::ReadLog(source, run, from) => {
                let page = with_error_text(self.opened(source).source.log(&run, &from));
                let id = run.id.clone();
                self.send(ScreenEvent::LogRead {
                    source,
                    id,
                    from,
                    page,
                });
            }
            Work::Plan {
                request_id,
                requests,
            } => {
                let parts = in_parallel(requests, |(source, request)| {
                    let plan = with_error_text(self.repairer.plan(&self.opened(source), &request));
                    SourcePlan {
                        source,
                        request,
                        plan,
                    }
                });
                self.send(ScreenEvent::Planned { request_id, parts });
            }
            Work::CarryOut(job, reason) => {
                self.carry_out(job, reason);
                self.following.refresh();
            }
            Work::ReadJournal(source) => {
                let opened = &self.opened(source);
                let closed = self.repairer.close_lost_remedies(opened);
                let entries = closed.and_then(|()| self.repairer.journal(opened));
                self.send(ScreenEvent::JournalRead(source, with_error_text(entries)));
            }
            Work::ReadHistory(until) => {
                let sources = self.sources.read().clone();
                // The header already says so if a host cannot be reached.
                let read = self
                    .history
                    .overview_with_hosts(&[], &sources, until - PERIOD, until);
                let loaded = read.map(|(overview, _)| overview.into());
                self.send(ScreenEvent::HistoryRead(with_error_text(loaded)));
            }
            Work::ReadTimelines(source, report, rows) => {
                let ids = rows.iter().map(|&row| report.run(row).id.clone());
                let by_run = ids.zip(self.timelines(source, &report, &rows)).collect();
                self.send(ScreenEvent::TimelinesRead(source, by_run));
            }
            Work::Reconnect => {
                for opened in self.sources.read().iter() {
                    opened.source.reconnect();
                }
            }
            Work::ReadTrace(swarm, report, roots, at) => {
                let trace = read_trace(&*self.opened(swarm.source).source, &report, &roots, at);
                self.send(ScreenEvent::TraceRead(Box::new(LoadedTrace {
                    swarm,
                    report: Arc::downgrade(&report),
                    trace,
                })));
            }
            Work::ReadCostReport(period) => {
                let sources = [&self.sources.read()[..], &self.deleted].concat();
                let report = self.history.cost_report(&sources, &self.repairer, period);
                self.send(ScreenEvent::CostReportRead(Box::new(report)));
            }
            Work::CheckRecorder => self.send(ScreenEvent::RecorderChecked(self.recorder.error())),
            Work::ShowTmuxPane(pid) => {
                if let Err(why) = with_error_text(super::tmux::show_pane_of(pid)) {
                    self.send(ScreenEvent::Failed(why));
                }
            }
            Work::FetchMemory(source, session) => {
                let memory = with_error_text(self.opened(source).memory_inbox(&session));
                self.send(ScreenEvent::MemoryFetched(source, session, memory));
            }
            Work::ReadAcks => self.with_acks(Acks::refresh),
            Work::ChangeAcks {
                source,
                report,
                rows,
                how,
            } => {
                let opened = self.opened(source);
                self.with_acks(|acks| {
                    acks.apply(opened.address(), &report, &rows, how, &operator(None))?;
                    Ok(true)
                });
                if let Err(error) =
                    acknowledge_on_host(&opened, &report, &rows, how, &operator(None))
                {
                    self.with_acks(|_| Err(error));
                }
            }
        }
    }

    /// The screen must learn of the source before its first report, so both take the same queue.
    pub fn add_source(&self, opened: Opened, reports: &Sender<ScreenEvent>) {
        self.sources.write().push(opened.clone());
        self.history
            .record_also(&self.recorder, &opened, &self.repairer);
        let _ = reports.blocking_send(ScreenEvent::SourceAdded(opened.address().clone()));
        self.following.add(opened.source);
    }

    fn opened(&self, source: usize) -> Opened {
        self.sources.read()[source].clone()
    }

    fn send(&self, event: ScreenEvent) {
        // Sending fails only after the monitor has closed.
        let _ = self.events.send(event);
    }

    fn read(&self, source: usize, run: &Run) -> Result<Detail> {
        let mut detail = self.opened(source).source.detail(run)?;
        if let Ok(record) = serde_json::from_str::<serde_json::Value>(&detail.raw) {
            detail.raw = format!("{record:#}");
        }
        Ok(detail)
    }

    /// If the history cannot be read, the History view says why, and a timeline has only the present.
    fn timelines(&self, source: usize, report: &Report, rows: &[usize]) -> Vec<RunHistory> {
        let recorded = self
            .history
            .runs(self.opened(source).address(), report, rows);
        recorded.unwrap_or_else(|_| {
            rows.iter()
                .map(|&row| RunHistory::unrecorded(report, row))
                .collect()
        })
    }

    fn finish_job(&self, source: usize, entry: Result<Entry, String>) {
        if let Ok(entry) = &entry {
            self.recorder.remedy(source, entry);
        }
        self.send(ScreenEvent::JobFinished(source, entry.map(Box::new)));
    }

    fn carry_out(&self, job: DialogJob, reason: Option<String>) {
        let by = operator(reason);
        match job {
            DialogJob::Undo { source, entry } => {
                let entry = self.repairer.undo(&self.opened(source), &entry.id, &by);
                self.finish_job(source, with_error_text(entry));
            }
            DialogJob::Remedy(parts) => {
                in_parallel(parts, |SourcePlan { source, plan, .. }| {
                    let mut progress =
                        |progress| self.send(ScreenEvent::Progress(source, progress));
                    let entry = plan.and_then(|plan| {
                        with_error_text(self.repairer.carry_out(
                            &self.opened(source),
                            &plan,
                            &by,
                            &mut progress,
                        ))
                    });
                    self.finish_job(source, entry);
                });
            }
        }
    }

    /// `change` returns whether the acknowledgements have changed.
    fn with_acks(&self, change: impl FnOnce(&mut Acks) -> Result<bool>) {
        let mut acks = self.acks.lock();
        match with_error_text(change(&mut acks)) {
            Ok(true) => self.send(ScreenEvent::AcksRead(acks.clone())),
            Ok(false) => {}
            Err(why) => self.send(ScreenEvent::Failed(why)),
        }
    }
}

fn with_error_text<T>(result: Result<T>) -> Result<T, String> {
    result.map_err(|error| format!("{error:#}"))
}
