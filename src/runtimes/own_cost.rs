//! The cost that Claude Code reports for a session covers its sub-agents too. Once those are rows
//! of their own, the session's cost is estimated from its tokens, so that nothing is counted twice.

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Result;

use crate::storage::stamp::FileStamp;
use crate::transcript::{AgentEvent, EventKind, EventStream, Events, Visit, Wanted};

pub fn without_reported_cost(events: Events<'_>) -> Events<'_> {
    Box::new(OwnCostEvents(events))
}

struct OwnCostEvents<'a>(Events<'a>);

impl OwnCostEvents<'_> {
    /// The engine's sums of tokens name no model.
    fn first_model(&self) -> Result<Option<String>> {
        let mut first = None;
        self.0.read(0, Wanted::Usage, &mut |_, event| {
            first = match event.kind {
                EventKind::Context { model, .. } => model,
                EventKind::Usage(usage) => usage.model,
                _ => None,
            };
            match first {
                Some(_) => ControlFlow::Break(()),
                None => ControlFlow::Continue(()),
            }
        })?;
        Ok(first)
    }
}

impl EventStream for OwnCostEvents<'_> {
    fn end(&self) -> u64 {
        self.0.end()
    }

    /// This differs from the whole stream's, so that a reader who has counted that cost starts again.
    fn fingerprint(&self, position: u64) -> Result<u64> {
        Ok(!self.0.fingerprint(position)?)
    }

    fn files(&self) -> Vec<(PathBuf, FileStamp)> {
        self.0.files()
    }

    fn note(&self) -> Option<String> {
        self.0.note()
    }

    fn tail_start(&self, records: usize) -> Result<u64> {
        self.0.tail_start(records)
    }

    fn last_model_failure(&self) -> Result<Option<AgentEvent>> {
        self.0.last_model_failure()
    }

    fn read(&self, from: u64, wanted: Wanted, visit: Visit) -> Result<u64> {
        let model = self.first_model()?;
        self.0.read(from, wanted, &mut |position, mut event| {
            match &mut event.kind {
                EventKind::CostSoFar(_) => return ControlFlow::Continue(()),
                EventKind::Usage(usage) if usage.model.is_none() => usage.model.clone_from(&model),
                _ => {}
            }
            visit(position, event)
        })
    }
}
