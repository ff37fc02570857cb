//! OpenClaw's transcript as the stream of events that all runtimes share.

use std::path::PathBuf;

use anyhow::Result;

use super::reader::Transcript;
use crate::storage::stamp::FileStamp;
use crate::support::clock::Millis;
use crate::support::hash::hash;
use crate::transcript::lines::LineSource;
use crate::transcript::{AgentEvent, EventKind, EventStream, Events, Visit, Wanted};

struct TranscriptEvents<'a> {
    transcript: Transcript<'a>,
    note: Option<&'static str>,
    forked_at: Option<Millis>,
}

impl<'a> Transcript<'a> {
    /// `note` says what the transcript lacks. The events before `forked_at` are left out.
    pub fn into_events(self, note: Option<&'static str>, forked_at: Option<Millis>) -> Events<'a> {
        Box::new(TranscriptEvents {
            transcript: self,
            note,
            forked_at,
        })
    }
}

impl EventStream for TranscriptEvents<'_> {
    fn end(&self) -> u64 {
        self.transcript.end
    }

    fn fingerprint(&self, position: u64) -> Result<u64> {
        match self.transcript.file() {
            Some(file) => file.fingerprint(position),
            None => Ok(hash(&self.transcript.id)),
        }
    }

    fn files(&self) -> Vec<(PathBuf, FileStamp)> {
        Vec::from_iter(self.transcript.file().map(|file| file.path_and_stamp()))
    }

    fn note(&self) -> Option<String> {
        self.note.map(Into::into)
    }

    fn tail_start(&self, records: usize) -> Result<u64> {
        self.transcript.tail_start(records)
    }

    fn last_model_failure(&self) -> Result<Option<AgentEvent>> {
        self.transcript.last_model_failure()
    }

    fn read(&self, from: u64, wanted: Wanted, visit: Visit) -> Result<u64> {
        self.transcript.read(from, &mut |position, stored| {
            let (at, kinds) = match stored {
                Ok(stored) if stored.at.is_some() && stored.at < self.forked_at => {
                    (None, Vec::new())
                }
                Ok(stored) => match stored.message {
                    Some(message) => (stored.at, message.events(wanted)),
                    None => (stored.at, vec![EventKind::Notice(String::new())]),
                },
                Err(fault) => (None, vec![EventKind::Unreadable(fault)]),
            };
            kinds
                .into_iter()
                .try_for_each(|kind| visit(position, AgentEvent { at, kind }))
        })
    }
}
