//! A model call that failed is not in the transcript. Only the session's trajectory events have it.

use anyhow::Result;
use rusqlite::OptionalExtension;

use super::table::TranscriptTable;
use crate::model::activity::ModelFailure;
use crate::storage::decode::field;
use crate::support::clock::{Millis, SECOND};
use crate::transcript::{AgentEvent, EventKind};

/// The newest completed call is looked for among this many of the last events.
const QUERY: &str = "
    SELECT created_at, iif(event_json ->> '$.data.stopReason' = 'error',
        coalesce(event_json ->> '$.data.messagesSnapshot[#-1].errorMessage', 'no error was recorded'), NULL) AS error
    FROM (SELECT * FROM trajectory_runtime_events WHERE session_id = ? ORDER BY seq DESC LIMIT 8)
    WHERE instr(substr(event_json, 1, 1000), '\"model.completed\"') AND json_valid(event_json)
    ORDER BY seq DESC LIMIT 1";

impl TranscriptTable<'_> {
    /// The failure of the last model call that has ended, if that call failed.
    pub fn last_model_failure(&self) -> Result<Option<AgentEvent>> {
        if !self.tables.trajectory {
            return Ok(None);
        }
        let mut query = self.connection.prepare_cached(QUERY)?;
        let last_call = query.query_row([self.session_id], |row| {
            Ok((
                row.get::<_, Millis>("created_at")?,
                row.get::<_, Option<String>>("error")?,
            ))
        });
        let Some((at, Some(error))) = last_call.optional()? else {
            return Ok(None);
        };
        let failure = ModelFailure {
            retry_at: retry_after(&error).map(|wait| at.saturating_add(wait)),
            error: field::shorten(&error),
        };
        Ok(Some(AgentEvent {
            at: Some(at),
            kind: EventKind::ModelFailed(failure),
        }))
    }
}

/// OpenClaw adds the provider's header to the error, as in `Retry-After: 60 seconds`.
fn retry_after(error: &str) -> Option<Millis> {
    let (_, rest) = error.rsplit_once("Retry-After: ")?;
    let seconds: u32 = rest.split(' ').next()?.parse().ok()?;
    Some(Millis::from(seconds) * SECOND)
}
