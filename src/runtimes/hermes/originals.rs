//! Tells a session's own messages from the copies that a compression or a branch has made.

use anyhow::Result;
use foldhash::HashSet;
use rusqlite::{Connection, Row};

use super::columns::value;
use super::sessions::SessionRow;

/// In a terminal, a compression gives each copy a new time, a microsecond after that of the one before.
const COPY_SPACING_SECONDS: f64 = 1e-5;
/// A branch begins with copies that are written one by one. A person's first prompt comes later than this.
const BRANCH_SPACING_SECONDS: f64 = 0.5;

/// A message's id, and its time in seconds.
type TimedMessage = (i64, Option<f64>);

/// The ids of the messages of these sessions, oldest first. An index has their times, so few are read.
pub fn message_ids(connection: &Connection, sessions: &[&SessionRow]) -> Result<Vec<i64>> {
    let mut query =
        connection.prepare_cached("SELECT id, timestamp FROM messages WHERE session_id = ?")?;
    let mut messages = Vec::new();
    for session in sessions {
        let read = |row: &Row| Ok((row.get(0)?, value(row, 1)));
        let rows = query.query_map([session.id.as_str()], read)?;
        let mut own: Vec<TimedMessage> = rows.collect::<Result<_, _>>()?;
        own.sort_unstable_by_key(|&(id, _)| id);
        if session.is_branch() {
            let copies = own.chunk_by(is_within(BRANCH_SPACING_SECONDS)).next();
            own.drain(..copies.map_or(0, <[_]>::len));
        }
        messages.extend(without_new_copies(connection, session, &own)?);
    }
    // The gateway's copies keep their times. Messages that were written together can share one too.
    let mut times = HashSet::default();
    let written_together = messages.chunk_by(|(_, at), (_, next_at)| at == next_at);
    let originals = written_together
        .filter(|together| together[0].1.is_none_or(|at| times.insert(at.to_bits())));
    Ok(originals.flatten().map(|&(id, _)| id).collect())
}

/// Leaves out the copies that have new times.
fn without_new_copies(
    connection: &Connection,
    session: &SessionRow,
    messages: &[TimedMessage],
) -> Result<Vec<TimedMessage>> {
    let is_new_prompt = |id: i64, previous: Option<&TimedMessage>| {
        let sql = "SELECT 1 FROM messages WHERE id = ? AND role = 'user'
                   AND content IS NOT (SELECT content FROM messages WHERE id = ?)";
        connection
            .prepare_cached(sql)?
            .exists((id, previous.map(|&(id, _)| id)))
    };
    let mut originals = Vec::new();
    for together in messages.chunk_by(is_within(COPY_SPACING_SECONDS)) {
        let (first, last) = (together[0], together[together.len() - 1]);
        let has_no_source = originals.is_empty() && session.parent.is_none();
        if first.1 == last.1 || has_no_source {
            originals.extend(together);
        } else if is_new_prompt(last.0, originals.last())? {
            // If a turn begins with a compression, its prompt is stored only among the copies.
            originals.push(last);
        }
    }
    Ok(originals)
}

/// Whether the second message follows the first within this time.
fn is_within(seconds: f64) -> impl Fn(&TimedMessage, &TimedMessage) -> bool {
    move |(_, at), (_, next_at)| {
        let gap = at.zip(*next_at).map(|(at, next_at)| next_at - at);
        gap.is_some_and(|gap| (0.0..seconds).contains(&gap))
    }
}
