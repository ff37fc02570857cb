//! Checks a set-up, and says which known defects its OpenClaw has. No model turn is started.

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

use anyhow::Result;
use serde_json::json;

use super::gateway::{GatewayLink, Scope};
use super::state_db::AnchorOnly;
use super::{OpenClawRuntime, OpenClawStore, read};
use crate::model::{self, Report};
use crate::runtimes::checkup::{Checkup, CheckupOptions};
use crate::source::{Access, LocalSource, ReadSettings, Source};
use package::Package;

/// Fails only if the options name a directory that is not OpenClaw's package.
pub fn checkup(state_dir: &Path, options: &CheckupOptions) -> Result<Checkup> {
    let named_package = options.package.map(Package::at).transpose()?;
    let store =
        OpenClawStore::new(state_dir, options.home).allowing_untested(options.allow_untested);
    let store = LocalSource::new(Arc::new(store), Access::ReadOnly, &ReadSettings::default());
    let address = store.address();
    let link = GatewayLink::of(address, options.home);
    let is_up = || {
        store
            .snapshot()
            .is_ok_and(|snapshot| snapshot.context.gateway.is_up())
    };
    let login = (!options.read_only && is_up()).then(|| link.connect(Scope::Write));
    // This report comes after the login, and so has the features that the login listed.
    let report = options.report_of(&store, |snapshot, at| {
        model::judge(snapshot, &OpenClawRuntime, at)
    });

    let table_row = read::release_of(&address.dir);
    let mut checkup = Checkup::new(address, &report, options.home);
    let checks = &mut checkup.checks;
    if matches!(&table_row, Err(error) if error.is::<AnchorOnly>()) {
        checks[0].fix =
            Some("unstrand cannot watch this gateway; it reads only a store in SQLite".into());
    }
    let report = report.ok();
    let context = report.as_deref().map(Report::context);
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
        if context.gateway.is_up() {
            checks.push(checks::login(login.as_ref(), context));
        }
    }

    let named_at_login = login.and_then(|client| Some(client.ok()?.release()?.to_owned()));
    let (package, gateway_release) = match named_package {
        Some(package) => (Some(package), None),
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
    let defects = defects::judge(matching_package, release.as_deref(), report.as_deref());
    Ok(Checkup {
        release_row: table_row
            .ok()
            .zip(context)
            .map(|(row, context)| release_row::describe(row, context)),
        workarounds: workarounds::advise(&defects, report.as_deref()),
        release,
        package: package.map(|package| json!(package)),
        defects,
        ..checkup
    })
}
