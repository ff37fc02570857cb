//! What the store records about the starts and stops of its gateways.

use rusqlite::Connection;

use super::process;
use crate::model::GatewayStop;
use crate::support::clock::{self, END_OF_TIME, MINUTE, Millis};
use crate::support::platform::inspect;

/// A process that has stopped for a restart is expected back for this long.
const RESTART_WINDOW: Millis = 10 * MINUTE;

/// A row of `gateway_boot_lifecycle`.
pub struct Boot {
    pid: u32,
    started_at: Millis,
    completed_at: Option<Millis>,
    outcome: Option<String>,
}

impl Boot {
    pub fn latest(store: &Connection) -> Option<Self> {
        Self::latest_where(store, "started_at_ms < ?", END_OF_TIME)
    }

    fn latest_where(store: &Connection, condition: &str, time: Millis) -> Option<Self> {
        let sql = format!(
            "SELECT pid, started_at_ms, completed_at_ms, outcome FROM gateway_boot_lifecycle
             WHERE {condition} ORDER BY started_at_ms DESC LIMIT 1"
        );
        let boot = store.query_row(&sql, [time], |row| {
            Ok(Self {
                pid: row.get("pid")?,
                started_at: row.get("started_at_ms")?,
                completed_at: row.get("completed_at_ms")?,
                outcome: row.get("outcome")?,
            })
        });
        boot.ok()
    }

    /// Whether no stop is recorded, so that the gateway still runs or has crashed.
    pub fn is_open(&self) -> bool {
        self.outcome.is_none()
    }

    /// The pid of a gateway that is restarting inside its process. Such a gateway drops every lock
    /// and owner file for a moment, and keeps its runs in memory.
    pub fn restarting_pid(&self, has_owner_file: bool) -> Option<u32> {
        // A gateway drops its locks before recording why. A crash or a copy would have kept the file.
        let has_just_let_go = self.is_open() && !has_owner_file;
        let is_planned = self.outcome.as_deref() == Some("planned_restart")
            && self.completed_at > Some(clock::now() - RESTART_WINDOW);
        let is_restarting = (has_just_let_go || is_planned)
            && inspect::is_running(self.pid, None)
            && process::is_openclaw(self.pid);
        is_restarting.then_some(self.pid)
    }
}

/// How the last gateway that started before this time ended. That gateway must not be running.
pub fn last_stop(store: &Connection, before: Millis) -> Option<GatewayStop> {
    // A start that failed ran no turn, and so cut nothing off.
    let condition = "started_at_ms < ? AND coalesce(outcome, '') NOT LIKE 'startup_fail%'";
    let boot = Boot::latest_where(store, condition, before)?;
    let latest = |sql: &str| store.query_row(sql, [before], |row| row.get(0)).ok();
    let signs_of_life = [
        latest("SELECT max(occurred_at) FROM audit_events WHERE occurred_at < ?"),
        latest(
            "SELECT heartbeat_at FROM state_leases WHERE scope = 'gateway-owner' AND heartbeat_at < ?",
        ),
    ];
    let last_sign = signs_of_life
        .into_iter()
        .flatten()
        .fold(boot.started_at, Millis::max);
    let last_alive_at = boot.completed_at.unwrap_or(last_sign);
    (0..END_OF_TIME)
        .contains(&last_alive_at)
        .then_some(GatewayStop {
            started_at: boot.started_at,
            has_crashed: boot.is_open(),
            last_alive_at,
        })
}

/// The host that holds the gateway's lease and when the lease expires, unless that host is this one.
pub fn foreign_lease(store: &Connection) -> Option<(String, Millis)> {
    let sql = "SELECT payload_json ->> '$.owner.host', expires_at FROM state_leases
               WHERE scope = 'gateway-owner' AND expires_at > ?1";
    let (host, until): (String, Millis) = store
        .query_row(sql, [clock::now()], |row| row.try_into())
        .ok()?;
    (host != process::host_name()).then_some((host, until))
}
