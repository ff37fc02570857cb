//! A run's transcript as a stream of events, and the cursor that keeps a reader's place in it.

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Result;

use super::event::AgentEvent;
use crate::model::activity::StreamCursor;
use crate::storage::stamp::FileStamp;

/// Which events a reader needs. A decoder may leave out the others, to save time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wanted {
    Everything,
    /// The events that bear on tokens or cost, `Unreadable`, and each `Call`, whose arguments may be left empty.
    Usage,
}

/// Takes an event and the position of the record that holds it. One record can hold several events.
pub type Visit<'a> = &'a mut dyn FnMut(u64, AgentEvent) -> ControlFlow<()>;

pub type Events<'a> = Box<dyn EventStream + 'a>;

/// A transcript as it was when it was opened. Only the stream knows what its positions mean.
pub trait EventStream {
    /// The position after the last record.
    fn end(&self) -> u64;

    /// A hash that changes if what comes before `position` is replaced, and not if more is added.
    fn fingerprint(&self, position: u64) -> Result<u64>;

    /// The plain files that the stream is read from. They are watched for changes.
    fn files(&self) -> Vec<(PathBuf, FileStamp)> {
        Vec::new()
    }

    /// What the stream lacks, for the reader of a log.
    fn note(&self) -> Option<String> {
        None
    }

    /// About where the last `records` records begin. Zero means that they are the whole transcript.
    fn tail_start(&self, records: usize) -> Result<u64>;

    /// The failure of the last model call, for a runtime that keeps it outside the transcript.
    fn last_model_failure(&self) -> Result<Option<AgentEvent>> {
        Ok(None)
    }

    /// Visits the events at and after `from`, until `visit` breaks. Returns the position of the
    /// record at which `visit` broke, or else the position to go on from when there are more.
    fn read(&self, from: u64, wanted: Wanted, visit: Visit) -> Result<u64>;

    fn cursor_at(&self, position: u64) -> Result<StreamCursor> {
        Ok(StreamCursor {
            position,
            fingerprint: self.fingerprint(position)?,
            end: self.end(),
            written_at: last_write(&self.files()),
        })
    }

    /// Whether the files are as they were at the cursor, so that there is nothing to read.
    fn is_unchanged(&self, cursor: &StreamCursor) -> bool {
        self.end() == cursor.end
            && cursor.written_at.is_some()
            && last_write(&self.files()) == cursor.written_at
    }

    /// Whether the events before the cursor are still those that its reader saw.
    fn continues(&self, cursor: &StreamCursor) -> Result<bool> {
        // A write that adds nothing has changed old text.
        let was_rewritten =
            self.end() == cursor.end && last_write(&self.files()) != cursor.written_at;
        Ok(!was_rewritten
            && cursor.position <= self.end()
            && self.fingerprint(cursor.position)? == cursor.fingerprint)
    }
}

fn last_write(files: &[(PathBuf, FileStamp)]) -> Option<i64> {
    files.iter().map(|(_, stamp)| stamp.changed_at).max()
}
