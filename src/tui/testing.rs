//! Drives the monitor without a terminal, for tests.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use crossterm::event::Event as Input;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::event::{ScreenEffect, ScreenEvent, Work};
use super::key::Key;
use super::keymap::Keymap;
use super::model::Screen;
use super::model::detail::LoadedDetail;
use super::model::dialog::{DialogJob, SourcePlan};
use super::model::source_state::SourceState;
use super::model::trace::LoadedTrace;
use super::theme::Theme;
use super::{update, view};
use crate::history::{CostReport, CostRow};
use crate::history::{Overview, RunHistory};
use crate::model::activity::{
    Activities, Activity, CallResult, Doing, LogPage, ModelCall, Repetition, ToolCall, Usage,
};
use crate::model::detail::{Answer, Detail, Origin, TranscriptLine};
use crate::model::plan::{self, Action, Route};
use crate::model::spending::Period;
use crate::model::totals::UsageTotal;
use crate::model::trace::Trace;
use crate::model::{Attempts, Context, DeliveryStatus, Execution, Outcome, Report, Run};
use crate::monitor::{ReadFailure, Watched};
use crate::present::outline::Outline;
use crate::source::Address;
use crate::source::entry::{Attribution, Entry, EntryKind, RunResult, Status};
use crate::support::clock;
use crate::support::clock::{HOUR, MINUTE, Millis, SECOND};
use crate::testing::*;

/// A yielded collector, a lost handoff, a delivery that is being retried, a healthy run and a
/// settled one.
pub fn swarm() -> Vec<Run> {
    let review = |run: Run| Run {
        requester: "agent:main:review".into(),
        ..run
    };
    let retrying = Attempts {
        count: 2,
        next_at: Some(NOW + 40 * SECOND),
        last_error: Some("requester is busy".into()),
        ..Attempts::default()
    };
    vec![
        review(
            collector("auth-review")
                .settled(12 * MINUTE + SECOND)
                .with_task("succeeded"),
        ),
        review(
            collector("storage-review")
                .yielded(12 * MINUTE)
                .with_task("running"),
        ),
        review(collector("synthesis").queued(12 * MINUTE + 2 * SECOND)),
        announce("etl-lead").yielded(20 * MINUTE),
        announce("etl-leaf")
            .under("etl-lead")
            .ended(19 * MINUTE)
            .handed_off(),
        announce("crawler").running(3 * MINUTE),
        announce("digest")
            .ended(MINUTE)
            .delivery(DeliveryStatus::Pending, retrying),
        announce("yesterday").settled(20 * HOUR),
    ]
}

/// A day without stranded runs: a hung tool, a loop, a model call, a failure, and a group.
pub fn busy_day() -> (Context, Vec<Run>) {
    let runs = vec![
        announce("lead").yielded(10 * MINUTE),
        announce("builder").under("lead").running(9 * MINUTE),
        announce("poller").under("lead").running(4 * MINUTE),
        failed(
            announce("deploy").settled(30 * MINUTE),
            "exited with status 3",
        ),
        collector("shard-1").settled(2 * MINUTE),
        collector("shard-2").running(MINUTE),
        collector("shard-3").queued(30 * SECOND),
    ];
    let doing = |doing, quiet: Millis| Activity {
        doing: Some(doing),
        since: Some(NOW - quiet),
        last_active_at: Some(NOW - quiet),
        last_progress_at: Some(NOW - quiet),
        ..Activity::default()
    };
    let repeating = Activity {
        repetition: Some(Repetition {
            tool: "read".into(),
            count: 7,
            since: NOW - MINUTE,
            ..Repetition::default()
        }),
        ..doing(Doing::Model, SECOND)
    };
    let running = [
        (
            "builder",
            doing(
                Doing::Tool {
                    name: "exec".into(),
                    detail: None,
                },
                8 * MINUTE,
            ),
        ),
        ("poller", repeating),
        ("shard-2", doing(Doing::Model, 4 * SECOND)),
    ];
    let costs = [
        ("lead", 0.02),
        ("builder", 0.1),
        ("poller", 1.25),
        ("deploy", 0.04),
        ("shard-1", 0.3),
        ("shard-2", 0.2),
    ];
    let usage = |cost| Usage {
        tool_calls: Some(7),
        input_tokens: Some(12_000),
        output_tokens: Some(800),
        cost_usd: Some(cost),
        ..Usage::default()
    };
    let activities = Activities {
        running: Arc::new(
            running
                .into_iter()
                .map(|(id, activity)| (id.into(), Ok(activity)))
                .collect(),
        ),
        usage: Arc::new(
            costs
                .into_iter()
                .map(|(id, cost)| (id.into(), Ok(usage(cost).into())))
                .collect(),
        ),
        ..Activities::default()
    };
    (Context { activities, ..up() }, runs)
}

/// A gateway on which the run waits for a person to approve a command.
pub fn asking_for_approval(id: &str) -> Context {
    let activity = Activity {
        doing: Some(Doing::Approval {
            tool: "exec".into(),
            command: "rm -r build".into(),
            expires_at: None,
        }),
        since: Some(NOW - MINUTE),
        ..Activity::default()
    };
    let mut context = up();
    context.activities.running = Arc::new([(id.into(), Ok(activity))].into_iter().collect());
    context
}

pub fn failed(mut run: Run, error: &str) -> Run {
    if let Execution::Ended(ending) = &mut run.execution {
        ending.outcome = Outcome::Error(Some(error.into()));
    }
    run
}

/// A call that was answered with `result`, or else is still open.
pub fn tool_call(number: u64, tool: &str, arguments: &str, result: Option<&str>) -> ToolCall {
    let at = NOW - MINUTE + number as Millis * 100;
    let answered = |text: &str| CallResult::Answered {
        at: Some(at + 100),
        text: text.into(),
        is_error: false,
        exit_code: None,
    };
    ToolCall {
        number,
        at: Some(at),
        tool: tool.into(),
        arguments: arguments.into(),
        result: result.map_or(CallResult::Open, answered),
        ..ToolCall::default()
    }
}

pub fn gateway(context: Context) -> Context {
    Context {
        release: Some("2026.9.2".into()),
        slots: Some(1),
        ..context
    }
}

fn detail(run: &Run) -> Result<Detail, String> {
    let answer = |text: &str, origin| Answer::new(text, origin);
    let said = |role: &str, text: &str| TranscriptLine {
        at: Some(run.created_at),
        role: role.into(),
        text: text.into(),
    };
    let answers = vec![
        answer("Two leaks in the cache layer.", Origin::BeforeYield),
        answer("Waiting.", Origin::YieldMessage),
    ];
    Ok(Detail {
        task: format!("Do the work of {}.", run.name()),
        model: Some("claude-opus".into()),
        answers: if run.name() == "mute" {
            Vec::new()
        } else {
            answers
        },
        transcript: vec![
            said("user", "Review the storage layer."),
            said("call", "sessions_yield {}"),
        ],

        raw: format!("{{\"label\": \"{}\"}}", run.name()),
        ..Detail::default()
    })
}

/// The monitor with fake workers. Plans come from the real planner. A job is only recorded, and the
/// test decides how it ends.
pub struct TestScreen {
    pub screen: Screen,
    pub now: Millis,
    pub jobs: Vec<DialogJob>,
    /// The reason that was given for the last job.
    pub reason: Option<String>,
    pub journal: Vec<Entry>,
    pub overview: Overview,
    /// The recorded timelines, by the runs' names.
    pub timelines: Vec<(&'static str, RunHistory)>,
    pub copied: Vec<String>,
    pub alerts: Vec<String>,
    /// The log of every run.
    pub calls: Vec<ToolCall>,
    pub model_calls: Vec<ModelCall>,
    /// If this is set, spans are read, and only the run of this name has a log in them.
    pub only_log_of: Option<&'static str>,
}

impl TestScreen {
    /// Makes one unread source for each host. An empty name means the local host.
    pub fn of_hosts(hosts: &[&str], read_only: bool) -> Self {
        let address = |host: &&str| Address {
            runtime: "openclaw".into(),
            dir: "/srv/claw".into(),
            host: Some(host.to_string()).filter(|host| !host.is_empty()),
        };
        let sources = hosts.iter().map(address).map(SourceState::new).collect();
        let keymap = Keymap::new(&Default::default(), read_only).unwrap();
        let screen = Screen {
            read_only,
            ..Screen::new(sources, keymap, Rect::new(0, 0, 80, 24), NOW)
        };
        Self {
            screen,
            now: NOW,
            jobs: Vec::new(),
            reason: None,
            journal: Vec::new(),
            overview: Overview::default(),
            timelines: Vec::new(),
            copied: Vec::new(),
            alerts: Vec::new(),
            calls: Vec::new(),
            model_calls: Vec::new(),
            only_log_of: None,
        }
    }

    pub fn showing(context: Context, runs: Vec<Run>) -> Self {
        let mut ui = Self::of_hosts(&[""], false);
        ui.set_runs(0, context, runs);
        ui
    }

    pub fn on_a_busy_day() -> Self {
        let (context, runs) = busy_day();
        let mut ui = Self::showing(context, runs);
        ui.calls = vec![
            tool_call(
                0,
                "read",
                r#"{"path":"Makefile"}"#,
                Some("all: test\ntest:\n\tcargo test"),
            ),
            tool_call(1, "exec", r#"{"command":"make all"}"#, None),
        ];
        ui
    }

    /// The first line of the screen that contains `text`.
    #[track_caller]
    pub fn line_with(&self, text: &str) -> String {
        let screen = self.text();
        let line = screen.lines().find(|line| line.contains(text));
        line.unwrap_or_else(|| panic!("no {text:?} in\n{screen}"))
            .to_owned()
    }

    pub fn set_runs(&mut self, source: usize, context: Context, runs: Vec<Run>) {
        self.send_source_change(source, Some(Arc::new(report(gateway(context), runs))), None);
    }

    /// Like [`Self::set_runs`], with a report that was judged at `at`.
    pub fn set_runs_at(&mut self, source: usize, context: Context, runs: Vec<Run>, at: Millis) {
        let snapshot = Arc::clone(&report(gateway(context), runs).snapshot);
        self.set_report(source, crate::runtimes::judge(snapshot, at));
    }

    pub fn set_report(&mut self, source: usize, report: Report) {
        self.send_source_change(source, Some(Arc::new(report)), None);
    }

    pub fn fail_source(&mut self, source: usize, cause: &str, age: Millis) {
        let report = self.screen.lists.sources[source]
            .outline
            .as_ref()
            .map(|outline| Arc::clone(&outline.report));
        self.send_source_change(
            source,
            report,
            Some(ReadFailure {
                cause: cause.into(),
                since: self.now - age,
            }),
        );
    }

    fn send_source_change(
        &mut self,
        source: usize,
        report: Option<Arc<Report>>,
        failure: Option<ReadFailure>,
    ) {
        let address = self.screen.lists.sources[source].address.clone();
        self.send(ScreenEvent::SourceChanged(
            source,
            Watched {
                address,
                report,
                failure,
            },
        ));
    }

    /// Presses keys, with a frame before each. They are written as in the config, and separated by spaces.
    pub fn press(&mut self, keys: &str) -> &mut Self {
        for key in keys.split_whitespace() {
            self.show_frame();
            self.press_at(key, Instant::now());
        }
        self
    }

    /// Presses keys that were all read from the terminal at `read_at`, with no frame between them.
    pub fn press_at(&mut self, keys: &str, read_at: Instant) -> &mut Self {
        for key in keys.split_whitespace() {
            let key = key.parse::<Key>().unwrap();
            self.send(ScreenEvent::Input(Input::Key(key.into()), read_at));
        }
        self
    }

    pub fn show_frame(&mut self) -> &mut Self {
        if self.screen.dialog.is_some() || self.screen.overlay.is_some() {
            let (_, facts) = view::draw(&self.screen, &Theme::default());
            self.screen.record_frame(facts, Instant::now());
        }
        self
    }

    pub fn frame(&self) -> Buffer {
        view::draw(&self.screen, &Theme::default()).0
    }

    pub fn paste(&mut self, text: &str) -> &mut Self {
        self.send(ScreenEvent::Input(
            Input::Paste(text.into()),
            Instant::now(),
        ));
        self
    }

    pub fn resize(&mut self, width: u16, height: u16) -> &mut Self {
        self.send(ScreenEvent::Input(
            Input::Resize(width, height),
            Instant::now(),
        ));
        self
    }

    pub fn send(&mut self, event: ScreenEvent) {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            for effect in update::update(&mut self.screen, event, self.now) {
                match effect {
                    ScreenEffect::Copy(text) => self.copied.push(text),
                    ScreenEffect::Alert(text) => self.alerts.push(text),
                    ScreenEffect::Repaint => {}
                    ScreenEffect::Work(work) => events.extend(self.perform(work)),
                }
            }
        }
    }

    fn log(&self) -> LogPage {
        LogPage {
            calls: self.calls.clone(),
            model_calls: self.model_calls.clone(),
            ..LogPage::default()
        }
    }

    fn perform(&mut self, work: Work) -> Option<ScreenEvent> {
        Some(match work {
            Work::BuildOutline {
                source,
                report,
                order,
                previous,
            } => ScreenEvent::OutlineBuilt(
                source,
                Arc::new(Outline::build(report, order, previous.as_deref())),
            ),
            Work::ReadDetail(source, run) => ScreenEvent::DetailRead(Box::new(LoadedDetail {
                source,
                detail: detail(&run),
                run,
            })),
            Work::ReadLog(source, run, from) => {
                let page = self.log();
                ScreenEvent::LogRead {
                    source,
                    id: run.id.clone(),
                    from,
                    page: Ok(page),
                }
            }
            Work::Plan {
                request_id,
                requests,
            } => {
                let plan = |(source, request): (usize, _)| {
                    let plan = Ok(crate::runtimes::plan(
                        self.screen.lists.sources[source].report().unwrap(),
                        &request,
                        &detail,
                    ));
                    SourcePlan {
                        source,
                        request,
                        plan,
                    }
                };
                ScreenEvent::Planned {
                    request_id,
                    parts: requests.into_iter().map(plan).collect(),
                }
            }
            Work::CarryOut(job, reason) => {
                self.reason = reason;
                self.jobs.push(job);
                return None;
            }
            Work::ReadJournal(source) => ScreenEvent::JournalRead(source, Ok(self.journal.clone())),
            Work::FetchMemory(source, session) => ScreenEvent::MemoryFetched(
                source,
                session,
                Ok(Some(vec!["A task has finished.".into()])),
            ),
            Work::ReadTrace(swarm, report, roots, at) => {
                let name = self.only_log_of?;
                let trace = Trace::new(&report, &roots, at, |row| {
                    match report.run(row).name() == name {
                        true => Ok(self.log()),
                        false => Ok(LogPage::default()),
                    }
                });
                ScreenEvent::TraceRead(Box::new(LoadedTrace {
                    swarm,
                    report: Arc::downgrade(&report),
                    trace,
                }))
            }
            Work::ReadCostReport(period) => {
                ScreenEvent::CostReportRead(Box::new(cost_report(period)))
            }
            Work::ReadHistory(_) => ScreenEvent::HistoryRead(Ok(self.overview.clone().into())),
            Work::ReadTimelines(source, report, rows) => {
                let timeline = |row: usize| {
                    let run = report.run(row);
                    let recorded = self.timelines.iter().find(|(name, _)| *name == run.name());
                    let history = recorded.map_or_else(
                        || RunHistory::unrecorded(&report, row),
                        |(_, history)| history.clone(),
                    );
                    (run.id.clone(), history)
                };
                ScreenEvent::TimelinesRead(source, rows.into_iter().map(timeline).collect())
            }
            Work::Discard(_)
            | Work::CheckRecorder
            | Work::Reconnect
            | Work::ShowTmuxPane(_)
            | Work::ReadAcks
            | Work::ChangeAcks { .. } => {
                return None;
            }
        })
    }

    /// The steps of the last confirmed remedy, with their sources.
    pub fn steps(&self) -> Vec<(usize, plan::Step)> {
        let Some(DialogJob::Remedy(parts)) = self.jobs.last() else {
            return Vec::new();
        };
        parts
            .iter()
            .flat_map(|part| {
                part.plan
                    .clone()
                    .unwrap()
                    .steps
                    .into_iter()
                    .map(|step| (part.source, step))
            })
            .collect()
    }

    /// Reports every step of the last remedy as done, and journals that.
    pub fn finish(&mut self) -> &mut Self {
        let result = |(_, step): (usize, plan::Step)| RunResult {
            tell_parent_by: (step.route == Route::Edit && step.intent.action == Action::Admit)
                .then_some(NOW + HOUR),
            intent: step.intent,
            label: step.label,
            has_edited: false,
            is_plan_outdated: false,
            route: Some(step.route),
            touches: step.touches,
            status: if step.route == Route::Staged {
                Status::Staged
            } else {
                Status::Done
            },
            seen: "its record says so".into(),
            warnings: Vec::new(),
            finding: None,
        };
        let entry = Entry {
            id: format!("entry-{}", self.journal.len()),
            at: NOW,
            by: Attribution {
                who: "ops@gateway".into(),
                reason: None,
            },
            source: self.screen.lists.sources[0].address.clone(),
            kind: EntryKind::Remedy,
            results: self.steps().into_iter().map(result).collect(),
            log: Vec::new(),
            backup: None,
            undoes: None,
            undone_by: None,
            sorts_at: None,
        };
        self.journal.push(entry.clone());
        self.send(ScreenEvent::JobFinished(0, Ok(Box::new(entry))));
        self
    }

    pub fn selected_name(&self) -> Option<&str> {
        self.screen.selected().map(|selected| selected.run().name())
    }

    pub fn text(&self) -> String {
        let frame = self.frame();
        let rows = frame.content.chunks(usize::from(frame.area.width).max(1));
        let rows = rows.map(|row| {
            row.iter()
                .map(|cell| cell.symbol())
                .collect::<String>()
                .trim_end()
                .to_owned()
        });
        rows.collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    pub fn shows(&mut self, wanted: &str) -> &mut Self {
        assert!(
            self.text().contains(wanted),
            "no {wanted:?} in\n{}",
            self.text()
        );
        self
    }

    #[track_caller]
    pub fn hides(&mut self, unwanted: &str) -> &mut Self {
        assert!(
            !self.text().contains(unwanted),
            "{unwanted:?} in\n{}",
            self.text()
        );
        self
    }
}

pub fn cost_report(period: Period) -> CostReport {
    let total = |cost| {
        UsageTotal::from(Usage {
            input_tokens: Some(50_000),
            cost_usd: Some(cost),
            is_estimated: true,
            ..Usage::default()
        })
    };
    let mut report = CostReport::empty(period);
    report.total = total(4.5);
    report.ends.done = 12;
    report.quarter_hours = BTreeMap::from([(NOW - 3 * HOUR, total(3.0)), (NOW - HOUR, total(1.5))]);
    report.days = BTreeMap::from([(clock::local_day(NOW).unwrap().0, total(4.5))]);
    report.runtimes.insert("codex".into(), total(4.5));
    report
        .projects
        .insert(Some("/home/ana/shop".into()), total(4.5));
    report
        .models
        .insert(Some("model\x1b[2J".into()), total(4.5));
    report.sessions.push(CostRow {
        source: Address::local("codex", "/x".as_ref()),
        id: "s1".into(),
        label: Some("Fix the cart".into()),
        project: None,
        total: total(4.5),
    });
    report
}
