//! Turns one source's successive reports into events, and reports each change once. There is no I/O here.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::debounced::Debounced;
use super::event::{AlertKind, Event, EventFinding, EventId, describe_failure};
use super::settings::AlertOn;
use crate::model::{Code, Finding, Gateway, Id, Report, Verdict};
use crate::monitor::{Ack, Acks, TrackedFinding, Watched, match_findings, privacy};
use crate::present::outage;
use crate::source::{Address, FindingKey};
use crate::support::clock::{Millis, SECOND};
use crate::support::text::span;

/// A finding must be gone for this long, because a run's row is briefly absent when it is replaced.
const RESOLVE_DELAY: Millis = 2 * SECOND;
/// Past this many resolved incidents, those whose runs have been deleted are forgotten.
const RESOLVED_KEPT: usize = 1000;

/// What an observation needs besides the source's report.
#[derive(Clone, Copy)]
pub struct ObserveContext<'a> {
    pub source: &'a Address,
    /// The monotonic clock, which every wait uses.
    pub now: Millis,
    /// The time that events carry.
    pub at: Millis,
    /// The grace period, or `None` under `--once`, which reports at once.
    pub grace: Option<Millis>,
    /// Whether `--at` has set the time.
    pub is_another_time: bool,
    pub alert_on: AlertOn,
    /// Whether an event may quote a command or an error.
    pub may_quote: bool,
    pub acks: &'a Acks,
}

impl ObserveContext<'_> {
    /// An event about the source. The same facts give the same id.
    pub fn event(self, kind: AlertKind, facts: impl Serialize, news: &str) -> Event {
        let id = EventId::from_facts(kind, &(self.source.flags(), facts));
        let message = format!("{}: {news}", self.source.short());
        Event {
            source: Some(self.source.to_string()),
            ..Event::new(kind, id, self.at, &message)
        }
    }
}

#[derive(Default)]
pub struct Observation {
    pub events: Vec<Event>,
    pub resolved: Vec<FindingKey>,
    /// The findings of the source's very first report go into a summary.
    pub is_first_report: bool,
}

/// Everything that has been reported about one source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Incidents {
    /// Whether the source has been read before, so that an unknown finding is new.
    #[serde(rename = "introduced")]
    pub has_first_report: bool,
    pub open: Vec<OpenIncident>,
    /// The last event of each run's last incident. The next incident's ids are derived from that.
    #[serde(default)]
    pub resolved: BTreeMap<Id, EventId>,
    pub gateway: Debounced<GatewayStatus>,
    pub unreadable: Debounced<bool>,
    /// The last event about the gateway or the store. The next one's id is derived from that.
    pub last_source_event: Option<EventId>,
    /// The events so far were only printed, because the source's runtime had not been named.
    #[serde(default)]
    pub were_withheld: bool,
    /// The events so far were only printed, because there was no webhook or command.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub had_no_receiver: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenIncident {
    /// The run, and its siblings with the same fault.
    ids: Vec<Id>,
    session: Id,
    code: Code,
    pub since: Millis,
    pub worst: Verdict,
    /// Whether an alert has been raised for the incident.
    pub alerted: bool,
    pub silenced: Option<Silenced>,
    /// The finding as it was last seen.
    pub finding: EventFinding,
    pub last_event: Option<EventId>,
    /// This time is by the monotonic clock.
    #[serde(skip)]
    pub healthy_since: Option<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Silenced {
    Acknowledged,
    Snoozed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GatewayStatus {
    Up,
    Down,
    Unknown,
    /// The source has no gateway, or has not been read yet.
    #[default]
    #[serde(other)]
    None,
}

impl From<&Gateway> for GatewayStatus {
    fn from(gateway: &Gateway) -> Self {
        match gateway {
            Gateway::Up { .. } => Self::Up,
            Gateway::Down => Self::Down,
            Gateway::Unknown(_) => Self::Unknown,
            Gateway::NotNeeded => Self::None,
        }
    }
}

impl Incidents {
    /// Whether time alone may bring an event.
    pub fn is_waiting(&self) -> bool {
        self.open
            .iter()
            .any(|incident| incident.healthy_since.is_some())
            || self.gateway.is_changing()
            || self.unreadable.is_changing()
    }

    pub fn is_open(&self, run: &Id) -> bool {
        self.open.iter().any(|incident| incident.finding.id == *run)
    }

    pub fn observe(&mut self, watched: &Watched, context: ObserveContext) -> Observation {
        let mut observation = Observation::default();
        observation
            .events
            .extend(self.readability_event(watched, context));
        let (Some(report), None) = (&watched.report, &watched.failure) else {
            for incident in &mut self.open {
                incident.healthy_since = None;
            }
            return observation;
        };
        if self.has_first_report {
            observation
                .events
                .extend(self.gateway_event(report, context));
            self.observe_findings(report, context, &mut observation);
        } else {
            self.has_first_report = true;
            self.gateway = Debounced::new((&report.context().gateway).into());
            // Without this, a watchdog whose state was deleted would use its old ids again.
            self.last_source_event = Some(EventId::random());
            self.observe_findings(report, context, &mut Observation::default());
            observation.is_first_report = true;
        }
        observation
    }

    fn readability_event(&mut self, watched: &Watched, context: ObserveContext) -> Option<Event> {
        let (kind, news, wait) = match &watched.failure {
            Some(failure) => {
                let cause = &failure.cause;
                let news = format!("cannot be read, so no strand there will be seen: {cause}");
                (AlertKind::Unreadable, news, context.grace.unwrap_or(0))
            }
            None => (AlertKind::Readable, "can be read again.".into(), 0),
        };
        let is_unreadable = watched.failure.is_some();
        if !self.unreadable.update(is_unreadable, context.now, wait) {
            return None;
        }
        Some(self.source_event(kind, &news, context))
    }

    fn gateway_event(&mut self, report: &Report, context: ObserveContext) -> Option<Event> {
        let gateway = &report.context().gateway;
        let grace = context.grace.unwrap_or(0);
        let (kind, news, wait) = match gateway {
            Gateway::NotNeeded => return None,
            Gateway::Up { .. } if report.gateway_life.is_starting => {
                self.gateway.cancel_change();
                return None;
            }
            Gateway::Up { .. } => (AlertKind::GatewayUp, "the gateway is up.".into(), 0),
            Gateway::Down => {
                let news = outage::sentence(report).unwrap_or("the gateway is down.".into());
                (AlertKind::GatewayDown, news, grace)
            }
            Gateway::Unknown(why) => {
                let news = format!("cannot tell whether the gateway is up: {why}");
                (AlertKind::GatewayUnknown, news, grace)
            }
        };
        if !self.gateway.update(gateway.into(), context.now, wait) {
            return None;
        }
        Some(self.source_event(kind, &news, context))
    }

    fn source_event(&mut self, kind: AlertKind, news: &str, context: ObserveContext) -> Event {
        let event = context.event(kind, &self.last_source_event, news);
        self.last_source_event = Some(event.id.clone());
        event
    }

    fn observe_findings(
        &mut self,
        report: &Report,
        context: ObserveContext,
        observation: &mut Observation,
    ) {
        let source = context.source;
        let tracked: Vec<_> = self
            .open
            .iter()
            .map(|incident| incident.tracked(source))
            .collect();
        let matches = match_findings(&Vec::from_iter(&tracked), report);
        let mut unmatched: Vec<_> = self.open.drain(..).map(Some).collect();
        let previous: Vec<Option<OpenIncident>> = matches
            .into_iter()
            .map(|position| unmatched[position?].take())
            .collect();

        for mut incident in unmatched.into_iter().flatten() {
            // An abandoned strand is neither open nor resolved, so nothing is said about that strand.
            let index = report.index_of(&incident.finding.id);
            if index.is_some_and(|index| report.rows[index].abandoned) {
                continue;
            }
            if !incident.has_resolved(report, context) {
                self.open.push(incident);
                continue;
            }
            let news = incident.describe_end(report, context.may_quote);
            let mut event = incident.event(AlertKind::Resolved, &news, context);
            event.alert = incident.alerted;
            self.resolved
                .insert(incident.finding.id.clone(), event.id.clone());
            observation.events.push(event);
            observation
                .resolved
                .push(FindingKey::new(source, &incident.finding.id));
        }
        if self.resolved.len() > RESOLVED_KEPT {
            self.resolved
                .retain(|run, _| report.index_of(run).is_some());
        }

        for (finding, previous) in report.findings.iter().zip(previous) {
            let ack = context.acks.covering(source, report, finding);
            let mut incident = OpenIncident::new(report, finding, ack, context);
            let change = match previous {
                Some(previous) => incident.merge_previous(previous),
                None => {
                    incident.last_event = self.resolved.remove(&finding.id);
                    Some(AlertKind::Opened)
                }
            };
            if let Some(kind) = change {
                let news = match (kind, ack) {
                    (AlertKind::Acknowledged | AlertKind::Snoozed, Some(ack)) => {
                        ack.describe() + "."
                    }
                    _ => privacy::summary_of(finding, context.may_quote).into(),
                };
                let mut event = incident.event(kind, &news, context);
                event.alert = ack.is_none() && finding.verdict >= context.alert_on.verdict;
                incident.alerted |= event.alert;
                observation.events.push(event);
            }
            self.open.push(incident);
        }
    }
}

impl OpenIncident {
    fn new(report: &Report, finding: &Finding, ack: Option<&Ack>, context: ObserveContext) -> Self {
        let silenced = ack.map(|ack| match ack.until {
            Some(_) => Silenced::Snoozed,
            None => Silenced::Acknowledged,
        });
        let tracked = TrackedFinding::new(context.source, report, finding);
        Self {
            ids: tracked.runs,
            session: tracked.session,
            code: tracked.code,
            since: finding.since,
            worst: finding.verdict,
            alerted: false,
            silenced,
            finding: EventFinding::new(context.source, report, finding, context.may_quote),
            last_event: None,
            healthy_since: None,
        }
    }

    fn tracked(&self, source: &Address) -> TrackedFinding {
        TrackedFinding {
            key: FindingKey::new(source, &self.finding.id),
            runs: self.ids.clone(),
            session: self.session.clone(),
            code: self.code,
        }
    }

    /// Takes over what has been reported of the incident, and returns what has changed.
    fn merge_previous(&mut self, previous: Self) -> Option<AlertKind> {
        let has_escalated = self.worst > previous.worst;
        self.since = self.since.min(previous.since);
        self.worst = self.worst.max(previous.worst);
        self.alerted = previous.alerted;
        self.last_event = previous.last_event;
        if has_escalated {
            return Some(AlertKind::Escalated);
        }
        if self.silenced == previous.silenced {
            return None;
        }
        match self.silenced {
            Some(Silenced::Acknowledged) => Some(AlertKind::Acknowledged),
            Some(Silenced::Snoozed) => Some(AlertKind::Snoozed),
            None => {
                let was_snoozed = previous.silenced == Some(Silenced::Snoozed);
                (was_snoozed || !self.alerted).then_some(AlertKind::Reminder)
            }
        }
    }

    /// A finding also ends when its run comes to a bad end, and that is no recovery.
    fn describe_end(&self, report: &Report, may_quote: bool) -> String {
        let lasted = span(report.at - self.since);
        let Some(index) = report.index_of(&self.finding.id) else {
            return format!("ended after {lasted}, because the run's record is gone.");
        };
        let run = report.run(index);
        let has_just_ended = run.ended_at().is_some_and(|at| at > self.since);
        let is_cut_off = report
            .restart
            .iter()
            .any(|restart| restart.at > self.since && restart.rows.contains(&index));
        let cause = match run.error() {
            Some(error) if has_just_ended => {
                format!("the run {}", describe_failure(error, may_quote))
            }
            _ if has_just_ended && run.is_killed() => "the run was killed.".into(),
            _ if is_cut_off => "a restart cut the run off.".into(),
            _ => return format!("resolved after {lasted}."),
        };
        format!("ended after {lasted}, because {cause}")
    }

    /// Call this for an incident whose finding is absent from the report.
    fn has_resolved(&mut self, report: &Report, context: ObserveContext) -> bool {
        let has_not_begun = context.is_another_time && report.at <= self.since;
        if has_not_begun || !self.tracked(context.source).is_resolved(report) {
            self.healthy_since = None;
            return false;
        }
        let healthy_for = context.now - *self.healthy_since.get_or_insert(context.now);
        context.grace.is_none() || healthy_for >= RESOLVE_DELAY
    }

    fn event(&mut self, kind: AlertKind, news: &str, context: ObserveContext) -> Event {
        let source = context.source;
        let run = &self.finding.id;
        let id = EventId::from_facts(kind, &(source.flags(), run, self.since, &self.last_event));
        self.last_event = Some(id.clone());
        Event::of_finding(kind, id, context.at, source, &self.finding, news)
    }
}
