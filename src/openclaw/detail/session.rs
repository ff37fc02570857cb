//! A session's entry and transcript: in its agent's database or, before 2026.8, in files.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use rusqlite::{Connection, OptionalExtension};
use serde_json::Value;

use super::event::{MAX_BYTES, MAX_EVENTS, Transcript};
use crate::model::detail::Usage;
use crate::openclaw::decode::field::{self, Field};
use crate::openclaw::read::MAX_FILE_BYTES;
use crate::openclaw::sqlite;
use crate::support::{files, js};

const CLAUDE: &str = "claude-cli";

#[derive(Default)]
pub struct Session {
    entry: Value,
    pub transcript: Transcript,
}

impl Session {
    /// `session_id` picks a transcript other than the current one.
    pub fn read(state_dir: &Path, key: &str, session_id: Option<&str>) -> Result<Option<Self>> {
        if let Some(path) = sqlite::agent_db(state_dir, key) {
            let connection = sqlite::open_read_only(&path)?;
            if has_table(&connection, "session_nodes")? {
                return from_database(&connection, key, session_id);
            }
        }
        let folder = sqlite::agent_dir(state_dir, key).map(|agent| agent.join("sessions"));
        folder.map_or(Ok(None), |folder| from_files(&folder, key))
    }

    pub fn claude_session(&self) -> Option<&str> {
        let bound = self.entry["cliSessionBindings"][CLAUDE]["sessionId"].as_str();
        bound.or(self.entry["claudeCliSessionId"].as_str())
    }

    pub fn cli_backend(&self) -> Option<String> {
        let is_claude = self.claude_session().is_some() || self.entry["modelProvider"] == CLAUDE;
        let seen = self.transcript.cli_backend.clone();
        seen.or(is_claude.then(|| CLAUDE.into()))
    }

    /// The entry's figures are for the latest turn only.
    pub fn usage(&self) -> Option<Usage> {
        self.transcript.usage.clone().or_else(|| {
            Some(Usage {
                input_tokens: self.entry["inputTokens"].as_u64()?,
                output_tokens: self.entry["outputTokens"].as_u64()?,
                cost_usd: self.entry["estimatedCostUsd"].as_f64().unwrap_or(0.0),
            })
        })
    }
}

pub fn transcript_name(session_id: &str) -> Result<String> {
    ensure!(
        !session_id.contains('/'),
        "its session id is not a file's name"
    );
    Ok(format!("{session_id}.jsonl"))
}

fn entry(json: &str) -> Value {
    serde_json::from_str(&js::mend(json)).unwrap_or_default()
}

fn has_table(connection: &Connection, table: &str) -> Result<bool> {
    Ok(!sqlite::columns(connection, table)?.is_empty())
}

fn from_files(folder: &Path, key: &str) -> Result<Option<Session>> {
    let index = folder.join("sessions.json");
    if !index.exists() {
        return Ok(None);
    }
    let text = files::read_text(&index, MAX_FILE_BYTES)?;
    let entries: BTreeMap<String, Field> = field::object(&text).map_err(|why| anyhow!(why))?;
    let Some(entry) = entries.get(key).map(|found| entry(found.json())) else {
        return Ok(None);
    };
    // Only the name is used: the stored path is the gateway's, which may run in a container.
    let named = entry["sessionFile"]
        .as_str()
        .and_then(|path| Path::new(path).file_name());
    let file: PathBuf = match named {
        Some(name) => folder.join(name),
        None => folder.join(transcript_name(
            entry["sessionId"].as_str().unwrap_or_default(),
        )?),
    };
    let transcript = file
        .exists()
        .then(|| Transcript::of_file(&file))
        .transpose()?;
    Ok(Some(Session {
        entry,
        transcript: transcript.unwrap_or_default(),
    }))
}

fn from_database(
    connection: &Connection,
    key: &str,
    wanted: Option<&str>,
) -> Result<Option<Session>> {
    let transaction = connection.unchecked_transaction()?;
    let sql = "SELECT current_session_id, entry_json FROM session_nodes WHERE session_key = ?";
    let node = transaction.query_row(sql, [key], |row| Ok((row.get(0)?, row.get(1)?)));
    let Some::<(String, String)>((current, json)) = node.optional()? else {
        return archived(&transaction, key);
    };
    let (newest, is_partial) = newest_events(&transaction, wanted.unwrap_or(&current))?;
    drop(transaction);
    if newest.is_empty()
        && let Some(session) = archived(connection, key)?
    {
        return Ok(Some(session));
    }
    let mut transcript = Transcript {
        is_partial,
        ..Transcript::default()
    };
    for event in newest.iter().rev() {
        match event {
            Some(json) => transcript.push(&String::from_utf8_lossy(json)),
            None => transcript.undecodable += 1,
        }
    }
    Ok(Some(Session {
        entry: entry(&json),
        transcript,
    }))
}

/// Newest first, and whether older ones were left. One that is too large or corrupt is `None`.
fn newest_events(
    connection: &Connection,
    session_id: &str,
) -> Result<(Vec<Option<Vec<u8>>>, bool)> {
    let has_zstd = sqlite::columns(connection, "transcript_events")?.contains(&"event_zstd".into());
    let packed = if has_zstd { "event_zstd" } else { "NULL" };
    let active = match is_indexed(connection, session_id)? {
        true => {
            "AND EXISTS (SELECT 1 FROM session_transcript_active_events WHERE session_id = ?1 AND event_seq = seq)"
        }
        false => "",
    };
    let mut query = connection.prepare(&format!(
        "SELECT iif(octet_length(event_json) <= {MAX_BYTES}, event_json, NULL), {packed}
         FROM transcript_events WHERE session_id = ?1 {active} ORDER BY seq DESC"
    ))?;
    let (mut rows, mut events, mut bytes) = (query.query([session_id])?, Vec::new(), 0);
    while let Some(row) = rows.next()? {
        if events.len() == MAX_EVENTS || bytes >= MAX_BYTES {
            return Ok((events, true));
        }
        let plain = row.get_ref(0)?.as_bytes().ok().map(<[u8]>::to_vec);
        let event = plain.or_else(|| unpack(row.get_ref(1).ok()?.as_bytes().ok()?).ok());
        bytes += event.as_ref().map_or(MAX_BYTES / 4, Vec::len);
        events.push(event);
    }
    Ok((events, false))
}

/// Whether the index that leaves out abandoned branches is up to date.
fn is_indexed(connection: &Connection, session_id: &str) -> Result<bool> {
    let sql =
        "SELECT 1 FROM session_transcript_index_state WHERE session_id = ?1 AND NOT needs_rebuild
        AND indexed_seq >= (SELECT max(seq) FROM transcript_events WHERE session_id = ?1)";
    Ok(has_table(connection, "session_transcript_index_state")?
        && connection.prepare(sql)?.exists([session_id])?)
}

/// The transcript of a session that was deleted or reset.
fn archived(connection: &Connection, key: &str) -> Result<Option<Session>> {
    if !has_table(connection, "session_transcript_archives")? {
        return Ok(None);
    }
    let sql = format!(
        "SELECT encoding = 'zstd', archive_blob FROM session_transcript_archives
         WHERE session_key = ? AND length(archive_blob) <= {MAX_BYTES} ORDER BY created_at DESC"
    );
    let found = connection.query_row(&sql, [key], |row| Ok((row.get(0)?, row.get(1)?)));
    let Some::<(bool, Vec<u8>)>((is_packed, blob)) = found.optional()? else {
        return Ok(None);
    };
    let lines = if is_packed { unpack(&blob)? } else { blob };
    Ok(Some(Session {
        entry: Value::Null,
        transcript: Transcript::of_lines(&lines, false),
    }))
}

fn unpack(frame: &[u8]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    zstd::Decoder::new(frame)?
        .take(MAX_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() <= MAX_BYTES,
        "it unpacks to over {} MiB",
        MAX_BYTES >> 20
    );
    Ok(bytes)
}
