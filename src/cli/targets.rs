//! The arguments that choose the runs of a remedy.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use clap::builder::NonEmptyStringValueParser;
use foldhash::HashSet;

use super::select;
use crate::model::plan::{self, Action, KillScope};
use crate::model::{Code, Flaw, Id, Lookup, Report, Run};
use crate::monitor::Watched;
use crate::present::filter::Filter;
use crate::repair::Refused;
use crate::support::{shell, text};

#[derive(clap::Args, Default)]
pub struct Targets {
    /// A run's id, the start of its id, or its label
    #[arg(value_name = "RUN", required_unless_present_any = ["all", "code", "filter"])]
    pub runs: Vec<String>,
    /// Every run whose finding this command clears; never a healthy run
    #[arg(long)]
    pub all: bool,
    /// Every run with this finding; repeatable
    #[arg(long, value_name = "CODE")]
    pub code: Vec<Code>,
    /// Every run that matches these words, as in the monitor: "review is:stranded"
    #[arg(long, value_name = "WORDS", value_parser = Filter::parse)]
    pub filter: Option<Filter>,
    #[arg(skip)]
    pub family: Family,
}

/// The children of one parent, or one group of them. Only `kill` and `retry` have these flags.
#[derive(clap::Args, Default)]
pub struct Family {
    /// The members of this group: for kill, all that have not ended; for retry, all that failed
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    group: Option<String>,
    /// The same for the runs of this session; with --group, the group's parent
    #[arg(long, value_name = "SESSION", value_parser = NonEmptyStringValueParser::new())]
    parent: Option<String>,
    /// The caller's session in the engine.
    #[arg(skip)]
    pub own_session: Option<Id>,
}

impl Targets {
    /// Whether a flag selects runs that are not named.
    pub fn has_selector(&self) -> bool {
        self.all
            || !self.code.is_empty()
            || self.filter.is_some()
            || self.family.group.is_some()
            || self.family.parent.is_some()
    }

    /// For each source, the remedies that are meant. Without an action, each is that of a finding,
    /// for the run that causes it.
    pub fn remedies<'a>(
        &self,
        watched: &'a [Watched],
        action: Option<Action>,
    ) -> Result<Vec<Vec<(Action, &'a Run)>>> {
        let mut remedies = vec![Vec::new(); watched.len()];
        let mut seen = HashSet::default();
        for (source, report, index) in self.select(watched, action)? {
            let own = report
                .finding_of(index)
                .map(|finding| (finding.action, finding.index));
            if let Some((action, index)) = action.map(|action| (action, index)).or(own)
                && seen.insert((source, index))
            {
                remedies[source].push((action, report.run(index)));
            }
        }
        Ok(remedies)
    }

    /// The rows that the flags select, and then those that are named, each with its source's position.
    fn select<'a>(
        &self,
        watched: &'a [Watched],
        action: Option<Action>,
    ) -> Result<Vec<(usize, &'a Report, usize)>> {
        if let Some(filter) = &self.filter {
            select::check_filter(watched, filter)?;
        }
        let mut selected = Vec::new();
        for (source, report, rows) in self.candidates(watched, action)? {
            let name = watched[source].address.to_string();
            let rows = rows
                .into_iter()
                .filter(|&index| self.selects(action, &name, report, index));
            selected.extend(rows.map(|index| (source, report, index)));
        }
        for query in &self.runs {
            let found = select::one(watched, query)?;
            if action.is_none() && found.report.finding_of(found.index).is_none() {
                let name = text::line(found.report.run(found.index).name());
                let advice = if found.report.is_owed(found.index) {
                    " yet; `redeliver` gives its parent the result now"
                } else {
                    ", so there is nothing to fix"
                };
                bail!(Refused(format!("{name} has no finding{advice}")));
            }
            selected.push((found.source, found.report, found.index));
        }
        Ok(selected)
    }

    /// The group or the session that a kill of this run must leave empty, if the flags name all of it.
    pub fn kill_scope(&self, action: Action, run: &Run) -> Option<KillScope> {
        let is_narrowed = self.all || !self.code.is_empty() || self.filter.is_some();
        if action != Action::Kill || is_narrowed || !self.family.includes(run) {
            return None;
        }
        match (&self.family.group, &self.family.parent) {
            (Some(_), _) => Some(KillScope::Group),
            (None, Some(_)) => Some(KillScope::Session),
            (None, None) => None,
        }
    }

    /// The rows that the flags choose among, with the position of their source.
    fn candidates<'a>(
        &self,
        watched: &'a [Watched],
        action: Option<Action>,
    ) -> Result<Vec<SourceRows<'a>>> {
        if self.family.group.is_some() || self.family.parent.is_some() {
            return Ok(Vec::from_iter(self.family.find(watched, action)?));
        }
        if !self.all && self.code.is_empty() && self.filter.is_none() {
            return Ok(Vec::new());
        }
        let every_row = |(source, report): (usize, &'a Report)| {
            (source, report, Vec::from_iter(0..report.runs().len()))
        };
        Ok(reports(watched).map(every_row).collect())
    }

    /// Whether every one of `--all`, `--code` and `--filter` that was given accepts this row.
    fn selects(
        &self,
        action: Option<Action>,
        source_name: &str,
        report: &Report,
        index: usize,
    ) -> bool {
        if report.rows[index].abandoned {
            return false;
        }
        // A record that was too large to read may be healthy, so it is selected only by name.
        if let Some(Flaw::Oversize(_)) = report.run(index).flaw.as_deref() {
            return false;
        }
        let has_code = report.rows[index]
            .code
            .is_some_and(|code| self.code.contains(&code));
        let passes =
            |filter: &Filter| filter.admits_source(source_name) && filter.admits_row(report, index);
        let is_recommended = recommended_action(report, index)
            .is_some_and(|own| action.is_none_or(|action| action == own));
        (!self.all || is_recommended)
            && (has_code || self.code.is_empty())
            && self.filter.as_ref().is_none_or(passes)
    }

    /// Says what the flags have left out, although the operator may expect it to be selected.
    pub fn left_out(&self, watched: &[Watched], action: Option<Action>) -> Vec<String> {
        let undecided = self.undecided(watched, action);
        Vec::from_iter(
            undecided
                .into_iter()
                .chain(self.sessions_with_findings(watched, action)),
        )
    }

    /// A person may be working in a session, so no flag selects one.
    fn sessions_with_findings(
        &self,
        watched: &[Watched],
        action: Option<Action>,
    ) -> Option<String> {
        let is_about_findings = self.all || !self.code.is_empty() || action.is_none();
        let is_in_family = self.family.group.is_some() || self.family.parent.is_some();
        if !is_about_findings || !self.has_selector() || is_in_family {
            return None;
        }
        let mut keys = Vec::new();
        for (source, report) in reports(watched) {
            let source_name = watched[source].address.to_string();
            for index in report.sessions() {
                let is_named = |name: &String| matches!(report.lookup(name), Lookup::Found { rows, .. } if rows.contains(&index));
                if recommended_action(report, index).is_some()
                    && !self.runs.iter().any(is_named)
                    && self.selects(action, &source_name, report, index)
                {
                    keys.push(text::line(&report.run(index).id));
                }
            }
        }
        (!keys.is_empty()).then(|| {
            format!(
                "This leaves {} with a finding, because a session must be named: {}",
                text::count(keys.len(), "session"),
                text::clip(&keys.join(", "), 500),
            )
        })
    }

    /// Names the runs that `kill --all` may have missed. A collector is to be killed only if it has
    /// no answer, and some transcripts may not have been searched.
    fn undecided(&self, watched: &[Watched], action: Option<Action>) -> Option<String> {
        if !self.all || action != Some(Action::Kill) {
            return None;
        }
        let mut names = Vec::new();
        for (source, report) in reports(watched) {
            let source_name = watched[source].address.to_string();
            for (index, row) in report.runs().iter().enumerate() {
                if row.run.lacks_record()
                    && row.run.completion.recoverable.is_none()
                    && self.selects(Some(Action::Admit), &source_name, report, index)
                {
                    names.push(text::line(row.run.name()));
                }
            }
        }
        if names.is_empty() {
            return None;
        }
        Some(format!(
            "--all leaves {} whose transcript has not been searched for an answer; run it again, or name them: {}",
            text::count(names.len(), "stranded collector"),
            text::clip(&names.join(", "), 500),
        ))
    }

    /// `--all` is easily read as "all runs", so an empty selection says what it means.
    pub fn explain_no_match(&self, action: Option<Action>) -> String {
        let Some(action) = action else {
            return "No finding matches.".into();
        };
        if !self.all {
            return "No run matches.".into();
        }
        let mut text = format!(
            "No run matches. --all selects only the runs whose finding recommends `{}`.",
            action.word()
        );
        if action == Action::Kill {
            text += " To kill healthy runs, name them, or use --group, --parent or --filter is:running.";
        }
        text
    }
}

type SourceRows<'a> = (usize, &'a Report, Vec<usize>);

fn reports(watched: &[Watched]) -> impl Iterator<Item = (usize, &Report)> {
    watched
        .iter()
        .enumerate()
        .filter_map(|(source, one)| Some((source, one.report.as_deref()?)))
}

fn recommended_action(report: &Report, index: usize) -> Option<Action> {
    let finding = report.finding_of(index)?;
    (finding.index == index).then_some(finding.action)
}

impl Family {
    /// The runs that the action applies to, in the one family that is meant. `None` if there are none.
    fn find<'a>(
        &self,
        watched: &'a [Watched],
        action: Option<Action>,
    ) -> Result<Option<SourceRows<'a>>> {
        let mut exists = false;
        let mut open = Vec::new();
        let mut choices = String::new();
        // Scripts in several directories can use one group name, and each means its own group.
        let own_session = self.own_session.as_ref().filter(|own| {
            let has_member = |(_, report): (_, &Report)| {
                (report.spawned_by(own).iter()).any(|&index| self.includes(report.run(index)))
            };
            reports(watched).any(has_member)
        });
        for (source, report) in reports(watched) {
            let runs = report.runs().iter().map(|row| &*row.run);
            let members = runs.filter(|run| {
                self.includes(run) && own_session.is_none_or(|own| *own == run.requester)
            });
            for parent in BTreeSet::from_iter(members.map(|run| &*run.requester)) {
                exists = true;
                let rows = match &self.group {
                    _ if action == Some(Action::Retry) => self.failed_runs(report, parent),
                    Some(group) => plan::group_runs(report, parent, group),
                    None => plan::session_runs(report, parent),
                };
                if !rows.is_empty() {
                    let address = &watched[source].address;
                    choices += &format!("\n  --parent {}  on {address}", shell::quote(parent));
                    open.push((source, report, rows));
                }
            }
        }
        let name = self.describe();
        if !exists {
            bail!(
                "no run belongs to {name}; `unstrand list --json` shows each run's group and parent"
            );
        }
        if open.len() > 1 {
            bail!("{name} is ambiguous; name one of these parents, and its source:{choices}");
        }
        Ok(open.pop())
    }

    fn failed_runs(&self, report: &Report, parent: &str) -> Vec<usize> {
        let mut rows = report.spawned_by(parent).to_vec();
        rows.retain(|&index| self.includes(report.run(index)));
        if self.group.is_some() {
            plan::keep_latest_job(report, &mut rows);
        }
        rows.retain(|&index| {
            let run = report.run(index);
            !report.rows[index].superseded
                && (run.has_failed()
                    || run.is_killed()
                    || report.rows[index].code == Some(Code::SupervisorLost))
        });
        rows
    }

    fn includes(&self, run: &Run) -> bool {
        let group = run.group();
        let in_group = self.group.is_none() || self.group.as_deref() == group;
        let parent = self.parent.as_deref();
        in_group && parent.is_none_or(|parent| *parent == *run.requester)
    }

    fn describe(&self) -> String {
        let group = self.group.iter().map(|id| format!("the group {id:?}"));
        let parent = self.parent.iter().map(|key| format!("the session {key:?}"));
        Vec::from_iter(group.chain(parent)).join(" of ")
    }
}

impl clap::ValueEnum for Code {
    fn value_variants<'a>() -> &'a [Self] {
        Self::ALL
    }

    fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
        Some(self.name().into())
    }
}
