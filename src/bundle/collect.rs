//! Gathers the files of a new bundle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use foldhash::HashSet;
use serde::Serialize;
use serde_json::{Value, json};

use super::archive::{self, BundleFiles};
use super::contents::{
    self, BundleManifest, MANIFEST_FILE, MAX_RUNS, MAX_SOURCES, ManifestSource, STATE_FILE,
    SourceCopy, VERSION,
};
use super::pseudonyms::Pseudonyms;
use super::{doctor, excerpt, redact, relatives};
use crate::history::{History, Moment, MomentKind, RunHistory};
use crate::model::activity::{LogPage, RunLog, Usage};
use crate::model::detail::Detail;
use crate::model::{Id, Report, Run};
use crate::present::json;
use crate::repair::Repairer;
use crate::runtimes;
use crate::source::{Address, Opened, Source};
use crate::support::home::Home;
use crate::support::secrets::SecretMask;

/// Reading a run's text opens its transcript, so only this many relatives get theirs.
const RELATIVES_WITH_TEXT: usize = 200;
const CALLS_PER_LOG: usize = 200;

pub struct BundleBuilder<'a> {
    home: &'a Home,
    repairer: &'a Repairer,
    history: &'a History,
    names: Pseudonyms,
    manifest: BundleManifest,
    files: BundleFiles,
}

/// What to tell the operator about one source in the bundle.
pub struct BundledSource {
    pub run_count: usize,
    /// The name of each run that was asked for, and its name in the bundle.
    pub renamed: Vec<(String, String)>,
    pub warnings: Vec<String>,
}

impl<'a> BundleBuilder<'a> {
    /// With `include_text`, the secrets in the configs of `sources` are masked in the text.
    pub fn new(
        home: &'a Home,
        repairer: &'a Repairer,
        history: &'a History,
        sources: &[Opened],
        include_text: bool,
    ) -> Result<Self> {
        let mut mask = None;
        if include_text {
            let mut secrets = Vec::new();
            for opened in sources {
                let values = runtimes::secret_values(opened.address(), home);
                secrets.extend(
                    values.context("cannot include text without knowing which secrets to mask")?,
                );
            }
            mask = Some(SecretMask::new(secrets));
        }
        Ok(Self {
            home,
            repairer,
            history,
            names: Pseudonyms::new(mask),
            manifest: BundleManifest {
                version: VERSION,
                unstrand: env!("CARGO_PKG_VERSION").into(),
                at: 0,
                includes_text: include_text,
                sources: Vec::new(),
            },
            files: BundleFiles::new(),
        })
    }

    /// Adds the runs in the rows `named`, with their relatives.
    pub fn add(
        &mut self,
        opened: &Opened,
        report: &Arc<Report>,
        named: &[usize],
    ) -> Result<BundledSource> {
        let position = self.manifest.sources.len();
        ensure!(
            position < MAX_SOURCES,
            "a bundle holds at most {MAX_SOURCES} sources"
        );
        let rows = relatives::of(report, named);
        let mut warnings = Vec::new();
        let copy = self.copy(opened, report, named, &rows, &mut warnings)?;

        // Findings quote labels and errors, so they are worked out again from the copy.
        let judged = runtimes::judge(Arc::clone(&copy.snapshot), report.at);
        let address = excerpt::placeholder_address();
        let findings = judged
            .findings
            .iter()
            .map(|finding| json::finding(&address, &judged, finding));
        let runs = (0..judged.runs().len()).map(|index| json::run(&address, &judged, index));
        let timelines = self.timelines(opened.address(), report, &rows, &mut warnings);

        let folder = contents::folder_of(position);
        let state = serde_json::to_vec(&copy)?;
        self.files.insert(format!("{folder}/{STATE_FILE}"), state);
        self.add_json(
            &format!("{folder}/findings.json"),
            &Vec::from_iter(findings),
        )?;
        self.add_json(&format!("{folder}/runs.json"), &Vec::from_iter(runs))?;
        self.add_json(&format!("{folder}/timelines.json"), &timelines)?;
        self.add_json(&format!("{folder}/journal.json"), &copy.journal)?;
        if opened.address().host.is_none() {
            let checkup = doctor::report(opened.address(), self.home, report, &mut self.names)?;
            self.add_json(&format!("{folder}/doctor.json"), &checkup)?;
        }

        let mut renamed = Vec::new();
        let mut named_ids = Vec::new();
        for &index in named {
            let run = report.run(index);
            let id = self.names.id(&run.id);
            let row = judged.index_of(&id).map(|index| &judged.rows[index]);
            if row.is_none_or(|row| row.code != report.rows[index].code) {
                warnings.push(format!("the bundle gives {} another finding", run.name()));
            }
            renamed.extend(row.map(|row| (run.name().to_owned(), row.run.name().to_owned())));
            named_ids.push(id.into());
        }
        self.manifest.at = self.manifest.at.max(report.at);
        self.manifest.sources.push(ManifestSource {
            runtime: judged.context().runtime.clone(),
            release: judged.context().release.clone(),
            runs: named_ids,
        });
        Ok(BundledSource {
            run_count: judged.runs().len(),
            renamed,
            warnings,
        })
    }

    pub fn write(mut self, path: &Path) -> Result<()> {
        let manifest = serde_json::to_vec_pretty(&self.manifest)?;
        self.files.insert(MANIFEST_FILE.into(), manifest);
        archive::write(path, &self.files, self.manifest.at)
    }

    fn add_json(&mut self, name: &str, value: &impl Serialize) -> Result<()> {
        self.files
            .insert(name.into(), serde_json::to_vec_pretty(value)?);
        Ok(())
    }

    fn copy(
        &mut self,
        opened: &Opened,
        report: &Report,
        named: &[usize],
        rows: &BTreeSet<usize>,
        warnings: &mut Vec<String>,
    ) -> Result<SourceCopy> {
        let ids: HashSet<&Id> = rows.iter().map(|&index| &report.run(index).id).collect();
        // The snapshot also has each run's earlier generations.
        let mut runs = report.snapshot.runs.clone();
        runs.retain(|run| ids.contains(&run.id));
        ensure!(
            runs.len() <= MAX_RUNS,
            "these runs have {} relatives, which is over a bundle's limit of {MAX_RUNS}",
            runs.len()
        );
        let mut details = read_details(&*opened.source, report, named, rows, warnings);
        let usage = details
            .iter()
            .filter(|(_, detail)| detail.usage != Usage::default())
            .map(|(index, detail)| (report.run(*index).id.clone(), Ok(detail.usage.into())));
        let mut context = report.context().clone();
        context.activities.usage = Arc::new(usage.collect());
        let mut copy = SourceCopy {
            snapshot: Arc::new(excerpt::snapshot(runs, context, &mut self.names)?),
            details: BTreeMap::new(),
            logs: BTreeMap::new(),
            journal: Vec::new(),
        };

        // A session's text is a person's conversation, so it goes in only if the session is named.
        details.retain(|(index, _)| named.contains(index) || !report.run(*index).is_session());
        for (index, detail) in details {
            let run_id = self.names.id(&report.run(index).run_id).into();
            copy.details
                .insert(run_id, excerpt::detail(detail, &mut self.names)?);
        }
        for &index in named {
            let run = report.run(index);
            match last_calls(&*opened.source, run) {
                Ok(log) => {
                    let log = redact::copy(&log, &mut self.names)?;
                    copy.logs.insert(self.names.id(&run.run_id).into(), log);
                }
                Err(error) => warnings.push(format!("no log of {}: {error:#}", run.name())),
            }
        }
        match self.repairer.journal(opened) {
            Ok(entries) => {
                for entry in entries {
                    copy.journal
                        .extend(excerpt::entry(entry, &ids, &mut self.names)?);
                }
            }
            Err(error) => warnings.push(format!("no journal entries: {error:#}")),
        }
        Ok(copy)
    }

    fn timelines(
        &mut self,
        address: &Address,
        report: &Report,
        rows: &BTreeSet<usize>,
        warnings: &mut Vec<String>,
    ) -> Vec<Value> {
        let rows: Vec<usize> = rows.iter().copied().collect();
        let histories = self
            .history
            .runs(address, report, &rows)
            .unwrap_or_else(|error| {
                warnings.push(format!("the timelines lack the history: {error:#}"));
                rows.iter()
                    .map(|&index| RunHistory::unrecorded(report, index))
                    .collect()
            });
        let mut timelines = Vec::new();
        for (index, history) in rows.into_iter().zip(histories) {
            let moments: Vec<_> = history
                .moments
                .into_iter()
                .map(|moment| self.moment(moment))
                .collect();
            timelines
                .push(json!({"id": self.names.id(&report.run(index).id), "timeline": moments}));
        }
        timelines
    }

    fn moment(&mut self, moment: Moment) -> Value {
        match &moment.kind {
            MomentKind::Remedy(remedy) => json!({
                "at": moment.at,
                "what": format!("{}: {}", remedy.action.word(), remedy.status.word()),
                "who": self.names.replace("user", &remedy.who),
                "reason": remedy.reason.as_deref().map(|reason| self.names.text(reason)),
            }),
            // These descriptions contain no private text, so they are kept as they are.
            MomentKind::Transition(_) | MomentKind::Opened { .. } | MomentKind::Resolved { .. } => {
                json!({"at": moment.at, "what": moment.describe()})
            }
        }
    }
}

/// The details of the named rows, and of some of their relatives: sessions and unsettled runs first.
fn read_details(
    source: &dyn Source,
    report: &Report,
    named: &[usize],
    rows: &BTreeSet<usize>,
    warnings: &mut Vec<String>,
) -> Vec<(usize, Detail)> {
    let mut relatives = Vec::from_iter(rows.iter().filter(|index| !named.contains(index)));
    relatives.sort_by_key(|&&index| report.rows[index].settled && !report.run(index).is_session());
    relatives.truncate(RELATIVES_WITH_TEXT);
    let mut details = Vec::new();
    for &index in named.iter().chain(relatives) {
        let run = report.run(index);
        match source.detail(run) {
            Ok(detail) => details.push((index, detail)),
            Err(error) => warnings.push(format!("no text of {}: {error:#}", run.name())),
        }
    }
    details
}

fn last_calls(source: &dyn Source, run: &Run) -> Result<LogPage> {
    let mut log = RunLog::default();
    loop {
        let page = source.log(run, &log.next)?;
        let is_last = !page.has_more || page.next == log.next;
        let is_command = page.is_command;
        log.update(page);
        if is_last {
            let older = log.calls.len().saturating_sub(CALLS_PER_LOG);
            let older_model_calls = log.model_calls.len().saturating_sub(CALLS_PER_LOG);
            return Ok(LogPage {
                calls: log.calls.split_off(older),
                model_calls: log.model_calls.split_off(older_model_calls),
                is_command,
                ..LogPage::default()
            });
        }
    }
}
