//! The facts about one run that `show`, the pane and the detail view print.

use super::facts::{Facts, Phrase, Tone, join};
use super::words::{self, excerpt, ticking};
use super::{activity, cells, groups};
use crate::model::detail::Detail;
use crate::model::totals::UsageTotal;
use crate::model::{Finding, Report, Role, Run};
use crate::support::clock::{Millis, date_time, time_of_day};

/// One row of a report, at a time by its source's clock.
#[derive(Clone, Copy)]
pub struct ShownRun<'a> {
    pub report: &'a Report,
    pub row: usize,
    pub now: Millis,
    /// The run's task, result and transcript, once they have been read.
    pub detail: Option<&'a Detail>,
}

impl<'a> ShownRun<'a> {
    pub fn run(self) -> &'a Run {
        self.report.run(self.row)
    }

    pub fn finding(self) -> Option<&'a Finding> {
        self.report.finding_of(self.row)
    }

    /// Whether the run is live, and what it does is known.
    pub fn is_at_work(self) -> bool {
        let is_cut_off = self.report.rows[self.row].cut_off_at.is_some();
        self.run().is_live() && !is_cut_off && self.report.activity(self.row).is_some()
    }

    /// The run's name and verdict. A finding leads with its plain cause.
    pub fn title(self) -> Vec<Phrase> {
        let name = Tone::Strong.of(excerpt(&words::name(self.run()), 40));
        let Some(finding) = self.finding() else {
            return vec![name, cells::verdict(self.report, self.row, self.now).into()];
        };
        let row = &self.report.rows[self.row];
        let code = row.code.unwrap_or(finding.code);
        if row.abandoned {
            return vec![
                name,
                code.plain_cause().label().into(),
                Tone::Quiet.of("abandoned"),
            ];
        }
        let tone = Tone::from(row.verdict);
        let age = ticking(cells::finding_age(self.report, self.row, finding, self.now));
        let cause = code.plain_cause().label();
        let verdict = format!("{} {age}", row.verdict.word());
        let mut title = vec![name, tone.of(cause), tone.of(verdict)];
        title.extend((cause != code.name()).then(|| Tone::Quiet.of(code.name())));
        title
    }

    /// Explains the run's finding, or that of the run which it waits on.
    pub fn explanation(self) -> Option<String> {
        let finding = self.finding()?;
        if finding.index == self.row {
            return Some(finding.summary.clone());
        }
        let cause = excerpt(self.report.run(finding.index).name(), 40);
        let relation = if self.report.rows[self.row].code == Some(finding.code) {
            "As with"
        } else {
            "It waits on"
        };
        Some(format!("{relation} {cause}: {}", finding.summary))
    }

    /// Adds why the run has stopped, or else what it is doing.
    pub fn add_state(self, facts: &mut Facts) {
        if let Some(at) = self.report.rows[self.row].cut_off_at {
            let time = time_of_day(at);
            let text = format!("Nothing runs this any more. It last moved at {time}.");
            facts.text("State", Tone::Bad.of(text));
        }
        let error = self.run().error();
        facts.each("Error", error.map(|error| Tone::Warning.of(error)));
        facts.each("Doing", self.doing());
    }

    /// What a running run is doing and since when, or why that is unknown.
    fn doing(self) -> Option<Phrase> {
        if !self.run().is_unended() || self.run().is_idle() {
            return None;
        }
        let Some(mut doing) = activity::doing(self.report, self.row) else {
            let why = self.report.why_activity_is_unknown(self.row)?;
            return Some(Tone::Quiet.of(format!("unknown, because {why}")));
        };
        let activity = self.report.activity(self.row)?;
        if let Some(since) = activity.since {
            doing.text = format!(
                "{}, since {}",
                excerpt(&doing.text, 200),
                time_of_day(since)
            );
        }
        Some(doing)
    }

    /// Adds the run's own usage and, if the runs under it have used anything, its `total` with theirs.
    pub fn add_usage(self, facts: &mut Facts, total: Option<UsageTotal>) {
        let from_detail = self.detail.map(|detail| detail.usage);
        let own = self.report.usage(self.row).or(from_detail);
        let own = own.unwrap_or_default();
        facts.each("Own usage", activity::usage(own.into()));
        let total = total.filter(|total| total.usage.tokens() > own.tokens());
        facts.each("Total usage", total.and_then(activity::usage));
    }

    /// Adds the run's ids, and its place among other runs.
    pub fn add_identity(self, facts: &mut Facts, source: &str) {
        let run = self.run();
        facts.text("Id", &*run.id);
        if run.run_id != run.id {
            let generation = run.generation;
            facts.text(
                "Run id",
                format!("{} (generation {generation})", run.run_id),
            );
        }
        facts.text("Source", source);
        facts.text("Runtime", self.report.runtime_of(run));
        if let Some(workspace) = &run.workspace {
            facts.each("Project", workspace.project.as_deref());
            facts.each("Branch", workspace.branch.as_deref());
            facts.each("Resume with", workspace.resume_command.as_deref());
        }
        if !run.is_session() {
            facts.text("Session", &*run.session);
            facts.text("Parent", self.parent());
        }
        facts.each("Group", self.group());
        facts.text("Role", role(run));
        facts.text("Created", date_time(run.first_created_at()));
        facts.each(
            "Backend",
            self.detail.and_then(|detail| detail.cli_backend.as_deref()),
        );
    }

    /// The runtime, the project and the branch.
    pub fn place(self) -> Vec<Phrase> {
        let workspace = self.run().workspace.as_deref();
        let branch = workspace.and_then(|workspace| workspace.branch.as_deref());
        let mut phrases = vec![Tone::Quiet.of(self.report.runtime_of(self.run()))];
        phrases.extend(words::project(self.run()).map(Phrase::from));
        phrases.extend(branch.map(|branch| Tone::Quiet.of(format!("on {}", excerpt(branch, 40)))));
        phrases
    }

    fn parent(self) -> String {
        let session = &self.run().requester;
        match self.report.parent_run(self.row) {
            Some(parent) => format!("{} ({session})", parent.name()),
            None => session.to_string(),
        }
    }

    fn group(self) -> Option<String> {
        let id = self.run().group()?;
        let all = self.report.groups();
        let group = all.iter().find(|group| group.members.contains(&self.row))?;
        let progress = join(&groups::progress(group.progress), ", ");
        Some(format!("{id}: {progress}"))
    }

    /// What each of the runtime's own status views would answer, and whether they disagree.
    pub fn own_views(self) -> (Vec<Phrase>, bool) {
        if self.run().is_session() {
            return (Vec::new(), false);
        }
        let surfaces = crate::runtimes::surfaces(self.report, self.row);
        let disagree = surfaces.disagree();
        let tone = if disagree { Tone::Warning } else { Tone::Plain };
        let mut answers: Vec<_> = surfaces
            .named()
            .map(|(view, answer)| tone.of(format!("{view}: {answer}")))
            .collect();
        if disagree {
            answers.push(Tone::Bad.of("≠ disagree"));
        }
        (answers, disagree)
    }

    /// Adds the answers of [`Self::own_views`], if the runtime has such views.
    pub fn add_own_views(self, facts: &mut Facts) {
        let (answers, _) = self.own_views();
        if !answers.is_empty() {
            facts.line("Reported as", answers);
        }
    }
}

fn role(run: &Run) -> &'static str {
    match &run.role {
        Role::Collector(collector) if collector.has_schema => {
            "collector with a schema; its parent fetches the result"
        }
        Role::Collector(_) => "collector; its parent fetches the result",
        Role::Announce => "announces its result to its parent",
        Role::Quiet => "announces nothing",
        Role::Session {
            is_interactive: true,
        } => "top-level session, in which a person types",
        Role::Session { .. } => "top-level session",
    }
}
