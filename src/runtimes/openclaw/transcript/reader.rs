//! Reads a transcript forward from a position, a page at a time, so a reader can keep its place.

use std::io::{Cursor, Read};
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::claude;
use super::decompress::Decompressor;
use super::message::TranscriptEvent;
use super::page::{LinePage, RawEvent};
use super::table::TranscriptTable;
use crate::runtimes::openclaw::files::{
    AgentDatabaseId, SessionEntry, StateFiles, TranscriptPlace,
};
use crate::storage::decode;
use crate::transcript::lines::{self, LineFile, LineSource, MAX_TAIL_BYTES};
use crate::transcript::{AgentEvent, EventFault, MAX_EVENT_BYTES};

/// One read decodes at most this much.
pub const MAX_READ_BYTES: u64 = 256 << 20;

pub struct Transcript<'a> {
    files: &'a StateFiles,
    storage: TranscriptStorage,
    /// The id changes when the transcript is replaced or rewritten, which makes every position invalid.
    pub id: String,
    /// The position after its last event.
    pub end: u64,
    skips_abandoned: bool,
}

enum TranscriptStorage {
    Table {
        database: AgentDatabaseId,
        session_id: String,
    },
    File(LineFile),
    Archive(Vec<u8>),
}

/// An event and its position, or why the event at that position cannot be read.
pub type VisitStored<'v> =
    &'v mut dyn FnMut(u64, Result<TranscriptEvent, EventFault>) -> ControlFlow<()>;

impl<'a> Transcript<'a> {
    /// The transcript at `place`, or else the session's archive. `None` if neither has an event.
    pub fn open(
        files: &'a StateFiles,
        session_key: &str,
        place: Option<&TranscriptPlace>,
    ) -> Result<Option<Self>> {
        let current = match place {
            Some(TranscriptPlace::Table {
                database,
                session_id,
            }) => Self::in_table(files, database, session_id)?,
            Some(TranscriptPlace::File(path)) => Self::in_file(files, path)?,
            None => None,
        };
        match current {
            Some(transcript) => Ok(Some(transcript)),
            None => Self::in_archive(files, session_key),
        }
    }

    /// The session's current transcript, or else its archive.
    pub fn of_session(
        files: &'a StateFiles,
        session_key: &str,
        entry: Option<&SessionEntry>,
    ) -> Result<Option<Self>> {
        let place = entry.and_then(|entry| entry.transcript.as_ref());
        Self::open(files, session_key, place)
    }

    /// Claude Code's own transcript of the session, if the session has one and we can find it.
    pub fn of_claude(files: &'a StateFiles, entry: Option<&SessionEntry>) -> Result<Option<Self>> {
        let session_id = entry.and_then(|entry| entry.claude_session.as_deref());
        match session_id.and_then(|id| claude::find(&files.dir, id)) {
            Some(path) => Self::in_file(files, &path),
            None => Ok(None),
        }
    }

    fn new(files: &'a StateFiles, storage: TranscriptStorage, id: String, end: u64) -> Self {
        Self {
            files,
            storage,
            id,
            end,
            skips_abandoned: false,
        }
    }

    fn in_table(
        files: &'a StateFiles,
        database: &AgentDatabaseId,
        session_id: &str,
    ) -> Result<Option<Self>> {
        read_table(files, database, session_id, |table| {
            let Some(end) = table.end()? else {
                if table.is_cold()? {
                    bail!(EventFault::Archived);
                }
                return Ok(None);
            };
            let id = format!("{session_id}/{}", table.generation()?.unwrap_or_default());
            let storage = TranscriptStorage::Table {
                database: database.clone(),
                session_id: session_id.into(),
            };
            Ok(Some(Self::new(files, storage, id, end)))
        })
    }

    fn in_file(files: &'a StateFiles, path: &Path) -> Result<Option<Self>> {
        let file = LineFile::open(path)?.filter(|file| file.bytes() > 0);
        Ok(file.map(|file| {
            let (_, stamp) = file.path_and_stamp();
            let id = format!("file/{}", stamp.device_and_inode.1);
            Self::new(files, TranscriptStorage::File(file), id, stamp.bytes)
        }))
    }

    fn in_archive(files: &'a StateFiles, session_key: &str) -> Result<Option<Self>> {
        let Some((database, row)) = files.archive(session_key)? else {
            return Ok(None);
        };
        let (is_compressed, blob): (bool, Option<Vec<u8>>) =
            files.read_agent(&database, |connection, _| {
                let mut query = connection.prepare_cached(&format!(
                    "SELECT encoding = 'zstd', iif(length(archive_blob) <= {MAX_TAIL_BYTES}, archive_blob, NULL)
                    FROM session_transcript_archives WHERE rowid = ?"
                ))?;
                Ok(query.query_row([row], |row| Ok((row.get(0)?, row.get(1)?)))?)
            })?;
        let too_large = || {
            format!(
                "its archive is over the limit of {} MiB",
                MAX_TAIL_BYTES >> 20
            )
        };
        let mut lines = blob.with_context(too_large)?;
        if is_compressed {
            let frame = std::mem::take(&mut lines);
            let mut decoder = zstd::Decoder::new(frame.as_slice())?.take(MAX_TAIL_BYTES + 1);
            let read = decoder.read_to_end(&mut lines);
            ensure!(read.is_ok(), "its archive is damaged");
            ensure!(lines.len() as u64 <= MAX_TAIL_BYTES, too_large());
        }
        let end = lines.len() as u64;
        let storage = TranscriptStorage::Archive(lines);
        Ok(Some(Self::new(
            files,
            storage,
            format!("archive/{row}"),
            end,
        )))
    }

    pub fn file(&self) -> Option<&LineFile> {
        match &self.storage {
            TranscriptStorage::File(file) => Some(file),
            _ => None,
        }
    }

    /// Leaves out the events of abandoned branches, if the store knows which they are.
    pub fn without_abandoned_branches(mut self) -> Result<Self> {
        if let TranscriptStorage::Table {
            database,
            session_id,
        } = &self.storage
        {
            self.skips_abandoned = read_table(self.files, database, session_id, |table| {
                table.has_current_branch_index()
            })?;
        }
        Ok(self)
    }

    /// The approximate position of the last `events` events. It is zero if they are the whole
    /// transcript.
    pub fn tail_start(&self, events: usize) -> Result<u64> {
        match &self.storage {
            TranscriptStorage::Table {
                database,
                session_id,
            } => read_table(self.files, database, session_id, |table| {
                table.tail_start(events, MAX_TAIL_BYTES)
            }),
            TranscriptStorage::File(file) => file.tail_start(events),
            TranscriptStorage::Archive(text) => {
                Ok(lines::tail_start(Cursor::new(text), self.end, events)?)
            }
        }
    }

    /// The failure of the session's last model call, if that call failed and the release records it.
    pub fn last_model_failure(&self) -> Result<Option<AgentEvent>> {
        match &self.storage {
            TranscriptStorage::Table {
                database,
                session_id,
            } => read_table(self.files, database, session_id, |table| {
                table.last_model_failure()
            }),
            _ => Ok(None),
        }
    }

    /// Visits the events at and after `from`, until `visit` breaks. Returns the position of the
    /// event at which it broke, or else the position to go on from when there are more.
    pub fn read(&self, from: u64, visit: VisitStored) -> Result<u64> {
        let mut decompressor = Decompressor::default();
        let mut position = from;
        let mut bytes = 0;
        while position < self.end {
            let page = self.page(position)?;
            if page.is_empty() {
                break;
            }
            for raw in page {
                let json = decompressor.json(&raw.payload);
                bytes += match json {
                    Ok(json) => json.map_or(0, <[u8]>::len),
                    Err(EventFault::TooLarge) => MAX_EVENT_BYTES,
                    Err(_) => raw.payload.stored_bytes(),
                };
                ensure!(
                    bytes as u64 <= MAX_READ_BYTES,
                    "its transcript is over the limit of {} MiB",
                    MAX_READ_BYTES >> 20
                );
                if !raw.is_abandoned && visit_raw(&raw, json, visit).is_break() {
                    return Ok(raw.position);
                }
                position = raw.next_position;
            }
        }
        Ok(position)
    }

    fn page(&self, from: u64) -> Result<Vec<RawEvent>> {
        match &self.storage {
            TranscriptStorage::Table {
                database,
                session_id,
            } => read_table(self.files, database, session_id, |table| {
                table.page(from, self.skips_abandoned)
            }),
            TranscriptStorage::File(file) => {
                let mut page = LinePage::default();
                let end = file.read_lines(from, |position, line| page.add(position, line))?;
                Ok(page.finish(end))
            }
            TranscriptStorage::Archive(text) => {
                let mut page = LinePage::default();
                let rest = text.get(from as usize..).unwrap_or_default();
                let end =
                    lines::visit_lines(rest, from, |position, line| page.add(position, line))?;
                Ok(page.finish(end))
            }
        }
    }
}

fn visit_raw(
    raw: &RawEvent,
    json: Result<Option<&[u8]>, EventFault>,
    visit: VisitStored,
) -> ControlFlow<()> {
    let text = json.map(|json| decode::text(json.unwrap_or(b"{}")));
    let event = text.as_deref().map_err(|fault| *fault).and_then(|text| {
        let event = TranscriptEvent::decode(text).ok_or(EventFault::Damaged)?;
        Ok(TranscriptEvent {
            at: event.at.or(raw.stored_at),
            ..event
        })
    });
    visit(raw.position, event)
}

fn read_table<T>(
    files: &StateFiles,
    database: &AgentDatabaseId,
    session_id: &str,
    read: impl FnOnce(TranscriptTable) -> Result<T>,
) -> Result<T> {
    files.read_agent(database, |connection, tables| {
        read(TranscriptTable {
            connection,
            tables,
            session_id,
        })
    })
}
