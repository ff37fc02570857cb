//! What happened in a period and what it cost, over all sources.

use std::collections::BTreeMap;

use jiff::civil::Date;

use foldhash::HashMap;

use super::store::History;
use crate::model::Id;
use crate::model::spending::{EndKind, Period, Spending, SpentRun};
use crate::model::totals::UsageTotal;
use crate::repair::Repairer;
use crate::source::entry::Status;
use crate::source::ledger::CountedCalls;
use crate::source::{Address, Opened};
use crate::support::clock::{self, Millis};

/// Labels, projects and models are not yet safe for a terminal.
#[derive(Clone, Debug, PartialEq)]
pub struct CostReport {
    pub period: Period,
    pub total: UsageTotal,
    pub ends: EndCounts,
    /// `crashes` and `incidents` are `None` if nobody watched at all, so that the history cannot know.
    pub crashes: Option<usize>,
    pub incidents: Option<usize>,
    pub remedies: usize,
    /// The totals by the start of each quarter of an hour in which something was spent.
    pub quarter_hours: BTreeMap<Millis, UsageTotal>,
    /// The totals by local date.
    pub days: BTreeMap<Date, UsageTotal>,
    pub runtimes: BTreeMap<String, UsageTotal>,
    pub projects: BTreeMap<Option<Box<str>>, UsageTotal>,
    pub models: BTreeMap<Option<Box<str>>, UsageTotal>,
    /// A session includes all the runs under it. The costliest is first.
    pub sessions: Vec<CostRow>,
    /// A run has only its own usage. The costliest is first.
    pub runs: Vec<CostRow>,
    pub warnings: Vec<String>,
    /// The sources that could not be read, each with the cause.
    pub failures: Vec<(Address, String)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EndCounts {
    pub done: usize,
    pub failed: usize,
    pub killed: usize,
    pub cut_off: usize,
}

/// A session or a run.
#[derive(Clone, Debug, PartialEq)]
pub struct CostRow {
    pub source: Address,
    pub id: Id,
    pub label: Option<Box<str>>,
    pub project: Option<Box<str>>,
    pub total: UsageTotal,
}

impl History {
    /// Reads every source's new transcripts, so it can take a while.
    pub fn cost_report(
        &self,
        sources: &[Opened],
        repairer: &Repairer,
        period: Period,
    ) -> CostReport {
        let mut report = CostReport::empty(period);
        let mut counted = CountedCalls::default();
        let mut spendings = Vec::new();
        for opened in sources {
            let address = opened.address();
            match opened.source.spending(period, &mut counted) {
                Ok(spending) => spendings.push((address, spending)),
                Err(error) => {
                    report.total.is_partial = true;
                    report
                        .failures
                        .push((address.clone(), format!("{error:#}")));
                    continue;
                }
            }
            match repairer.journal(opened) {
                Ok(mut entries) => {
                    entries.retain(|entry| period.contains(entry.at) && entry.undoes.is_none());
                    let results = entries.iter().flat_map(|entry| &entry.results);
                    report.remedies += results
                        .filter(|result| result.status == Status::Done)
                        .count();
                }
                Err(error) => report.warnings.push(format!("{address}: {error:#}")),
            }
        }
        remove_double_counted_sessions(&mut spendings);
        for (address, spending) in spendings {
            report.add_source(address, spending);
        }
        if report.quarter_hours.keys().next_back() > Some(&clock::now()) {
            let warning =
                "some calls have a time in the future, so a clock is wrong; they are counted";
            report.warnings.push(warning.into());
        }
        let mut day = None;
        for (&at, &spent) in &report.quarter_hours {
            day = day
                .filter(|&(_, end)| at < end)
                .or_else(|| clock::local_day(at));
            if let Some((date, _)) = day {
                *report.days.entry(date).or_default() += spent;
            }
        }
        report
            .sessions
            .sort_by(|one, other| other.total.compare_cost(&one.total));
        report
            .runs
            .sort_by(|one, other| other.total.compare_cost(&one.total));
        let addresses: Vec<Address> = sources
            .iter()
            .map(|opened| opened.address().clone())
            .collect();
        let from = period.from.unwrap_or(0);
        let until = period.until.min(clock::now());
        match self.overview(&addresses, from, until) {
            Ok(mut overview) => {
                for source in sources {
                    if let Err(error) = overview.add_records_of_host(source) {
                        report.warnings.push(format!("{error:#}"));
                    }
                }
                let unwatched: Millis = overview.gaps.iter().map(|gap| gap.until - gap.from).sum();
                let was_watched = unwatched < (until - from) * addresses.len() as Millis;
                let known = |count: usize| (was_watched || count > 0).then_some(count);
                report.crashes = known(overview.crashes.len());
                report.incidents = known(overview.incidents.len());
            }
            Err(error) => report.warnings.push(format!("{error:#}")),
        }
        report
    }
}

/// Some runs store only the total of another program's session. That session is left out, so that it is not counted twice.
fn remove_double_counted_sessions(spendings: &mut [(&Address, Spending)]) {
    let runs = spendings.iter().flat_map(|(_, spending)| &spending.runs);
    let mut summed_until = HashMap::default();
    for run in runs.filter(|run| !run.parts.is_empty()) {
        let until = run.facts.end.map_or(Millis::MAX, |(at, _)| at);
        summed_until.extend(
            run.facts
                .summed_sessions
                .iter()
                .map(|id| (id.clone(), until)),
        );
    }
    let runs = spendings
        .iter_mut()
        .flat_map(|(_, spending)| &mut spending.runs);
    for session in runs.filter(|run| run.facts.parent.is_none()) {
        // A person can go on in the session after its run has ended.
        if let Some(&until) = summed_until.get(&session.facts.id) {
            session.parts.retain(|part| part.at > until);
        }
    }
}

impl CostReport {
    pub fn empty(period: Period) -> Self {
        Self {
            period,
            total: UsageTotal::default(),
            ends: EndCounts::default(),
            crashes: None,
            incidents: None,
            remedies: 0,
            quarter_hours: BTreeMap::new(),
            days: BTreeMap::new(),
            runtimes: BTreeMap::new(),
            projects: BTreeMap::new(),
            models: BTreeMap::new(),
            sessions: Vec::new(),
            runs: Vec::new(),
            warnings: Vec::new(),
            failures: Vec::new(),
        }
    }

    /// The sentence for a report without any tokens.
    pub fn explain_no_usage(&self) -> &'static str {
        if self.total.is_partial {
            "The cost is unknown, because transcripts cannot be read."
        } else {
            "No model call was found."
        }
    }

    fn add_source(&mut self, source: &Address, spending: Spending) {
        let warnings = spending.warnings.iter();
        self.warnings
            .extend(warnings.map(|warning| format!("{source}: {warning}")));
        self.total.is_partial |= spending.may_lack_runs;
        let mut sessions = BTreeMap::new();
        for run in spending.runs {
            self.count_end(&run);
            if run.parts.is_empty() && !run.is_partial {
                continue;
            }
            let total = self.add_parts(&run);
            self.total += total;
            *self.runtimes.entry(spending.runtime.clone()).or_default() += total;
            *self.projects.entry(run.facts.project.clone()).or_default() += total;
            let cost_row = |id, label| CostRow {
                source: source.clone(),
                id,
                label,
                project: run.facts.project.clone(),
                total: UsageTotal::default(),
            };
            let session = sessions
                .entry(run.session.clone())
                .or_insert_with(|| cost_row(run.session.clone(), run.session_label.clone()));
            session.total += total;
            if run.facts.parent.is_some() {
                self.runs.push(CostRow {
                    total,
                    ..cost_row(run.facts.id.clone(), run.facts.label.clone())
                });
            }
        }
        self.sessions.extend(sessions.into_values());
    }

    /// Returns the run's total.
    fn add_parts(&mut self, run: &SpentRun) -> UsageTotal {
        let mut total = UsageTotal {
            is_partial: run.is_partial,
            ..UsageTotal::default()
        };
        for part in &run.parts {
            let spent = UsageTotal::from(part.usage);
            total += spent;
            *self.quarter_hours.entry(part.at).or_default() += spent;
            *self.models.entry(part.model.clone()).or_default() += spent;
        }
        total
    }

    fn count_end(&mut self, run: &SpentRun) {
        let ends = &mut self.ends;
        match run.facts.end.filter(|&(at, _)| self.period.contains(at)) {
            Some((_, EndKind::Done)) => ends.done += 1,
            Some((_, EndKind::Failed)) => ends.failed += 1,
            Some((_, EndKind::Killed)) => ends.killed += 1,
            Some((_, EndKind::CutOff)) => ends.cut_off += 1,
            None => {}
        }
    }
}

/// The entries of a table of totals, the costliest first.
pub fn costliest_first<Key>(totals: &BTreeMap<Key, UsageTotal>) -> Vec<(&Key, UsageTotal)> {
    let mut entries: Vec<_> = totals.iter().map(|(key, total)| (key, *total)).collect();
    entries.sort_by(|(_, one), (_, other)| other.compare_cost(one));
    entries
}
