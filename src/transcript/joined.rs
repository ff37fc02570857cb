//! One stream for a run whose transcript is in several parts, such as a file for each turn.

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::event::AgentEvent;
use super::stream::{EventStream, Events, Visit, Wanted};
use crate::storage::stamp::FileStamp;
use crate::support::hash::hash;

/// The lower bits of a position are the position within a part. The upper bits number the part.
const PART_SHIFT: u32 = 44;

/// Takes the parts oldest first. Returns `None` if there are none.
pub fn join(mut parts: Vec<Events>) -> Option<Events> {
    if parts.len() <= 1 {
        return parts.pop();
    }
    Some(Box::new(Joined { parts }))
}

struct Joined<'a> {
    parts: Vec<Events<'a>>,
}

fn position_of(part: usize, within: u64) -> u64 {
    (part as u64) << PART_SHIFT | within
}

fn split(position: u64) -> (usize, u64) {
    let part = position >> PART_SHIFT;
    (part as usize, position - (part << PART_SHIFT))
}

impl EventStream for Joined<'_> {
    fn end(&self) -> u64 {
        let last_end = self.parts.last().map_or(0, |part| part.end());
        position_of(self.parts.len() - 1, last_end)
    }

    fn fingerprint(&self, position: u64) -> Result<u64> {
        let (number, within) = split(position);
        let part = self.parts.get(number).context("a transcript is gone")?;
        let mut fingerprint = part.fingerprint(within)?;
        for earlier in &self.parts[..number] {
            let end = earlier.end();
            fingerprint = hash((fingerprint, end, earlier.fingerprint(end)?));
        }
        Ok(fingerprint)
    }

    fn files(&self) -> Vec<(PathBuf, FileStamp)> {
        self.parts.iter().flat_map(|part| part.files()).collect()
    }

    fn last_model_failure(&self) -> Result<Option<AgentEvent>> {
        self.parts
            .last()
            .map_or(Ok(None), |part| part.last_model_failure())
    }

    fn note(&self) -> Option<String> {
        self.parts.iter().find_map(|part| part.note())
    }

    /// If the last part is short, the end of the part before is included.
    fn tail_start(&self, records: usize) -> Result<u64> {
        let newest_first = self.parts.iter().enumerate().rev();
        let mut position = 0;
        for (number, part) in newest_first.take(records.max(1)) {
            let start = part.tail_start(records)?;
            position = position_of(number, start);
            if start > 0 {
                break;
            }
        }
        Ok(position)
    }

    fn read(&self, from: u64, wanted: Wanted, visit: Visit) -> Result<u64> {
        let (first, mut start) = split(from);
        let mut position = from;
        for (number, part) in self.parts.iter().enumerate().skip(first) {
            let mut flow = ControlFlow::Continue(());
            let reached = part.read(start, wanted, &mut |within, event| {
                flow = visit(position_of(number, within), event);
                flow
            })?;
            position = position_of(number, reached);
            if flow.is_break() {
                break;
            }
            start = 0;
        }
        Ok(position)
    }
}
