//! Checks a set-up, and tells which known defects its OpenClaw has. It spends no model turn.

mod checks;
mod defects;
mod package;
mod probes;
#[cfg(test)]
mod tests;
mod workarounds;

use std::path::Path;

use serde::Serialize;

pub use checks::Health;
pub use package::Package;
pub use probes::Presence;

use super::Store;
use super::gateway::{Link, Scope};
use crate::model::Report;
use crate::source::Source;
use crate::support::clock::Millis;
use crate::support::home::Home;
use checks::Check;
use defects::Defect;
use workarounds::Workaround;

#[derive(Debug, Serialize)]
pub struct Checkup {
    pub source: String,
    /// The release that the defects are judged for.
    pub release: Option<String>,
    pub package: Option<Package>,
    pub readable: bool,
    pub checks: Vec<Check>,
    pub defects: Vec<Defect>,
    pub workarounds: Vec<Workaround>,
}

pub struct Options<'a> {
    pub home: &'a Home,
    pub at: Millis,
    pub read_only: bool,
    /// Judged in place of the one that is found, whatever release the gateway is.
    pub package: Option<&'a Package>,
}

pub fn examine(state_dir: &Path, options: &Options) -> Checkup {
    let store = Store::new(state_dir, options.home);
    let state_dir = &store.address().dir;
    let own_dir = store.address().own_dir(options.home);
    let link = Link::new(state_dir, &own_dir, options.home);
    let report = store.snapshot().map(|snapshot| {
        crate::model::judge(snapshot, &crate::openclaw::OpenClawRuntime, options.at)
    });
    let mut checks = vec![checks::store(&report)];
    let report = report.ok();
    let mut running = None;
    if state_dir.exists() {
        checks.extend([
            checks::permissions(state_dir),
            checks::file_system(state_dir),
        ]);
    }
    if let Some(context) = report.as_ref().map(Report::context) {
        checks.extend([
            checks::schema(context),
            checks::wal(context),
            checks::gateway(&context.gateway),
            checks::config(&link),
        ]);
        running.clone_from(&context.release);
        if context.gateway.is_up() {
            let scope = if options.read_only {
                Scope::Read
            } else {
                Scope::Write
            };
            let (login, release) = checks::login(&link, scope);
            checks.push(login);
            running = release.or(running);
        }
    }
    checks.push(checks::journal(options.home));

    let package = options
        .package
        .cloned()
        .or_else(|| Package::find(state_dir));
    let running = running.filter(|_| options.package.is_none());
    checks.push(checks::package(package.as_ref(), running.as_deref()));
    let release = running.or_else(|| Some(package.as_ref()?.release.clone()));
    let judged = package
        .as_ref()
        .filter(|package| Some(&package.release) == release.as_ref());
    let defects = defects::judge(judged, release.as_deref(), report.as_ref());
    Checkup {
        source: store.address().to_string(),
        readable: report.is_some(),
        workarounds: workarounds::workarounds(&defects, report.as_ref()),
        release,
        package,
        checks,
        defects,
    }
}

impl Checkup {
    /// No fault, and every defect is known to be absent.
    pub fn is_clear(&self) -> bool {
        let absent =
            |defect: &Defect| matches!(defect.status, Presence::Fixed | Presence::NotApplicable);
        self.defects.iter().all(absent)
            && self
                .checks
                .iter()
                .all(|check| check.status != Health::Fault)
    }
}
