//! What `doctor` says about one store, and the checks that fit every runtime.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use rustix::fs::{Access, access};
use serde::Serialize;
use serde_json::Value;

use crate::model::{Report, Snapshot};
use crate::source::{Address, Source};
use crate::support::clock::Millis;
use crate::support::home::Home;
use crate::support::text::count;

pub struct CheckupOptions<'a> {
    /// What the caller has just read of the store, which then is not read again.
    pub report: Option<Arc<Report>>,
    pub home: &'a Home,
    pub at: Millis,
    /// With this, nothing logs in.
    pub read_only: bool,
    pub allow_untested: bool,
    /// The installation in this directory is judged in place of the one that wrote the store.
    pub package: Option<&'a Path>,
}

impl CheckupOptions<'_> {
    pub fn report_of(
        &self,
        source: &dyn Source,
        judge: impl FnOnce(Arc<Snapshot>, Millis) -> Report,
    ) -> Result<Arc<Report>> {
        match &self.report {
            Some(report) => Ok(Arc::clone(report)),
            None => Ok(Arc::new(judge(source.snapshot()?, self.at))),
        }
    }
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkup {
    pub source: String,
    pub kind: String,
    /// The release that the defects are judged for.
    pub release: Option<String>,
    pub release_row: Option<ReleaseRow>,
    /// The directory and the release of the installation that was read.
    pub package: Option<Value>,
    pub readable: bool,
    pub checks: Vec<SetupCheck>,
    pub defects: Vec<Defect>,
    pub workarounds: Vec<Workaround>,
}

impl Checkup {
    /// Has the checks of the store and of our journal. `report` is the outcome of reading the store.
    pub fn new(address: &Address, report: &Result<Arc<Report>>, home: &Home) -> Self {
        let context = report.as_ref().ok().map(|report| report.context());
        Self {
            source: address.to_string(),
            kind: address.runtime.clone(),
            release: context.and_then(|context| context.release.clone()),
            readable: report.is_ok(),
            checks: vec![check_store(report), check_journal(home)],
            ..Self::default()
        }
    }

    /// Whether there is no fault, and every defect is known to be absent.
    pub fn is_clear(&self) -> bool {
        let may_be_present = |defect: &Defect| {
            matches!(defect.status, DefectStatus::Present | DefectStatus::Unknown)
        };
        let is_fault = |check: &SetupCheck| check.status == CheckStatus::Fault;
        !self.defects.iter().any(may_be_present) && !self.checks.iter().any(is_fault)
    }
}

/// The store's row in its runtime's table of releases.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseRow {
    /// The releases that the row covers.
    pub releases: String,
    /// A login may have corrected these since the table was written.
    pub features: Vec<String>,
    /// The releases of this row whose real gateways ran our tests.
    pub proven_on: &'static [&'static str],
    /// What is known about the row, and how, as a sentence.
    pub evidence: String,
}

#[derive(Debug, Serialize)]
pub struct Defect {
    /// The code of the finding that the defect causes.
    pub code: &'static str,
    pub summary: &'static str,
    pub status: DefectStatus,
    pub evidence: String,
    /// How many findings with this code the store has now. An upgrade clears none of them.
    pub findings: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum DefectStatus {
    Present,
    Fixed,
    /// The release lacks the feature that has the defect.
    #[strum(to_string = "n/a")]
    NotApplicable,
    Unknown,
}

#[derive(Debug, Serialize)]
pub struct Workaround {
    pub workaround: &'static str,
    pub advice: WorkaroundAdvice,
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum WorkaroundAdvice {
    Keep,
    Drop,
    #[strum(to_string = "n/a")]
    NotApplicable,
}

#[derive(Debug, Serialize)]
pub struct SetupCheck {
    pub name: &'static str,
    pub status: CheckStatus,
    pub detail: String,
    /// What to do about a warning or a fault.
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CheckStatus {
    Ok,
    /// Watching works, but some remedy may not.
    Warning,
    #[strum(to_string = "FAULT")]
    Fault,
}

pub fn ok(name: &'static str, detail: impl Into<String>) -> SetupCheck {
    SetupCheck {
        name,
        status: CheckStatus::Ok,
        detail: detail.into(),
        fix: None,
    }
}

pub fn warning(
    name: &'static str,
    detail: impl Into<String>,
    fix: impl Into<String>,
) -> SetupCheck {
    SetupCheck {
        status: CheckStatus::Warning,
        fix: Some(fix.into()),
        ..ok(name, detail)
    }
}

pub fn fault(name: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> SetupCheck {
    SetupCheck {
        status: CheckStatus::Fault,
        ..warning(name, detail, fix)
    }
}

fn check_store(report: &Result<Arc<Report>>) -> SetupCheck {
    let report = match report {
        Ok(report) => report,
        Err(error) => {
            let fix = "name the state directory with --state-dir, and run as its owner; if the store is corrupt, restore a backup";
            return fault("store", format!("{error:#}"), fix);
        }
    };
    let runs = count(report.counts.runs, "run");
    let summary = format!("{runs}, {} stranded", report.counts.stranded);
    let warnings = &report.context().warnings;
    if warnings.is_empty() {
        return ok("store", summary);
    }
    let detail = format!("{summary}; {}", warnings.join("; "));
    warning("store", detail, "some findings may be missed")
}

fn check_journal(home: &Home) -> SetupCheck {
    let mut folders = home.state.ancestors();
    let nearest = folders.find(|path| path.exists()).unwrap_or(Path::new("."));
    if nearest.is_dir() && access(nearest, Access::WRITE_OK | Access::EXEC_OK).is_ok() {
        return ok("journal", home.state.display().to_string());
    }
    fault(
        "journal",
        format!("{} cannot be written", home.state.display()),
        "no remedy runs without its journal; point XDG_STATE_HOME at a folder that you can write",
    )
}
