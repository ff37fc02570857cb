//! Turns one source's successive reports into events, each said once. It does no I/O.

use std::hash::BuildHasher;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::event::{Event, Kind, field};
use super::{Ack, Acks};
use crate::model::{Code, Finding, Gateway, Id, Report, Run, Verdict};
use crate::monitor::Watched;
use crate::present::json;
use crate::source::Address;
use crate::support::clock::{MINUTE, Millis, SECOND, date_time};
use crate::support::text::span;

/// A finding that is back this soon, as when a run's row is replaced, never left.
const FLICKER: Millis = 2 * SECOND;
/// Some rules give a gateway this long after its start before they call it late again.
const WARM_UP: Millis = 2 * MINUTE + 5 * SECOND;

/// How often a finding that is out of sight is looked for.
const RECHECK: Millis = 10 * SECOND;

/// What an observation goes by, besides the source's news.
#[derive(Clone, Copy)]
pub struct Outlook<'a> {
    /// By the system's clock, for the waits below.
    pub now: Millis,
    /// The time that events carry.
    pub at: Millis,
    /// `None` where there will be no later look, so nothing is waited out.
    pub grace: Option<Millis>,
    pub alert_on: Verdict,
    pub acks: &'a Acks,
}

/// All that has been said about one source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Incidents {
    /// It has been read before, so a finding that is not known is news.
    introduced: bool,
    open: Vec<Incident>,
    /// The gateway's state, in a word.
    gateway: Said<String>,
    unreadable: Said<bool>,
    #[serde(skip)]
    looked_at: Millis,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Incident {
    /// The run, and the siblings that share its fault; the finding passes from one to the next.
    ids: Vec<Id>,
    session: Id,
    code: Code,
    since: Millis,
    worst: Verdict,
    /// Somebody has been told.
    alerted: bool,
    silenced: Option<Kind>,
    /// As it was last seen, with a digest of its run and the gateway that ran then.
    finding: Value,
    run: u64,
    gateway: (String, Option<Millis>),
    #[serde(skip)]
    gone_since: Option<Millis>,
}

/// A state that is reported once a change of it has lasted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
struct Said<T> {
    state: T,
    #[serde(skip)]
    differs_since: Option<Millis>,
}

impl<T: PartialEq> Said<T> {
    fn changes_to(&mut self, state: T, now: Millis, wait: Millis) -> bool {
        if state == self.state {
            self.differs_since = None;
            return false;
        }
        let lasted = now - *self.differs_since.get_or_insert(now) >= wait;
        if lasted {
            (self.state, self.differs_since) = (state, None);
        }
        lasted
    }
}

impl Incidents {
    pub fn is_introduced(&self) -> bool {
        self.introduced
    }

    pub fn count(&self) -> usize {
        self.open.len()
    }

    /// Whether time alone may have brought an event.
    pub fn is_due(&self, now: Millis) -> bool {
        let mut absences = self.open.iter().filter_map(|incident| incident.gone_since);
        absences.any(|since| self.looked_at < since + FLICKER || now >= self.looked_at + RECHECK)
            || self.gateway.differs_since.is_some()
            || self.unreadable.differs_since.is_some()
    }

    /// The first good report gives one [`Kind::Summary`], however many findings it has.
    pub fn observe(&mut self, watched: &Watched, outlook: Outlook) -> Vec<Event> {
        self.looked_at = outlook.now;
        let source = &watched.address;
        let mut events = Vec::from_iter(self.readability(watched, outlook));
        let Some(report) = watched
            .report
            .as_ref()
            .filter(|_| watched.trouble.is_none())
        else {
            return events;
        };
        let gateway = &report.context().gateway;
        let changes = self.findings(source, report, outlook);
        if std::mem::replace(&mut self.introduced, true) {
            events.extend(self.gateway(source, gateway, outlook));
            events.extend(changes);
        } else {
            self.gateway.state = gateway.word().into();
            let alert = changes.iter().any(|event| event.alert)
                || matches!(gateway, Gateway::Down | Gateway::Unknown(_));
            let findings = changes.into_iter().filter_map(|event| event.finding);
            let summary =
                Event::summary(outlook.at, vec![json::source(watched)], findings.collect());
            events.push(Event { alert, ..summary });
        }
        events
    }

    fn readability(&mut self, watched: &Watched, outlook: Outlook) -> Option<Event> {
        let (kind, news, wait) = match &watched.trouble {
            Some(trouble) => {
                let news = format!(
                    "cannot be read, so strands there go unseen: {}",
                    trouble.cause
                );
                (Kind::Unreadable, news, outlook.grace.unwrap_or(0))
            }
            None => (Kind::Readable, "can be read again.".into(), 0),
        };
        let unreadable = kind == Kind::Unreadable;
        (self.unreadable.changes_to(unreadable, outlook.now, wait))
            .then(|| Event::of_source(kind, outlook.at, &watched.address, &news))
    }

    fn gateway(&mut self, source: &Address, gateway: &Gateway, outlook: Outlook) -> Option<Event> {
        let grace = outlook.grace.unwrap_or(0);
        let (kind, news, wait) = match gateway {
            Gateway::NotNeeded => return None,
            Gateway::Up { .. } => (Kind::GatewayUp, "the gateway is up.".into(), 0),
            Gateway::Down => (Kind::GatewayDown, "the gateway is down.".into(), grace),
            Gateway::Unknown(why) => {
                let news = format!("cannot tell whether the gateway is up: {why}");
                (Kind::GatewayUnknown, news, grace)
            }
        };
        (self
            .gateway
            .changes_to(gateway.word().into(), outlook.now, wait))
        .then(|| Event::of_source(kind, outlook.at, source, &news))
    }

    fn findings(&mut self, source: &Address, report: &Report, outlook: Outlook) -> Vec<Event> {
        let (known, missing) = pair(std::mem::take(&mut self.open), report);
        let mut events = Vec::new();
        for mut incident in missing {
            let gone_for = outlook.now - *incident.gone_since.get_or_insert(outlook.now);
            let may_flicker = outlook.grace.is_some() && gone_for < FLICKER;
            if may_flicker || incident.is_only_out_of_sight(report) {
                self.open.push(incident);
                continue;
            }
            let news = format!("resolved after {}.", span(report.at - incident.since));
            let event =
                Event::of_finding(Kind::Resolved, outlook.at, source, incident.finding, &news);
            events.push(Event {
                alert: incident.alerted,
                ..event
            });
        }
        for (finding, known) in report.findings.iter().zip(known) {
            let ack = outlook.acks.of(source, finding);
            let mut incident = Incident::new(source, report, finding, ack);
            let news = match &known {
                Some(known) => incident.carry_on(known, ack),
                None => Some((Kind::Opened, None)),
            };
            if let Some((kind, news)) = news {
                let news = news.as_ref().unwrap_or(&finding.summary);
                let event =
                    Event::of_finding(kind, outlook.at, source, incident.finding.clone(), news);
                let alert = ack.is_none() && finding.verdict >= outlook.alert_on;
                incident.alerted |= alert;
                events.push(Event { alert, ..event });
            }
            self.open.push(incident);
        }
        events
    }
}

/// The incident, if any, that each of the report's findings continues; and the incidents left over.
fn pair(open: Vec<Incident>, report: &Report) -> (Vec<Option<Incident>>, Vec<Incident>) {
    let (mut by_id, mut by_session) = (HashMap::default(), HashMap::default());
    for (place, incident) in open.iter().enumerate() {
        by_id.extend(incident.ids.iter().map(|id| (id.clone(), place)));
        // A release without stable ids leaves only the session to know a run by.
        by_session.insert(incident.session.clone(), place);
    }
    let mut open: Vec<_> = open.into_iter().map(Some).collect();
    let mut known: Vec<_> = (report.findings.iter())
        .map(|finding| open[*by_id.get(&finding.id)?].take())
        .collect();
    for (finding, known) in report.findings.iter().zip(&mut known) {
        let same_fault = |old: &mut Incident| old.code == finding.code && old.was_replaced(report);
        let place = by_session.get(&report.run(finding.index).session);
        if let (None, Some(&place)) = (&known, place) {
            *known = open[place].take_if(same_fault);
        }
    }
    (known, open.into_iter().flatten().collect())
}

impl Incident {
    fn new(source: &Address, report: &Report, finding: &Finding, ack: Option<&Ack>) -> Self {
        let run = report.run(finding.index);
        let fellows = report.same_fault_rows(finding.index).into_iter();
        Self {
            ids: fellows.map(|index| report.run(index).id.clone()).collect(),
            session: run.session.clone(),
            code: finding.code,
            since: finding.since,
            worst: finding.verdict,
            alerted: false,
            silenced: ack.map(|ack| ack.until.map_or(Kind::Acknowledged, |_| Kind::Snoozed)),
            finding: json::finding(source, report, finding),
            run: digest(run),
            gateway: gateway_of(report),
            gone_since: None,
        }
    }

    /// Takes over what was said of it, and gives what is new, with words other than its summary.
    fn carry_on(&mut self, known: &Self, ack: Option<&Ack>) -> Option<(Kind, Option<String>)> {
        let escalated = self.worst > known.worst;
        self.since = self.since.min(known.since);
        self.worst = self.worst.max(known.worst);
        self.alerted = known.alerted;
        match (ack, self.silenced, known.silenced) {
            _ if escalated => Some((Kind::Escalated, None)),
            (Some(ack), Some(kind), before) if Some(kind) != before => {
                let until = ack
                    .until
                    .map(|until| format!(" until {}", date_time(until)));
                let news = format!(
                    "{} by {}{}.",
                    ack.word(),
                    ack.by.who,
                    until.unwrap_or_default()
                );
                Some((kind, Some(news)))
            }
            (None, _, Some(before)) if before == Kind::Snoozed || !self.alerted => {
                Some((Kind::Reminder, None))
            }
            _ => None,
        }
    }

    fn row(&self, report: &Report) -> Option<usize> {
        report.index_of(field(&self.finding, "id"))
    }

    fn was_replaced(&self, report: &Report) -> bool {
        (self.row(report)).is_none_or(|index| report.rows[index].superseded)
    }

    /// Its run is as it was, and only a stop or a start of the gateway keeps the rule quiet.
    fn is_only_out_of_sight(&self, report: &Report) -> bool {
        let context = report.context();
        let started = match context.gateway {
            Gateway::Up { since, .. } => since.or(context.booted_at),
            _ => Some(report.at),
        };
        let unchanged = |index: usize| {
            let row = &report.rows[index];
            !row.settled && !row.superseded && digest(&row.run) == self.run
        };
        self.gateway != gateway_of(report)
            && started.is_some_and(|started| report.at < started + WARM_UP)
            && self.row(report).is_some_and(unchanged)
    }
}

fn gateway_of(report: &Report) -> (String, Option<Millis>) {
    let context = report.context();
    (context.gateway.word().into(), context.booted_at)
}

fn digest(run: &Run) -> u64 {
    foldhash::quality::FixedState::default().hash_one(serde_json::to_vec(run).ok())
}
