//! Questions about a run's parent and siblings, which both rules and plans ask.

use super::{Execution, Report};

/// The use of one group's concurrency slots.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Slots {
    pub limit: Option<u32>,
    pub running: usize,
    /// Collectors that ended without a record, and so never gave their slot back.
    pub leaked: Vec<usize>,
    pub queued: Vec<usize>,
}

impl Report {
    /// The slots of a collector's group.
    pub fn slots(&self, index: usize) -> Option<Slots> {
        let run = self.run(index);
        let context = self.context();
        let group = &run.collector()?.group;
        let mut slots = Slots {
            limit: context.slots,
            ..Slots::default()
        };
        for &member in self.spawned_by(&run.requester) {
            let peer = self.run(member);
            if self.rows[member].superseded
                || peer.collector().is_none_or(|peer| peer.group != *group)
            {
                continue;
            }
            match peer.execution {
                Execution::Queued => slots.queued.push(member),
                _ if peer.is_unended() => slots.running += 1,
                // Slots live in the gateway's memory, so a restart frees them.
                _ if peer.lacks_record() && peer.ended_at() >= self.gateway_life.booted_at => {
                    slots.leaked.push(member)
                }
                _ => {}
            }
        }
        Some(slots)
    }

    /// Whether a healthy run under it has not ended. This includes runs that are too old to count as pending.
    pub fn has_work_below(&self, index: usize) -> bool {
        self.descendants(index, |_| true).any(|below| {
            let row = &self.rows[below];
            !row.superseded && row.finding.is_none() && row.run.is_unended()
        })
    }

    /// Whether a turn is executing in the session. A turn from before the gateway's start does not count.
    pub fn is_busy(&self, session: &str) -> bool {
        let context = self.context();
        context.sessions.get(session).is_some_and(|session| {
            session.running
                && session
                    .active_at
                    .is_none_or(|active| Some(active) >= self.gateway_life.booted_at)
        })
    }

    /// Whether a turn is executing in the run's parent.
    pub fn is_parent_busy(&self, index: usize) -> bool {
        match self.rows[index].parent {
            Some(parent) => matches!(self.run(parent).execution, Execution::Running { .. }),
            None => self.is_busy(&self.run(index).requester),
        }
    }

    /// The run and the other rows that have the same finding and code. One remedy covers them all.
    pub fn same_fault_rows(&self, index: usize) -> Vec<usize> {
        let code = self.rows[index].code;
        match self
            .finding_of(index)
            .filter(|finding| Some(finding.code) == code)
        {
            Some(finding) => {
                let members = [finding.index]
                    .into_iter()
                    .chain(finding.blocks.iter().copied());
                members
                    .filter(|&member| self.rows[member].code == code)
                    .collect()
            }
            None => vec![index],
        }
    }
}
