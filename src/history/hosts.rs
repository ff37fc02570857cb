//! Adds what a host has recorded by itself to our own overview of its sources.

use anyhow::{Context, Error, Result};
use foldhash::HashMap;

use super::overview::{Gap, Incident, Overview};
use super::store::History;
use crate::source::{Address, Opened, Reads};
use crate::support::clock::{Millis, SECOND};

/// Two records of one crash differ, if one was made after the restart had erased a sign of life.
const SAME_CRASH_WITHIN: Millis = 60 * SECOND;

impl History {
    /// The overview of the named and the open sources, with what their hosts have recorded. Also
    /// returns an error for each host that could not be asked.
    pub fn overview_with_hosts(
        &self,
        named: &[Address],
        open: &[Opened],
        from: Millis,
        until: Millis,
    ) -> Result<(Overview, Vec<Error>)> {
        let mut addresses = Vec::from_iter(open.iter().map(|source| source.address().clone()));
        // A host's name selects its stores, and has no gap of its own beside theirs.
        let (selectors, others): (Vec<_>, Vec<_>) = named
            .iter()
            .filter(|name| !addresses.contains(name))
            .cloned()
            .partition(|name| addresses.iter().any(|store| name.selects(store)));
        addresses.extend(selectors.iter().cloned().chain(others));
        let mut overview = self.overview(&addresses, from, until)?;
        let is_of_selector =
            |gap: &Gap| gap.source.iter().any(|address| selectors.contains(address));
        overview.gaps.retain(|gap| !is_of_selector(gap));
        let errors = open
            .iter()
            .filter_map(|source| overview.add_records_of_host(source).err())
            .collect();
        Ok((overview, errors))
    }
}

impl Overview {
    /// Does nothing for a source on this machine.
    pub fn add_records_of_host(&mut self, source: &Opened) -> Result<()> {
        let Some(Reads::Remote(host)) = &source.reads else {
            return Ok(());
        };
        let address = source.address();
        let theirs = host.history(self.from, self.until);
        if let Some(theirs) =
            theirs.with_context(|| format!("the history on {address} cannot be read"))?
        {
            self.merge(serde_json::from_value(theirs)?, address);
        }
        Ok(())
    }

    /// `theirs` is about one source, which we know by `address`.
    fn merge(&mut self, theirs: Self, address: &Address) {
        self.merge_incidents(theirs.incidents, address);
        self.merge_gaps(&theirs.gaps, address);

        let mut our_crashes = self.crashes.clone();
        our_crashes.retain(|crash| crash.source == *address);
        for mut crash in theirs.crashes {
            crash.source = address.clone();
            match our_crashes
                .iter()
                .position(|ours| (ours.at - crash.at).abs() < SAME_CRASH_WITHIN)
            {
                Some(known) => drop(our_crashes.remove(known)),
                None => self.crashes.push(crash),
            }
        }
        self.crashes.sort_by_key(|crash| crash.at);

        for mut failure in theirs.failures {
            failure.source = address.clone();
            self.failures.push(failure);
        }
        self.failures
            .sort_by(|one, other| (one.at, &one.id).cmp(&(other.at, &other.id)));
        self.failures.dedup_by(|one, other| {
            (one.at, &one.id, &one.source) == (other.at, &other.id, &other.source)
        });
    }

    /// Of two records of one incident, the one that knows more about its end stays.
    fn merge_incidents(&mut self, theirs: Vec<Incident>, address: &Address) {
        let mut ours_by_run: HashMap<_, Vec<usize>> = HashMap::default();
        for (position, incident) in self.incidents.iter().enumerate() {
            ours_by_run
                .entry(incident.key.clone())
                .or_default()
                .push(position);
        }
        for mut incident in theirs {
            incident.key.source = address.clone();
            let same_run = ours_by_run.entry(incident.key.clone()).or_default();
            let same = same_run
                .iter()
                .position(|&ours| overlap(&self.incidents[ours], &incident));
            match same.map(|same| &mut self.incidents[same_run.remove(same)]) {
                None => self.incidents.push(incident),
                Some(ours) if knowledge_of_end(ours) <= knowledge_of_end(&incident) => {
                    *ours = incident
                }
                Some(_) => {}
            }
        }
        self.incidents.sort_by_key(|incident| incident.opened_at);
    }

    /// A time is a gap only if neither machine watched.
    fn merge_gaps(&mut self, theirs: &[Gap], address: &Address) {
        let ours: Vec<_> = self
            .gaps
            .extract_if(.., |gap| gap.source.as_ref() == Some(address))
            .collect();
        for our_gap in ours {
            let first = theirs.partition_point(|gap| gap.until <= our_gap.from);
            for their_gap in theirs[first..]
                .iter()
                .take_while(|gap| gap.from < our_gap.until)
            {
                self.gaps.push(Gap {
                    source: Some(address.clone()),
                    from: our_gap.from.max(their_gap.from),
                    until: our_gap.until.min(their_gap.until),
                });
            }
        }
        self.gaps.sort_by_key(|gap| gap.from);
    }
}

fn overlap(one: &Incident, other: &Incident) -> bool {
    one.resolved_at.is_none_or(|end| other.opened_at <= end)
        && other.resolved_at.is_none_or(|end| one.opened_at <= end)
}

fn knowledge_of_end(incident: &Incident) -> (bool, bool) {
    (incident.resolved_at.is_some(), incident.remedy.is_some())
}
