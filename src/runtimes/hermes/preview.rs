//! Chooses the sessions that the monitor's first frame shows of a large home.

use std::path::Path;

use anyhow::Result;
use foldhash::HashSet;
use rusqlite::{Connection, named_params};

use super::owners::HermesProcesses;
use crate::model::Id;
use crate::support::clock::Millis;
use crate::support::platform::inspect;

/// A home with no more messages than this is read whole in about 20 ms.
const QUICKLY_READ_MESSAGES: i64 = 20_000;

/// No index says which sessions are open. So this takes the newest sessions, those of the newest
/// messages, and those that a process names, each with its whole family.
const QUERY: &str = "WITH RECURSIVE
    above(id) AS (
        SELECT id FROM (SELECT id FROM sessions WHERE started_at >= :since ORDER BY started_at DESC LIMIT 100)
        UNION SELECT session_id FROM (SELECT * FROM messages ORDER BY id DESC LIMIT 1000) WHERE timestamp >= :since
        UNION SELECT value FROM json_each(:arguments)
        UNION SELECT parent_session_id FROM above JOIN sessions USING (id)),
    family(id) AS (
        SELECT id FROM above
        UNION SELECT sessions.id FROM family JOIN sessions ON parent_session_id = family.id)
    SELECT id FROM family WHERE id IS NOT NULL";

/// The sessions that are likely to have a process. `None` if the home is small, or if Hermes does not run.
pub fn sessions(connection: &Connection, dir: &Path) -> Result<Option<HashSet<Id>>> {
    let sql = "SELECT 1 FROM messages WHERE id > ?";
    if !connection.prepare(sql)?.exists([QUICKLY_READ_MESSAGES])? {
        return Ok(None);
    }
    let running = HermesProcesses::scan(dir).running;
    let Some(since) = running.iter().map(|hermes| hermes.earliest_start()).min() else {
        return Ok(None);
    };
    let arguments = running
        .iter()
        .flat_map(|hermes| inspect::command_line(hermes.process.pid));
    families(connection, since, &Vec::from_iter(arguments)).map(Some)
}

fn families(connection: &Connection, since: Millis, arguments: &[String]) -> Result<HashSet<Id>> {
    let values = named_params! {
        ":since": since as f64 / 1000.0,
        ":arguments": serde_json::to_string(arguments)?,
    };
    let mut query = connection.prepare(QUERY)?;
    let ids = query.query_map(values, |row| row.get::<_, String>("id").map(Id::from))?;
    Ok(ids.collect::<Result<_, _>>()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_that_is_new_or_active_or_named_comes_with_its_family() {
        let connection = Connection::open_in_memory().unwrap();
        let rows = "CREATE TABLE sessions (id, parent_session_id, started_at);
            CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, timestamp);
            INSERT INTO sessions VALUES ('old', NULL, 1), ('old-child', 'old', 2),
                ('lead', NULL, 1), ('ended-child', 'lead', 2), ('new-child', 'lead', 50),
                ('active', NULL, 1), ('resumed', 'first', 2), ('first', NULL, 1),
                ('cycle', 'cycle', 50);
            INSERT INTO messages VALUES (1, 'old', 3), (2, 'active', 51)";
        connection.execute_batch(rows).unwrap();
        let mut ids = Vec::from_iter(families(&connection, 40_000, &["resumed".into()]).unwrap());
        ids.sort();
        let expected = "active cycle ended-child first lead new-child resumed";
        assert_eq!(ids.join(" "), expected);
    }
}
