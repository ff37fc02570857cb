//! `list`: every run, with its execution, completion, inbox, pending descendants and activity.

use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;

use super::overview::{Envelope, headline};
use super::{App, Exit, output, select};
use crate::model::activity::UsageScope;
use crate::model::totals::{UsageTotal, UsageTotals};
use crate::model::{Flaw, Report, Verdict};
use crate::monitor::{self, Watched};
use crate::present::filter::Filter;
use crate::present::json::{self, Lazy};
use crate::present::order::SortOrder;
use crate::present::outline::Outline;
use crate::present::{activity_json, run_table};
use crate::source::{Address, Source};
use crate::support::clock::Since;

#[derive(clap::Args, Default)]
pub struct ListArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Only the stranded runs
    #[arg(long)]
    stranded: bool,
    /// Only the runs that are queued, running or waiting, that owe a result, or that have a finding
    #[arg(long)]
    active: bool,
    /// Only the runs that have not ended, or that ended within this time, such as 1h, or after this time
    #[arg(long, value_name = "WHEN")]
    since: Option<Since>,
    /// Only the runs that match, as after / in the monitor: 'timeout is:failed group:review'
    #[arg(long, value_name = "WORDS", value_parser = Filter::parse)]
    filter: Option<Filter>,
    /// Add each run's tool calls, tokens and cost; this reads every transcript
    #[arg(long)]
    usage: bool,
}

/// The rows of one source that are listed.
struct Listing<'a> {
    address: &'a Address,
    report: &'a Arc<Report>,
    is_shown: Vec<bool>,
    /// Present with `--usage`.
    totals: Option<UsageTotals<'a>>,
}

pub fn run(app: &App, args: ListArgs) -> Result<Exit> {
    print(app, &app.sources()?, args)
}

pub fn print(app: &App, sources: &[Arc<dyn Source>], args: ListArgs) -> Result<Exit> {
    let filter = args.filter.clone().unwrap_or_default();
    let watched = if args.usage {
        monitor::read_all_with_usage(sources, app.clock, UsageScope::All)
    } else if args.json {
        // The JSON has the number of each running run's tool calls.
        monitor::read_all_with_usage(sources, app.clock, UsageScope::Running)
    } else {
        monitor::read_all(sources, app.clock)
    };
    let exit = output::print_read_failures(&watched);
    select::check_filter(&watched, &filter)?;
    let listings: Vec<Listing> = watched
        .iter()
        .filter_map(|one| {
            Some(Listing::new(
                &one.address,
                one.report.as_ref()?,
                &args,
                &filter,
            ))
        })
        .collect();
    if !args.json {
        print_tables(&listings, !filter.is_empty())?;
    } else if !listings.is_empty() {
        print_json(app, &watched, &listings)?;
    }
    Ok(exit)
}

fn print_tables(listings: &[Listing], is_filtered: bool) -> Result<()> {
    let mut total: Option<UsageTotal> = None;
    for listing in listings {
        listing.print_table()?;
        if let Some(totals) = &listing.totals {
            *total.get_or_insert_default() += totals.source;
        }
    }
    total.map_or(Ok(()), |total| {
        let scope = if is_filtered {
            " of all runs, listed or not"
        } else {
            ""
        };
        output::say(&format!("total{scope}  {}", run_table::usage_words(total)))
    })
}

fn print_json(app: &App, watched: &[Watched], listings: &[Listing]) -> Result<()> {
    #[derive(Serialize)]
    struct ListBody<Runs> {
        runs: Runs,
        sessions: Vec<serde_json::Value>,
        groups: Vec<serde_json::Value>,
    }
    let body = ListBody {
        runs: Lazy(|| listings.iter().flat_map(Listing::runs_as_json)),
        sessions: listings
            .iter()
            .flat_map(Listing::sessions_as_json)
            .collect(),
        groups: listings.iter().flat_map(Listing::groups_as_json).collect(),
    };
    output::json(&Envelope::new(app, watched, body))
}

impl ListArgs {
    fn admits(&self, report: &Report, index: usize) -> bool {
        let row = &report.rows[index];
        // A task without a run is listed only once it has a finding.
        let is_bare_task = row.run.flaw.as_deref() == Some(&Flaw::TaskOnly);
        let is_dormant = row.run.is_session() && !row.run.is_live();
        let is_active = (!row.run.is_finished() && !row.superseded && !is_dormant)
            || report.is_owed(index)
            || row.verdict != Verdict::Ok;
        let is_recent = |since: Since| {
            (row.run.is_unended() && !row.superseded && !is_dormant)
                || row.run.last_moment() >= since.time(report.at)
        };
        (!is_bare_task || row.verdict != Verdict::Ok)
            && (!self.stranded || row.verdict == Verdict::Stranded)
            && (!self.active || is_active)
            && self.since.is_none_or(is_recent)
    }
}

impl<'a> Listing<'a> {
    fn new(
        address: &'a Address,
        report: &'a Arc<Report>,
        args: &ListArgs,
        filter: &Filter,
    ) -> Self {
        let admits_source = filter.admits_source(&address.to_string());
        let is_shown = |index| {
            admits_source
                && args.admits(report, index)
                && (filter.is_empty() || filter.admits_row(report, index))
        };
        Self {
            address,
            report,
            is_shown: (0..report.rows.len()).map(is_shown).collect(),
            totals: args.usage.then(|| UsageTotals::of(report)),
        }
    }

    fn print_table(&self) -> Result<()> {
        output::say(&headline(&self.address.short(), self.report))?;
        let outline = Outline::build(Arc::clone(self.report), SortOrder::OpenLast, None);
        let lines = run_table::lines(&outline, &self.is_shown, self.totals.is_some());
        output::print(|out| lines.iter().try_for_each(|line| writeln!(out, "{line}")))
    }

    fn runs_as_json(&self) -> impl Iterator<Item = serde_json::Value> {
        let shown = (0..self.report.runs().len()).filter(|&index| self.is_shown[index]);
        shown.map(|index| {
            let mut run = json::run(self.address, self.report, index);
            if self.totals.is_some() {
                let usage = self.report.usage(index).unwrap_or_default();
                run["activity"] = activity_json::activity(self.report, index);
                run["usage"] = activity_json::usage(usage);
            }
            run
        })
    }

    /// A session is listed if it matches, or if one of the runs directly under it does.
    fn sessions_as_json(&self) -> impl Iterator<Item = serde_json::Value> {
        let report = self.report;
        report
            .sessions()
            .filter(|&index| {
                self.is_shown[index] || report.children(index).any(|run| self.is_shown[run])
            })
            .map(|index| {
                let mut session = json::session(self.address, report, index);
                if self.totals.is_some() {
                    session["usage"] =
                        activity_json::usage(report.usage(index).unwrap_or_default());
                }
                session
            })
    }

    /// A group is listed whole if any of its members is.
    fn groups_as_json(&self) -> impl Iterator<Item = serde_json::Value> {
        let mut groups = self.report.groups();
        groups.retain(|group| group.members.iter().any(|&member| self.is_shown[member]));
        groups
            .into_iter()
            .map(|group| activity_json::group(self.address, &group, self.totals.as_ref()))
    }
}
