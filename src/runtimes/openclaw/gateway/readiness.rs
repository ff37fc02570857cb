//! Finds out whether a running gateway has finished starting, without a connection.
//!
//! A gateway takes its lock early, and resumes runs only once ready, which can be minutes
//! later. Nothing in the store marks that moment. Its log does, and its port opens shortly before.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::config::GatewayConfig;
use super::presence::RunningGateway;
use super::process;
use super::site::Site;
use crate::model::native::openclaw::Readiness;
use crate::support::clock::{self, MINUTE, Millis};
use crate::support::platform::inspect;

/// Nothing is read about a gateway that started longer ago than this. Such a gateway never counts as starting.
pub const LONGEST_START: Millis = 15 * MINUTE;
const LOG_TAIL_BYTES: u64 = 1 << 20;

/// How the messages begin. A gateway logs the second one just before resuming runs.
const READY_MESSAGES: [&str; 2] = ["gateway ready", "gateway startup outcomes"];
const STARTING_MESSAGES: [&str; 2] = ["starting HTTP server", "http server listening"];
/// A gateway logs this just before taking its lock.
const BEFORE_LOCK_MESSAGE: &str = "starting...";

#[derive(Deserialize)]
struct GatewayLogEntry {
    time: String,
    #[serde(rename = "1")]
    message: String,
}

pub fn find(running: &RunningGateway, site: &Site, config: Option<&GatewayConfig>) -> Readiness {
    if is_migrating(running) {
        return Readiness::Starting;
    }
    let Some(since) = running.since else {
        return Readiness::Unknown;
    };
    if clock::now() - since > LONGEST_START {
        return Readiness::Unknown;
    }
    let mut log = String::new();
    for file in log_files(running, site, config, since) {
        if site.is_trusted(&file) {
            log += &read_tail(&file).unwrap_or_default();
        }
    }
    if let Some(at) = last_logged(&log, &READY_MESSAGES, since) {
        return Readiness::ReadyAt(at);
    }
    if has_logged_its_start(&log, since) || has_closed_port(running) {
        return Readiness::Starting;
    }
    Readiness::Unknown
}

/// A busy gateway writes its log late, so its port can open before any line from after the lock.
fn has_logged_its_start(log: &str, since: Millis) -> bool {
    let before_lock = last_logged(log, &[BEFORE_LOCK_MESSAGE], since - MINUTE);
    // A later line is from a second gateway, which the lock kept out.
    before_lock.is_some_and(|at| at <= since)
        || last_logged(log, &STARTING_MESSAGES, since).is_some()
}

/// 2026.9.6 holds its locks while migrating the store. Only afterwards does the gateway write its
/// owner file and change its process title to `openclaw-gateway`.
fn is_migrating(running: &RunningGateway) -> bool {
    let has_first_title = |pid| {
        let arguments = inspect::command_line(pid);
        arguments.first().is_some_and(|title| title == "openclaw")
    };
    running.has_bare_lock && running.pid.is_some_and(has_first_title)
}

fn has_closed_port(running: &RunningGateway) -> bool {
    let (Some(pid), Some(port)) = (running.pid, running.port) else {
        return false;
    };
    process::is_openclaw(pid) && process::is_listening(pid, port) == Some(false)
}

/// The config's log file, or else the daily files from the gateway's start until now.
fn log_files(
    running: &RunningGateway,
    site: &Site,
    config: Option<&GatewayConfig>,
    since: Millis,
) -> Vec<PathBuf> {
    if let Some(file) = config.and_then(GatewayConfig::log_file) {
        return vec![running.local_path(&file, site)];
    }
    // A container has its own /tmp, and the log in ours would be another gateway's.
    if running.foreign_state_dir.is_some() {
        return Vec::new();
    }
    let folder_name = site.state_dir.file_name().and_then(|name| name.to_str());
    let profile = folder_name
        .and_then(|name| name.strip_prefix(".openclaw-"))
        .or_else(|| config?.profile());
    let prefix = profile.map_or("openclaw".into(), |name| format!("openclaw-{name}"));
    let mut days: Vec<String> = [since, clock::now()]
        .into_iter()
        .filter_map(|at| Some(clock::local_day(at)?.0.to_string()))
        .collect();
    days.dedup();
    let fallback_folder = std::env::temp_dir().join(format!("openclaw-{}", site.uid));
    let mut files = Vec::new();
    for folder in [Path::new("/tmp/openclaw"), &fallback_folder] {
        let names = days.iter().map(|day| format!("{prefix}-{day}.log"));
        files.extend(names.map(|name| folder.join(name)));
    }
    files
}

fn read_tail(path: &Path) -> std::io::Result<String> {
    let mut file = File::open(path)?;
    let start = file.metadata()?.len().saturating_sub(LOG_TAIL_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(LOG_TAIL_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// When one of these messages was last logged, unless that was before `since`.
fn last_logged(log: &str, messages: &[&str], since: Millis) -> Option<Millis> {
    log.lines()
        .filter(|line| messages.iter().any(|message| line.contains(message)))
        .filter_map(|line| serde_json::from_str::<GatewayLogEntry>(line).ok())
        .filter(|line| messages.iter().any(|start| line.message.starts_with(start)))
        .filter_map(|line| clock::parse_instant(&line.time).ok())
        .max()
        .filter(|at| *at >= since)
}
