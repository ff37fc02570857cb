//! Drives the screen without a terminal: keys in, frames and effects out.

use std::collections::VecDeque;
use std::sync::Arc;

use crossterm::event::Event as Input;
use ratatui::layout::Rect;

use super::event::{Effect, Event, Work};
use super::key::Key;
use super::keymap::Keymap;
use super::model::Screen;
use super::model::dialog::{Job, Part};
use super::model::feed::Feed;
use super::model::outline::Outline;
use super::model::reading::Reading;
use super::theme::Theme;
use super::{update, view};
use crate::model::detail::{Answer, Detail, Origin, Usage, Utterance};
use crate::model::plan::{self, Action, Route};
use crate::model::{Attempts, Context, DeliveryStatus, Report, Run};
use crate::monitor::{Trouble, Watched};
use crate::source::entry::{Attribution, Entry, EntryKind, RunResult, Status};
use crate::source::{Address, Kind};
use crate::support::clock::{HOUR, MINUTE, Millis, SECOND};
use crate::testing::*;

/// Both founding faults, a delivery that is being retried, healthy work and some history.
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

pub fn gateway(context: Context) -> Context {
    Context {
        release: Some("2026.9.2".into()),
        slots: Some(1),
        ..context
    }
}

fn detail(run: &Run) -> Result<Detail, String> {
    let answer = |text: &str, origin| Answer {
        text: text.into(),
        origin,
    };
    let said = |role: &str, text: &str| Utterance {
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
        usage: Some(Usage {
            input_tokens: 1200,
            output_tokens: 80,
            cost_usd: 0.02,
        }),
        raw: format!("{{\"label\": \"{}\"}}", run.name()),
        ..Detail::default()
    })
}

/// Plans are the planner's own. Jobs and journals wait for the test.
pub struct Rig {
    pub screen: Screen,
    pub now: Millis,
    pub jobs: Vec<Job>,
    pub journal: Vec<Entry>,
    pub copied: Vec<String>,
    pub rung: usize,
}

impl Rig {
    /// A source for each host, none of them read yet. An empty name is the local one.
    pub fn of_hosts(hosts: &[&str], read_only: bool) -> Self {
        let address = |host: &&str| Address {
            kind: Kind::OpenClaw,
            dir: "/srv/claw".into(),
            host: Some(host.to_string()).filter(|host| !host.is_empty()),
        };
        let feeds = hosts.iter().map(address).map(Feed::new).collect();
        let keymap = Keymap::new(&Default::default(), read_only).unwrap();
        let screen = Screen {
            read_only,
            ..Screen::new(feeds, keymap, Rect::new(0, 0, 80, 24), NOW)
        };
        Self {
            screen,
            now: NOW,
            jobs: Vec::new(),
            journal: Vec::new(),
            copied: Vec::new(),
            rung: 0,
        }
    }

    pub fn showing(context: Context, runs: Vec<Run>) -> Self {
        let mut rig = Self::of_hosts(&[""], false);
        rig.news(0, context, runs);
        rig
    }

    pub fn news(&mut self, source: usize, context: Context, runs: Vec<Run>) {
        self.tell(source, Some(Arc::new(report(gateway(context), runs))), None);
    }

    pub fn trouble(&mut self, source: usize, cause: &str, age: Millis) {
        let report = self.screen.board.feeds[source]
            .outline
            .as_ref()
            .map(|outline| Arc::clone(&outline.report));
        self.tell(
            source,
            report,
            Some(Trouble {
                cause: cause.into(),
                since: self.now - age,
            }),
        );
    }

    fn tell(&mut self, source: usize, report: Option<Arc<Report>>, trouble: Option<Trouble>) {
        let address = self.screen.board.feeds[source].address.clone();
        self.send(Event::News(
            source,
            Watched {
                address,
                report,
                trouble,
            },
        ));
    }

    /// Keys as the config spells them, separated by spaces.
    pub fn press(&mut self, keys: &str) -> &mut Self {
        for key in keys.split_whitespace() {
            self.send(Event::Input(Input::Key(key.parse::<Key>().unwrap().into())));
        }
        self
    }

    pub fn paste(&mut self, text: &str) -> &mut Self {
        self.send(Event::Input(Input::Paste(text.into())));
        self
    }

    pub fn resize(&mut self, width: u16, height: u16) -> &mut Self {
        self.send(Event::Input(Input::Resize(width, height)));
        self
    }

    pub fn send(&mut self, event: Event) {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            for effect in update::update(&mut self.screen, event, self.now) {
                match effect {
                    Effect::Copy(text) => self.copied.push(text),
                    Effect::Ring => self.rung += 1,
                    Effect::Repaint => {}
                    Effect::Work(work) => events.extend(self.perform(work)),
                }
            }
        }
    }

    fn perform(&mut self, work: Work) -> Option<Event> {
        Some(match work {
            Work::Outline {
                source,
                report,
                order,
                previous,
            } => Event::Outlined(
                source,
                Arc::new(Outline::build(report, order, previous.as_deref())),
            ),
            Work::Read(source, run) => Event::Read(Box::new(Reading {
                source,
                detail: detail(&run),
                run,
            })),
            Work::Plan { ticket, requests } => {
                let plan = |(source, request): (usize, _)| {
                    let plan = Ok(crate::runtimes::plan(
                        self.screen.board.feeds[source].report().unwrap(),
                        &request,
                        &detail,
                    ));
                    Part {
                        source,
                        request,
                        plan,
                    }
                };
                Event::Planned {
                    ticket,
                    parts: requests.into_iter().map(plan).collect(),
                }
            }
            Work::Carry(job) => {
                self.jobs.push(job);
                return None;
            }
            Work::ReadJournal(source) => Event::Journal(source, Ok(self.journal.clone())),
            Work::Fetch(source, session) => Event::Fetched(
                source,
                session,
                Ok(Some(vec!["A task has finished.".into()])),
            ),
            Work::Discard(_) | Work::ReadAcks | Work::Hush { .. } => return None,
        })
    }

    /// The steps of the last confirmed remedy, with their sources.
    pub fn steps(&self) -> Vec<(usize, plan::Step)> {
        let Some(Job::Remedy(parts)) = self.jobs.last() else {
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
            tell_parent_by: Some(NOW + HOUR)
                .filter(|_| step.route == Route::Edit && step.intent.action == Action::Admit),
            intent: step.intent,
            label: step.label,
            route: Some(step.route),
            touches: step.touches,
            status: if step.route == Route::Staged {
                Status::Staged
            } else {
                Status::Done
            },
            seen: "its record says so".into(),
            warnings: Vec::new(),
        };
        let entry = Entry {
            id: format!("entry-{}", self.journal.len()),
            at: NOW,
            by: Attribution {
                who: "ops@gateway".into(),
                reason: None,
            },
            source: self.screen.board.feeds[0].address.clone(),
            kind: EntryKind::Remedy,
            results: self.steps().into_iter().map(result).collect(),
            log: Vec::new(),
            backup: None,
            undoes: None,
            undone_by: None,
        };
        self.journal.push(entry.clone());
        self.send(Event::Carried(0, Ok(Box::new(entry))));
        self
    }

    pub fn selected(&self) -> Option<&str> {
        self.screen.subject().map(|subject| subject.run().name())
    }

    pub fn text(&self) -> String {
        let frame = view::draw(&self.screen, &Theme::default());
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
