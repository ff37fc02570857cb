//! Carries out automatic remedies: plan, spend the run's one try, repair, report.

use anyhow::Result;
use serde_json::Value;

use super::Auto;
use super::auto::Try;
use super::event::{Event, Kind, field};
use super::run::{Message, Watchdog};
use crate::model::plan::{Intent, Plan, Request};
use crate::monitor::source_time;
use crate::present::json;
use crate::repair;
use crate::source::entry::{Attribution, Entry};
use crate::support::clock::{self, MINUTE, Millis};

/// What kept a plan from going ahead may pass, so it is made again this often.
const RECONSIDER: Millis = MINUTE;

/// How far the remedy of a finding, given as its JSON, has come.
pub(super) enum Stage {
    Planned(Value, Try, Result<Plan>),
    Finished(Value, Result<Entry>),
}

impl Watchdog<'_> {
    pub(super) fn begin_remedies(&mut self, now: Millis) {
        for position in 0..self.posts.len() {
            if self.settings.auto.is_on() && self.has_budget(now) {
                self.begin_remedy(position, now);
            }
        }
    }

    fn has_budget(&self, now: Millis) -> bool {
        let tries = self.posts.iter().flat_map(|post| &post.ledger.tries);
        self.settings.auto.has_budget(tries, now)
    }

    fn begin_remedy(&mut self, position: usize, now: Millis) {
        let post = &self.posts[position];
        let Some(report) = post
            .report()
            .filter(|_| !post.is_repairing && !post.has_news)
        else {
            return;
        };
        let (auto, address) = (self.settings.auto.clone(), post.source.address());
        let at = source_time(&report.snapshot, self.clock);
        let Some(finding) = report.findings.iter().find(|finding| {
            auto.is_due(report, finding, &post.ledger.tries, at)
                && self.acks.of(address, finding).is_none()
                && (post.skipped.get(&finding.id)).is_none_or(|skipped| now >= skipped + RECONSIDER)
        }) else {
            return;
        };
        let (run, action) = (report.run(finding.index), finding.action);
        let request = Request {
            intents: vec![Intent::new(action, run)],
            stage: false,
        };
        let tried = Try {
            id: run.id.clone(),
            session: run.session.clone(),
            at: now,
        };
        let finding = json::finding(address, report, finding);
        let (source, repairer) = (post.source.clone(), self.repairer.clone());
        self.posts[position].is_repairing = true;
        self.in_background(move || {
            let plan = Auto::allow_action(action)
                .and_then(|()| repairer.plan(&source, &request))
                .and_then(|plan| auto.allow_plan(&plan).map(|()| plan));
            Message::Remedy(position, Box::new(Stage::Planned(finding, tried, plan)))
        });
    }

    pub(super) fn advance_remedy(&mut self, position: usize, stage: Stage) {
        self.posts[position].is_repairing = false;
        match stage {
            Stage::Planned(..) if self.is_stopping || !self.has_budget(clock::now()) => {}
            Stage::Planned(finding, tried, Ok(plan)) => {
                self.carry_out(position, finding, tried, plan)
            }
            Stage::Planned(finding, tried, Err(why)) => {
                if self.posts[position]
                    .skipped
                    .insert(tried.id, tried.at)
                    .is_none()
                {
                    let news = format!("left to an operator: {why:#}");
                    let mut event = self.event(Kind::RemedySkipped, position, finding, &news);
                    event.alert = false;
                    self.emit(position, event);
                }
            }
            Stage::Finished(finding, outcome) => {
                let entry = outcome.as_ref().ok();
                let kind = match entry.is_some_and(Entry::succeeded) {
                    true => Kind::Remedied,
                    false => Kind::RemedyFailed,
                };
                let news = outcome
                    .as_ref()
                    .map_or_else(|error| format!("{error:#}"), describe);
                let mut event = self.event(kind, position, finding, &news);
                event.entry = entry.map(|entry| entry.id.clone());
                self.emit(position, event);
            }
        }
    }

    fn carry_out(&mut self, position: usize, finding: Value, tried: Try, plan: Plan) {
        let post = &mut self.posts[position];
        if let Some(report) = post.report().cloned() {
            post.ledger
                .tries
                .retain(|old| old.is_worth_keeping(&report, tried.at));
            post.skipped.retain(|id, _| report.index_of(id).is_some());
        }
        post.ledger.tries.push(tried);
        post.is_repairing = true;
        let (source, repairer) = (post.source.clone(), self.repairer.clone());
        // A try that cannot be remembered could be made again after a restart.
        let remembered = post.ledger.save();
        let by = Attribution {
            who: format!("watchdog ({})", repair::operator(None).who),
            reason: Some(format!("automatic remedy for {}", field(&finding, "code"))),
        };
        self.in_background(move || {
            let entry =
                remembered.and_then(|()| repairer.carry_out(&source, &plan, &by, &mut |_| {}));
            Message::Remedy(position, Box::new(Stage::Finished(finding, entry)))
        });
    }

    fn event(&self, kind: Kind, position: usize, finding: Value, news: &str) -> Event {
        let source = self.posts[position].source.address();
        Event::of_finding(kind, self.clock.now(), source, finding, news)
    }
}

/// What was seen may quote a result, so it stays in the journal.
fn describe(entry: &Entry) -> String {
    let results = entry.results.iter().map(|result| {
        let untold = result.tell_parent_by.map(|deadline| {
            format!(
                ", but its parent must be told by {}",
                clock::date_time(deadline)
            )
        });
        let (action, status) = (result.intent.action.word(), result.status.word());
        format!("automatic {action}: {status}{}", untold.unwrap_or_default())
    });
    let results = results.collect::<Vec<_>>().join("; ");
    format!("{results}. See {} in `unstrand journal`.", entry.id)
}
