//! How a run stands with its requester and its siblings. Diagnoses and plans both ask.

use super::{DeliveryStatus, Dialect, Execution, Ledger, Report, Row, Run};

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
    /// Whether somebody still expects this run's result, and has not had it.
    pub fn is_owed(&self, index: usize) -> bool {
        let Row {
            run,
            superseded,
            parent,
            ..
        } = &self.rows[index];
        let by_us = [&self.context().relayed, &self.context().killed];
        if *superseded || !run.owes_result() || by_us.iter().any(|ids| ids.contains(&run.run_id)) {
            return false;
        }
        if !run.is_handed_off() || run.wake.is_some() {
            return true;
        }
        // A handed-off row is never updated, even once its requester has gone on without it.
        match parent.map(|parent| self.run(parent)) {
            Some(parent) => !parent.is_finished() && Some(parent.created_at) <= run.ended_at(),
            None => !run.requested_by_cron() && !run.requester.contains(":subagent:"),
        }
    }

    /// The slots of a collector's group.
    pub fn slots(&self, index: usize) -> Option<Slots> {
        let (run, context) = (self.run(index), self.context());
        let group = &run.collector()?.group;
        let mut slots = Slots {
            limit: context.slots,
            ..Slots::default()
        };
        for &member in self.requested_by(&run.requester) {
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
                _ if peer.lacks_record() && peer.ended_at() >= context.booted_at => {
                    slots.leaked.push(member)
                }
                _ => {}
            }
        }
        Some(slots)
    }

    /// Why no message can reach the run's requester, as it reads after "its requester".
    pub fn requester_gone(&self, index: usize) -> Option<&'static str> {
        let run = self.run(index);
        match self.rows[index].parent.map(|parent| self.run(parent)) {
            Some(parent) if parent.is_killed() => Some("was killed"),
            // Another turn would overwrite the result that it left.
            Some(parent) if parent.completion.record.is_some() => {
                Some("is a collector that has finished")
            }
            Some(_) => None,
            None if run.requested_by_cron() => Some("was a cron run that has ended"),
            None => run
                .requester
                .contains(":subagent:")
                .then_some("is a sub-agent that is gone"),
        }
    }

    /// Whether a healthy run under it has not ended. OpenClaw stops counting one as pending after two hours.
    pub fn has_work_below(&self, index: usize) -> bool {
        self.descendants(index, |_| true).any(|below| {
            let row = &self.rows[below];
            !row.superseded && row.finding.is_none() && row.run.is_unended()
        })
    }

    /// Whether a turn is executing in the session. One that a crash cut off still says so.
    pub fn is_busy(&self, session: &str) -> bool {
        let context = self.context();
        context.sessions.get(session).is_some_and(|session| {
            session.running
                && session
                    .active_at
                    .is_none_or(|active| Some(active) >= context.booted_at)
        })
    }

    /// Whether a turn is executing in the run's requester.
    pub fn requester_is_busy(&self, index: usize) -> bool {
        match self.rows[index].parent {
            Some(parent) => matches!(self.run(parent).execution, Execution::Running { .. }),
            None => self.is_busy(&self.run(index).requester),
        }
    }

    /// Whether `tasks.retry` and `tasks.dismiss` exist, and accept this run's delivery.
    pub fn takes_delivery_calls(&self, index: usize) -> bool {
        let (run, context) = (self.run(index), self.context());
        let offered =
            context.dialect != Dialect::Early && matches!(context.ledger, Ledger::Kept { .. });
        offered && run.delivery.status == DeliveryStatus::Suspended && run.task().is_some()
    }

    /// The run and the siblings with the very same fault, which are repaired together.
    pub fn fellows(&self, index: usize) -> Vec<usize> {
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

    /// The finished runs that share this run's wake, itself among them.
    pub fn wake_batch(&self, index: usize) -> Vec<usize> {
        let run = self.run(index);
        let Some(wake) = run.wake.as_ref().filter(|wake| wake.batch.len() > 1) else {
            return vec![index];
        };
        let shares = |other: &Run| {
            other.wake.is_some() && other.is_finished() && wake.batch.contains(&other.run_id)
        };
        let siblings = self.requested_by(&run.requester).iter().copied();
        siblings
            .filter(|&sibling| sibling == index || shares(self.run(sibling)))
            .collect()
    }
}
