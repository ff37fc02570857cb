//! Reads Hermes's tables in any schema that has the columns that we cannot do without.

use anyhow::{Result, ensure};
use rusqlite::types::FromSql;
use rusqlite::{Connection, Row, RowIndex};

use crate::storage::decode::column;
use crate::storage::sqlite;
use crate::support::clock::{END_OF_TIME, Millis};
use crate::transcript::MAX_EVENT_BYTES;

/// A text that is over the limit of an event reads as this number.
const TOO_LARGE: i64 = 0;

pub struct Table {
    pub name: &'static str,
    pub required: &'static [&'static str],
    /// One that the table lacks reads as NULL.
    pub optional: &'static [&'static str],
}

impl Table {
    /// A query with no condition. The required columns come first.
    pub fn select(&self, connection: &Connection) -> Result<String> {
        let present = sqlite::columns(connection, self.name)?;
        let mut columns = Vec::new();
        for name in self.required.iter().chain(self.optional) {
            let is_present = present.iter().any(|column| column == name);
            ensure!(
                is_present || !self.required.contains(name),
                "unstrand cannot read this schema of Hermes: the table {} has no column {name}",
                self.name
            );
            columns.push(if is_present {
                // To measure a number, SQLite would first write it as text, which is slow.
                format!(
                    "iif(typeof({name}) IN ('text', 'blob') AND octet_length({name}) > {MAX_EVENT_BYTES}, {TOO_LARGE}, {name}) AS {name}"
                )
            } else {
                format!("NULL AS {name}")
            });
        }
        let columns = columns.join(", ");
        Ok(format!("SELECT {columns} FROM {} AS stored", self.name))
    }
}

/// A value of another type reads as absent.
pub fn value<T: FromSql>(row: &Row, index: impl RowIndex) -> Option<T> {
    row.get(index).ok()
}

pub fn text(row: &Row, index: impl RowIndex) -> Option<String> {
    column::optional_text(row, index).map(Into::into)
}

pub fn is_too_large(row: &Row, index: impl RowIndex) -> bool {
    value::<i64>(row, index) == Some(TOO_LARGE)
}

pub fn count(row: &Row, index: impl RowIndex) -> u64 {
    let number = value::<i64>(row, index).unwrap_or(0);
    number.try_into().unwrap_or(0)
}

/// Hermes stores seconds, with a fraction.
pub fn time(row: &Row, index: impl RowIndex) -> Option<Millis> {
    let seconds: f64 = value(row, index)?;
    Some(((seconds * 1000.0) as Millis).clamp(0, END_OF_TIME))
}
