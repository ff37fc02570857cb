//! Checks a set-up, and says which known defects its OpenClaw has. It starts no model turn.

mod checks;
mod defects;
mod package;
mod probes;
#[cfg(test)]
mod release_docs;
mod release_row;
#[cfg(test)]
mod tests;
mod workarounds;

use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

pub use package::Package;

use super::gateway::{GatewayLink, Scope};
use super::state_db::AnchorOnly;
use super::{OpenClawRuntime, OpenClawStore, read};
use crate::model::{self, Report};
use crate::source::{Access, LocalSource, ReadSettings, Source};
use crate::support::clock::Millis;
use crate::support::home::Home;
use checks::{CheckStatus, SetupCheck};
use defects::Defect;
use probes::DefectStatus;
use release_row::ReleaseRow;
use workarounds::Workaround;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkup {
    pub source: String,
    /// The release that the defects are judged for.
    pub release: Option<String>,
    pub release_row: Option<ReleaseRow>,
    pub package: Option<Package>,
    pub readable: bool,
    pub checks: Vec<SetupCheck>,
    pub defects: Vec<Defect>,
    pub workarounds: Vec<Workaround>,
}

pub struct CheckupOptions<'a> {
    pub home: &'a Home,
    pub at: Millis,
    /// With this, nothing logs in.
    pub read_only: bool,
    pub allow_untested: bool,
    /// This package is judged in place of the gateway's own.
    pub package: Option<&'a Package>,
}

pub fn examine(state_dir: &Path, options: &CheckupOptions) -> Checkup {
    let store =
        OpenClawStore::new(state_dir, options.home).allowing_untested(options.allow_untested);
    let store = LocalSource::new(Arc::new(store), Access::ReadOnly, &ReadSettings::default());
    let address = store.address();
    let link = GatewayLink::of(address, options.home);
    let is_up = store
        .snapshot()
        .is_ok_and(|snapshot| snapshot.context.gateway.is_up());
    let login = (is_up && !options.read_only).then(|| link.connect(Scope::Write));
    // This snapshot comes after the login, so that it has the features that the login listed.
    let report = store
        .snapshot()
        .map(|snapshot| model::judge(snapshot, &OpenClawRuntime, options.at));

    let table_row = read::release_of(&address.dir);
    let is_anchor = matches!(&table_row, Err(error) if error.is::<AnchorOnly>());
    let mut checks = vec![checks::store(&report, is_anchor)];
    let report = report.ok();
    let context = report.as_ref().map(Report::context);
    if address.dir.exists() {
        checks.extend(checks::agent_stores(&address.dir));
        checks.push(checks::permissions(&address.dir));
        checks.push(checks::file_system(&address.dir));
    }
    if let Some(report) = &report {
        let context = report.context();
        checks.push(checks::schema(context));
        checks.push(checks::wal(context));
        checks.push(checks::gateway(report));
        checks.push(checks::config(&link));
        if is_up {
            checks.push(checks::login(login.as_ref(), context));
        }
    }
    checks.push(checks::journal(options.home));

    let named_at_login = login.and_then(|client| Some(client.ok()?.release()?.to_owned()));
    let (package, gateway_release) = match options.package {
        Some(package) => (Some(package.clone()), None),
        None => (
            Package::find(&address.dir),
            named_at_login.or_else(|| context?.release.clone()),
        ),
    };
    checks.push(checks::package(
        package.as_ref(),
        gateway_release.as_deref(),
    ));
    let release = gateway_release.or_else(|| Some(package.as_ref()?.release.clone()));
    let matching_package = package
        .as_ref()
        .filter(|package| Some(&package.release) == release.as_ref());
    let defects = defects::judge(matching_package, release.as_deref(), report.as_ref());
    Checkup {
        source: address.to_string(),
        readable: report.is_some(),
        release_row: table_row
            .ok()
            .zip(context)
            .map(|(row, context)| ReleaseRow::new(row, context)),
        workarounds: workarounds::advise(&defects, report.as_ref()),
        release,
        package,
        checks,
        defects,
    }
}

impl Checkup {
    /// Whether there is no fault, and every defect is known to be absent.
    pub fn is_clear(&self) -> bool {
        let may_be_present = |defect: &Defect| {
            matches!(defect.status, DefectStatus::Present | DefectStatus::Unknown)
        };
        let is_fault = |check: &SetupCheck| check.status == CheckStatus::Fault;
        !self.defects.iter().any(may_be_present) && !self.checks.iter().any(is_fault)
    }
}
