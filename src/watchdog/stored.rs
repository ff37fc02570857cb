//! The format of the file in which the watchdog saves what it knows of one source.
//!
//! Version 2 only adds fields to version 1, and drops two that nothing reads any more.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::auto::RemedyAttempt;
use super::debounced::Debounced;
use super::event::{EventFinding, EventId};
use super::incidents::{GatewayStatus, Incidents, OpenIncident, Silenced};
use super::outbox::{Outbox, SetAsideAlert, WaitingAlert};
use super::run_alerts::RunAlerts;
use crate::model::{Code, Id, Verdict};
use crate::monitor::TrackedFinding;
use crate::source::{Address, FindingKey};
use crate::support::clock::Millis;

pub const VERSION: u32 = 2;

/// What the watchdog knows of one source. It is one file, so an incident and its unsent alert are
/// saved together or not at all.
#[derive(Clone, Debug, Default)]
pub struct SavedState {
    pub incidents: Incidents,
    pub run_alerts: RunAlerts,
    pub outbox: Outbox,
    pub attempts: Vec<RemedyAttempt>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredState {
    /// It is only for people who open the file.
    source: String,
    incidents: StoredIncidents,
    outbox: Vec<WaitingAlert>,
    tries: Vec<StoredAttempt>,
    #[serde(default)]
    runs: StoredRunAlerts,
    #[serde(default)]
    set_aside: Vec<SetAsideAlert>,
    #[serde(default)]
    set_aside_count: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredIncidents {
    introduced: bool,
    open: Vec<StoredIncident>,
    gateway: GatewayStatus,
    unreadable: bool,
    #[serde(default)]
    resolved: BTreeMap<Id, EventId>,
    last_source_event: Option<EventId>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredIncident {
    ids: Vec<Id>,
    session: Id,
    code: Code,
    since: Millis,
    worst: Verdict,
    alerted: bool,
    silenced: Option<Silenced>,
    finding: EventFinding,
    last_event: Option<EventId>,
}

#[derive(Serialize, Deserialize)]
struct StoredAttempt {
    id: Id,
    session: Id,
    at: Millis,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StoredRunAlerts {
    restart_at: Option<Millis>,
    failed: Option<BTreeSet<(Id, u32)>>,
    over_budget: Option<BTreeSet<Id>>,
    exceeded_total_usd: Option<f64>,
}

impl StoredState {
    pub fn new(source: &Address, state: SavedState) -> Self {
        let incidents = state.incidents;
        let attempts = state.attempts.into_iter();
        Self {
            source: source.to_string(),
            incidents: StoredIncidents {
                introduced: incidents.has_first_report,
                open: incidents
                    .open
                    .into_iter()
                    .map(StoredIncident::new)
                    .collect(),
                gateway: incidents.gateway.state(),
                unreadable: incidents.unreadable.state(),
                resolved: incidents.resolved,
                last_source_event: incidents.last_source_event,
            },
            outbox: state.outbox.waiting,
            tries: attempts
                .map(|RemedyAttempt { id, session, at }| StoredAttempt { id, session, at })
                .collect(),
            runs: StoredRunAlerts {
                restart_at: state.run_alerts.restart.state(),
                failed: state.run_alerts.failed,
                over_budget: state.run_alerts.over_budget,
                exceeded_total_usd: state.run_alerts.exceeded_total_usd,
            },
            set_aside: state.outbox.set_aside,
            set_aside_count: state.outbox.set_aside_count,
        }
    }

    pub fn into_state(self, source: &Address) -> SavedState {
        let open = self.incidents.open.into_iter();
        let attempts = self.tries.into_iter();
        SavedState {
            incidents: Incidents {
                has_first_report: self.incidents.introduced,
                open: open.map(|stored| stored.into_incident(source)).collect(),
                resolved: self.incidents.resolved,
                gateway: Debounced::new(self.incidents.gateway),
                unreadable: Debounced::new(self.incidents.unreadable),
                last_source_event: self.incidents.last_source_event,
            },
            run_alerts: RunAlerts {
                restart: Debounced::new(self.runs.restart_at),
                failed: self.runs.failed,
                over_budget: self.runs.over_budget,
                exceeded_total_usd: self.runs.exceeded_total_usd,
            },
            outbox: Outbox {
                waiting: self.outbox,
                set_aside: self.set_aside,
                set_aside_count: self.set_aside_count,
            },
            attempts: attempts
                .map(|StoredAttempt { id, session, at }| RemedyAttempt { id, session, at })
                .collect(),
        }
    }
}

impl StoredIncident {
    fn new(incident: OpenIncident) -> Self {
        Self {
            ids: incident.tracked.runs,
            session: incident.tracked.session,
            code: incident.tracked.code,
            since: incident.since,
            worst: incident.worst,
            alerted: incident.alerted,
            silenced: incident.silenced,
            finding: incident.finding,
            last_event: incident.last_event,
        }
    }

    fn into_incident(self, source: &Address) -> OpenIncident {
        OpenIncident {
            tracked: TrackedFinding {
                key: FindingKey::new(source, &self.finding.id),
                runs: self.ids,
                session: self.session,
                code: self.code,
            },
            since: self.since,
            worst: self.worst,
            alerted: self.alerted,
            silenced: self.silenced,
            finding: self.finding,
            last_event: self.last_event,
            healthy_since: None,
        }
    }
}
