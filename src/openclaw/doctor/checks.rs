//! The set-up: can we read the store, edit it and call its gateway?

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Access, access};
use serde::Serialize;

use super::package::Package;
use crate::model::{Context, Gateway, Report};
use crate::openclaw::gateway::{Link, Scope, file_system};
use crate::openclaw::sqlite;
use crate::support::files;
use crate::support::home::Home;
use crate::support::text::count;

/// OpenClaw checkpoints at about 4 MiB, and reuses the file.
const LARGE_WAL_BYTES: u64 = 64 << 20;

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Health,
    pub detail: String,
    /// What to do, where the detail does not say.
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    /// Watching works, but some remedy may not.
    Warning,
    Fault,
}

impl Check {
    fn ok(name: &'static str, detail: impl Into<String>) -> Self {
        Self {
            name,
            status: Health::Ok,
            detail: detail.into(),
            fix: None,
        }
    }

    fn or(self, status: Health, fix: impl Into<String>) -> Self {
        Self {
            status,
            fix: Some(fix.into()),
            ..self
        }
    }
}

pub fn store(report: &anyhow::Result<Report>) -> Check {
    let report = match report {
        Ok(report) => report,
        Err(error) => {
            let fix = "name the state directory with --state-dir, and run as its owner; if the store is corrupt, restore a backup";
            return Check::ok("store", format!("{error:#}")).or(Health::Fault, fix);
        }
    };
    let counts = &report.counts;
    let runs = format!(
        "{}, {} stranded",
        count(counts.runs, "run"),
        counts.stranded
    );
    let context = report.context();
    let warnings = context
        .warnings
        .iter()
        .filter(|&warning| Some(warning) != context.edits_refused.as_ref());
    let warnings: Vec<&str> = warnings.map(String::as_str).collect();
    match warnings.is_empty() {
        true => Check::ok("store", runs),
        false => Check::ok("store", format!("{runs}; {}", warnings.join("; "))).or(
            Health::Warning,
            "some findings may be missed; `openclaw doctor` checks OpenClaw's own files",
        ),
    }
}

pub fn schema(context: &Context) -> Check {
    match &context.edits_refused {
        None => Check::ok(
            "schema",
            "known; it can be edited while the gateway is down",
        ),
        Some(why) => Check::ok("schema", why).or(
            Health::Warning,
            "make remedies with the gateway up; for a newer schema, upgrade unstrand",
        ),
    }
}

pub fn permissions(state_dir: &Path) -> Check {
    let database = sqlite::state_db(state_dir);
    let Ok(file) = database.metadata().or_else(|_| state_dir.metadata()) else {
        return Check::ok("permissions", "the state directory cannot be looked at")
            .or(Health::Fault, "run as the gateway's user");
    };
    let (owner, us) = (file.uid(), rustix::process::geteuid());
    let sidecars = ["-wal", "-shm"].map(|suffix| sqlite::sidecar(&database, suffix));
    let foreign = sidecars
        .iter()
        .find(|path| path.metadata().is_ok_and(|file| file.uid() != owner));
    let writable = |path: &Path| !path.exists() || access(path, Access::WRITE_OK).is_ok();
    let check = |detail: String| Check::ok("permissions", detail);
    if let Some(path) = foreign {
        check(format!(
            "{} is not the store's owner's, which can lock the gateway out",
            path.display()
        ))
        .or(
            Health::Fault,
            format!("chown it to user {owner}; never delete it"),
        )
    } else if !us.is_root() && us.as_raw() != owner {
        check(format!(
            "the store belongs to user {owner}, so it cannot be edited"
        ))
        .or(Health::Warning, "run as the gateway's user")
    } else if !database.ancestors().take(2).all(writable) {
        check("the store or its folder is read-only, so it cannot be edited".into())
            .or(Health::Warning, "make both writable by their owner")
    } else {
        check(format!(
            "the store belongs to user {owner}, and can be read and written"
        ))
    }
}

pub fn file_system(state_dir: &Path) -> Check {
    let kind = file_system::of_store(state_dir).unwrap_or("unknown".into());
    match file_system::is_shared(&kind) {
        false => Check::ok("file-system", kind),
        true => Check::ok("file-system", format!("{kind}, across which SQLite's locks and WAL are not safe")).or(
            Health::Fault,
            "run unstrand on the gateway's own host or VM (see --host), and keep the store on a local disk",
        ),
    }
}

pub fn wal(context: &Context) -> Check {
    let check = Check::ok(
        "wal",
        format!("{:.1} MiB", context.wal_bytes as f64 / f64::from(1 << 20)),
    );
    match context.wal_bytes > LARGE_WAL_BYTES {
        false => check,
        true => check.or(
            Health::Warning,
            "a reader that holds a transaction open starves checkpoints: end it, then restart the gateway; never delete the file",
        ),
    }
}

pub fn journal(home: &Home) -> Check {
    let writable = files::create_private_dir(&home.state)
        .and_then(|()| Ok(tempfile::tempfile_in(&home.state)?));
    match writable {
        Ok(_) => Check::ok("journal", home.state.display().to_string()),
        Err(error) => Check::ok("journal", format!("{}: {error:#}", home.state.display())).or(
            Health::Fault,
            "no remedy runs without its journal; point XDG_STATE_HOME at a folder that you can write",
        ),
    }
}

pub fn gateway(gateway: &Gateway) -> Check {
    match gateway {
        Gateway::Up { pid: Some(pid), .. } => Check::ok("gateway", format!("up (pid {pid})")),
        Gateway::Up { .. } | Gateway::NotNeeded => Check::ok("gateway", "up"),
        Gateway::Down => Check::ok("gateway", "down, so the login was not tried").or(
            Health::Warning,
            "remedies are made by edits until it starts",
        ),
        Gateway::Unknown(why) => {
            Check::ok("gateway", format!("cannot tell whether it is up: {why}"))
                .or(Health::Fault, "edits are refused until that is resolved")
        }
    }
}

pub fn config(link: &Link) -> Check {
    match link.check_config() {
        Ok(path) => Check::ok("config", path.display().to_string()),
        Err(error) => Check::ok("config", format!("{error:#}")).or(
            Health::Warning,
            "watching and edits work without it; remedies by RPC do not",
        ),
    }
}

/// The check, and the release that the gateway says it is.
pub fn login(link: &Link, scope: Scope) -> (Check, Option<String>) {
    match link.connect(scope) {
        Ok(client) => {
            let granted = format!("signed in, and granted {}", scope.names().join(" and "));
            (
                Check::ok("login", granted),
                client.release().map(Into::into),
            )
        }
        Err(error) => {
            let fix = "until then watching works, and remedies can be staged with --stage";
            (
                Check::ok("login", format!("{error:#}")).or(Health::Fault, fix),
                None,
            )
        }
    }
}

pub fn package(package: Option<&Package>, running: Option<&str>) -> Check {
    let Some(Package { dir, release }) = package else {
        return Check::ok(
            "package",
            "OpenClaw's package was not found, so its code was not read",
        )
        .or(
            Health::Warning,
            "put `openclaw` on PATH, or give --package DIR",
        );
    };
    let found = format!("{release} in {}", dir.display());
    match running.filter(|running| running != release) {
        None => Check::ok("package", found),
        Some(running) => Check::ok(
            "package",
            format!("{found}, but this store's gateway is {running}, which is what is judged"),
        )
        .or(
            Health::Warning,
            "restart the gateway after an upgrade, or give its own package with --package DIR",
        ),
    }
}
