//! Checks the set-up: whether we can read and edit the store, and call its gateway.
//!
//! A check's `fix` names only what can work on this store.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use rustix::fs::{Access, access};

use super::package::Package;
use crate::model::{Context, Gateway, Report};
use crate::runtimes::checkup::{SetupCheck, fault, ok, warning};
use crate::runtimes::openclaw::gateway::{GatewayClient, GatewayLink, Scope, file_system};
use crate::runtimes::openclaw::release::Feature;
use crate::runtimes::openclaw::state_db;
use crate::runtimes::openclaw::state_db::AnchorOnly;
use crate::storage::sqlite;
use crate::support::text::count;
use crate::support::{clock, shell};

/// OpenClaw checkpoints at about 4 MiB, and then reuses the file.
const LARGE_WAL_BYTES: u64 = 64 << 20;

/// A warning for each agent whose sessions are on a database server.
pub fn agent_stores(state_dir: &Path) -> Vec<SetupCheck> {
    let agents = std::fs::read_dir(state_dir.join("agents"));
    let mut agents: Vec<_> = agents.into_iter().flatten().flatten().collect();
    agents.sort_by_key(|agent| agent.file_name());
    let mut checks = Vec::new();
    for agent in agents {
        let path = agent.path().join("agent/openclaw-agent.sqlite");
        if let Ok(database) = sqlite::open_read_only(&path)
            && let Err(error) = state_db::refuse_anchor(&database)
            && error.is::<AnchorOnly>()
        {
            let detail = format!("agent {}: {error}", agent.file_name().to_string_lossy());
            let fix =
                "its runs are judged without their transcripts, and no answer can be recovered";
            checks.push(warning("agent-store", detail, fix));
        }
    }
    checks
}

pub fn schema(context: &Context) -> SetupCheck {
    if let Some(why) = &context.edits_refused {
        let fix = "with the gateway up, the remedies that have a call still work";
        return warning("schema", why, fix);
    }
    if context.has(Feature::UntestedEdits) {
        let detail =
            "edits are allowed, although no real gateway of this release has confirmed them";
        return warning("schema", detail, "`unstrand undo` takes an edit back");
    }
    ok(
        "schema",
        "known; it can be edited while the gateway is down",
    )
}

pub fn permissions(state_dir: &Path) -> SetupCheck {
    const NAME: &str = "permissions";
    let database = state_db::path(state_dir);
    let Ok(store) = database.metadata().or_else(|_| state_dir.metadata()) else {
        let detail = "the state directory cannot be looked at";
        return fault(NAME, detail, "run as the gateway's user");
    };
    let owner = store.uid();
    for suffix in ["-wal", "-shm"] {
        let path = sqlite::sidecar(&database, suffix);
        if path.metadata().is_ok_and(|file| file.uid() != owner) {
            let path = path.to_string_lossy();
            let detail = format!("{path} belongs to another user, which can lock the gateway out");
            let command = shell::join(["chown", &owner.to_string(), &path]);
            return fault(NAME, detail, format!("run `{command}`; never delete it"));
        }
    }
    let user = rustix::process::geteuid();
    if !user.is_root() && user.as_raw() != owner {
        let detail = format!("the store belongs to user {owner}, so it cannot be edited");
        return warning(NAME, detail, "run as the gateway's user");
    }
    let is_read_only = |path: &Path| path.exists() && access(path, Access::WRITE_OK).is_err();
    if database.ancestors().take(2).any(is_read_only) {
        let detail = "the store or its folder is read-only, so it cannot be edited";
        return warning(NAME, detail, "make both writable by their owner");
    }
    let detail = format!("the store belongs to user {owner}, and can be read and written");
    ok(NAME, detail)
}

pub fn file_system(state_dir: &Path) -> SetupCheck {
    let name = file_system::of_store(state_dir).unwrap_or("unknown".into());
    if !file_system::is_shared(&name) {
        return ok("file-system", name);
    }
    fault(
        "file-system",
        format!("{name}, across which SQLite's locks and WAL are not safe, so edits are refused"),
        "run unstrand on the gateway's own host or VM (see --host), and keep the store on a local disk",
    )
}

pub fn wal(context: &Context) -> SetupCheck {
    let size = format!("{:.1} MiB", context.wal_bytes as f64 / f64::from(1 << 20));
    if context.wal_bytes <= LARGE_WAL_BYTES {
        return ok("wal", size);
    }
    let fix = "a reader that keeps a transaction open blocks checkpoints: end it, then restart the gateway; never delete the file";
    warning("wal", size, fix)
}

pub fn gateway(report: &Report) -> SetupCheck {
    let context = report.context();
    match &context.gateway {
        Gateway::Up { pid, .. } => {
            let state = if report.gateway_life.is_starting {
                "up, and still starting"
            } else {
                "up"
            };
            let pid = pid.map(|pid| format!(" (pid {pid})")).unwrap_or_default();
            ok("gateway", format!("{state}{pid}"))
        }
        Gateway::NotNeeded => ok("gateway", "none is needed"),
        Gateway::Down => stopped_gateway(report),
        Gateway::Unknown(why) => {
            let detail = format!("cannot tell whether it is up: {why}");
            fault(
                "gateway",
                detail,
                "edits are refused until that is resolved",
            )
        }
    }
}

fn stopped_gateway(report: &Report) -> SetupCheck {
    let context = report.context();
    let mut detail = match context.native.openclaw.last_stop {
        Some(stop) if stop.has_crashed => {
            let time = clock::date_time(stop.last_alive_at);
            format!("down: it died, and was last seen alive at {time}")
        }
        _ => "down".into(),
    };
    let mut fix = if context.edits_refused.is_some() {
        "no remedy works until it starts".to_owned()
    } else {
        "remedies are made by edits until it starts".to_owned()
    };
    if report.counts.cut_off > 0 {
        let runs = count(report.counts.cut_off, "run");
        detail += &format!("; that cut off {runs} in flight");
        fix = format!("start it, since those runs do no work now (see `unstrand audit`); {fix}");
    }
    warning("gateway", format!("{detail}; the login was not tried"), fix)
}

pub fn config(link: &GatewayLink) -> SetupCheck {
    match link.check_config() {
        Ok(path) => ok("config", path.display().to_string()),
        Err(error) => {
            let fix = "watching works without it, but remedies by RPC do not";
            warning("config", format!("{error:#}"), fix)
        }
    }
}

/// `login` is `None` if none was tried.
pub fn login(login: Option<&Result<GatewayClient>>, context: &Context) -> SetupCheck {
    match login {
        None => ok("login", "not tried, because unstrand is read-only here"),
        Some(Ok(_)) => {
            let scopes = Scope::Write.names().join(" and ");
            ok("login", format!("logged in, and granted {scopes}"))
        }
        Some(Err(error)) if context.edits_refused.is_some() => {
            let fix = "until then watching works, but no remedy does";
            fault("login", format!("{error:#}"), fix)
        }
        Some(Err(error)) => {
            let fix = "until then watching works, and remedies can be staged with --stage";
            fault("login", format!("{error:#}"), fix)
        }
    }
}

pub fn package(package: Option<&Package>, gateway_release: Option<&str>) -> SetupCheck {
    let Some(Package { dir, release }) = package else {
        let detail = "OpenClaw's package was not found, so its code was not read";
        return warning(
            "package",
            detail,
            "put `openclaw` on PATH, or give --package DIR",
        );
    };
    let found = format!("{release} in {}", dir.display());
    match gateway_release {
        Some(other) if other != release => warning(
            "package",
            format!("{found}, but this store's gateway is {other}, which is what is judged"),
            "restart the gateway after an upgrade, or give its own package with --package DIR",
        ),
        _ => ok("package", found),
    }
}
