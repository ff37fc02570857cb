//! The lines of an overview, as `history` and the monitor's History view show them.

use super::failures::{Crash, FailedRun};
use super::overview::{CodeCount, Gap, Incident, Overview};
use crate::model::Id;
use crate::present::facts::{Facts, Phrase, Tone};
use crate::present::words::{self, excerpt, ticking};
use crate::source::Address;
use crate::support::clock::{MINUTE, Millis, date_time};
use crate::support::text::{count, span};

pub const EVENT_TITLES: [&str; 6] = ["WHEN", "RUN", "WHAT", "LASTED", "OUTCOME", "SOURCE"];
const CODE_TITLES: [&str; 5] = ["TIME TO RESOLVE", "COUNT", "OPEN", "MEDIAN", "LONGEST"];
/// One watcher begins and stops to watch its sources at slightly different times.
const SAME_GAP_WITHIN: Millis = MINUTE;

pub enum HistoryEvent {
    Incident(Box<Incident>),
    Crash(Crash),
    Failure(FailedRun),
    /// A gap, and the other sources that nobody watched at the same time.
    Gap(Gap, Vec<Address>),
}

impl Overview {
    /// Such as `3 incidents, 1 crash, 2 failed runs`.
    pub fn counts_in_words(&self) -> String {
        let mut counts = vec![count(self.incidents.len(), "incident")];
        for (number, noun) in [
            (self.crashes.len(), "crash"),
            (self.failures.len(), "failed run"),
        ] {
            counts.extend((number > 0).then(|| count(number, noun)));
        }
        counts.join(", ")
    }

    /// The counts by code, under their titles.
    pub fn code_table(&self) -> Vec<[String; 5]> {
        let row = |code: CodeCount| {
            [
                code.code.name().into(),
                code.incidents.to_string(),
                code.open.to_string(),
                code.median_to_resolve.map_or("-".into(), span),
                code.longest_to_resolve.map_or("-".into(), span),
            ]
        };
        let mut rows = vec![CODE_TITLES.map(String::from)];
        rows.extend(self.by_code().into_iter().map(row));
        rows
    }

    /// The oldest first.
    pub fn into_events(self) -> Vec<HistoryEvent> {
        let mut events = Vec::new();
        for gap in self.gaps {
            match events.last_mut() {
                Some(HistoryEvent::Gap(first, others)) if is_same_time(first, &gap) => {
                    others.extend(gap.source)
                }
                _ => events.push(HistoryEvent::Gap(gap, Vec::new())),
            }
        }
        let incidents = self.incidents.into_iter().map(Box::new);
        events.extend(incidents.map(HistoryEvent::Incident));
        events.extend(self.crashes.into_iter().map(HistoryEvent::Crash));
        events.extend(self.failures.into_iter().map(HistoryEvent::Failure));
        events.sort_by_key(HistoryEvent::began_at);
        events
    }
}

fn is_same_time(one: &Gap, other: &Gap) -> bool {
    one.source != other.source
        && other.from < one.until
        && (one.from - other.from).abs() < SAME_GAP_WITHIN
        && (one.until - other.until).abs() < SAME_GAP_WITHIN
}

impl HistoryEvent {
    pub fn began_at(&self) -> Millis {
        match self {
            Self::Incident(incident) => incident.opened_at,
            Self::Crash(crash) => crash.at,
            Self::Failure(failure) => failure.at,
            Self::Gap(gap, _) => gap.from,
        }
    }

    /// The source and the id of the run that the event is about.
    pub fn run(&self) -> Option<(&Address, &Id)> {
        match self {
            Self::Incident(incident) => Some((&incident.key.source, &incident.key.run)),
            Self::Failure(failure) => Some((&failure.source, &failure.id)),
            Self::Crash(_) | Self::Gap(..) => None,
        }
    }

    /// Whether a later overview has this event as `other`.
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            // The period moves with time. That changes the start of the oldest gap and the end of
            // the newest, so one equal end is enough.
            (Self::Gap(one, _), Self::Gap(other, _)) => {
                one.source == other.source && (one.from == other.from || one.until == other.until)
            }
            _ => self.run() == other.run() && self.began_at() == other.began_at(),
        }
    }

    /// One cell for each of [`EVENT_TITLES`].
    pub fn cells(&self, now: Millis) -> [Phrase; 6] {
        let [name, what, lasted, outcome] = match self {
            Self::Incident(incident) => incident_cells(incident, now),
            Self::Crash(crash) => [
                "the gateway".into(),
                Tone::Bad.of("crashed"),
                Phrase::default(),
                format!("{} cut off", crash.cut_off.len()).into(),
            ],
            Self::Failure(failure) => [
                excerpt(failure.label.as_deref().unwrap_or(&failure.id), 40).into(),
                Tone::Warning.of("failed"),
                Phrase::default(),
                excerpt(failure.error.as_deref().unwrap_or_default(), 60).into(),
            ],
            Self::Gap(gap, _) => {
                let lasted = span(gap.until - gap.from);
                ["░ nobody watched", "unknown", &lasted, ""].map(|text| Tone::Quiet.of(text))
            }
        };
        let source = match &self.sources()[..] {
            [] => "all".into(),
            [only] => only.short(),
            many => count(many.len(), "source"),
        };
        let when = Tone::Quiet.of(date_time(self.began_at()));
        [when, name, what, lasted, outcome, Tone::Quiet.of(source)]
    }

    pub fn facts(&self) -> Facts {
        let [when, name, what, _, outcome, _] = self.cells(self.began_at());
        let mut facts = Facts::titled([Tone::Strong.of(name.text)]);
        match self {
            Self::Incident(incident) => add_incident(&mut facts, incident),
            Self::Crash(crash) => {
                facts.title.extend([what, outcome]);
                facts.text("Last alive", when.text);
                facts.each("Cut off", crash.cut_off.iter().map(|id| &**id));
            }
            Self::Failure(failure) => {
                facts.text("Failed", when.text);
                let error = failure.error.as_ref();
                facts.each("Error", error.map(|error| Tone::Warning.of(error)));
            }
            Self::Gap(gap, _) => {
                let text = format!(
                    "Until {}, neither the monitor nor `unstrand watch` was there. Incidents from that time may be missing.",
                    date_time(gap.until)
                );
                facts.text("", text);
            }
        }
        facts.each("Run", self.run().map(|(_, id)| Tone::Quiet.of(&**id)));
        let sources = self.sources().into_iter();
        facts.each(
            "Source",
            sources.map(|source| Tone::Quiet.of(source.short())),
        );
        facts
    }

    fn sources(&self) -> Vec<&Address> {
        match self {
            Self::Incident(incident) => vec![&incident.key.source],
            Self::Crash(crash) => vec![&crash.source],
            Self::Failure(failure) => vec![&failure.source],
            Self::Gap(gap, others) => gap.source.iter().chain(others).collect(),
        }
    }
}

fn incident_cells(incident: &Incident, now: Millis) -> [Phrase; 4] {
    let (name_tone, outcome_tone) = match (incident.resolved_at, &incident.remedy, incident.run_end)
    {
        (None, ..) => (incident.verdict.into(), incident.verdict.into()),
        (_, Some(_), _) => (Tone::Plain, Tone::Good),
        (_, _, Some(_)) => (Tone::Plain, Tone::Warning),
        _ => (Tone::Plain, Tone::Quiet),
    };
    [
        name_tone.of(excerpt(&words::session(incident.name()), 40)),
        incident.code.name().into(),
        ticking(incident.resolved_at.unwrap_or(now) - incident.opened_at).into(),
        outcome_tone.of(incident.resolution()),
    ]
}

fn add_incident(facts: &mut Facts, incident: &Incident) {
    facts.title.extend([
        Tone::from(incident.verdict).of(incident.verdict.word()),
        Tone::Quiet.of(incident.code.name()),
    ]);
    facts.text("Opened", date_time(incident.opened_at));
    facts.text("Finding", &incident.summary);
    if let Some(at) = incident.resolved_at {
        let after = span(at - incident.opened_at);
        let text = format!(
            "{}, after {after}: {}",
            date_time(at),
            incident.resolution()
        );
        facts.text("Resolved", Tone::Good.of(text));
    }
    let remedy = incident.remedy.as_ref();
    facts.each("Reason", remedy.and_then(|remedy| remedy.reason.as_ref()));
}
