//! Reads Hermes's tables in any schema that has the columns that we cannot do without.

use anyhow::{Result, ensure};
use rusqlite::types::FromSql;
use rusqlite::{Connection, Row};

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
    /// A query with no condition.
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
                format!(
                    "iif(octet_length({name}) > {MAX_EVENT_BYTES}, {TOO_LARGE}, {name}) AS {name}"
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
pub fn value<T: FromSql>(row: &Row, name: &str) -> Option<T> {
    row.get(name).ok()
}

pub fn text(row: &Row, name: &str) -> Option<String> {
    column::optional_text(row, name).map(Into::into)
}

pub fn is_too_large(row: &Row, name: &str) -> bool {
    value::<i64>(row, name) == Some(TOO_LARGE)
}

pub fn count(row: &Row, name: &str) -> u64 {
    let number = value::<i64>(row, name).unwrap_or(0);
    number.try_into().unwrap_or(0)
}

/// Hermes stores seconds, with a fraction.
pub fn time(row: &Row, name: &str) -> Option<Millis> {
    let seconds: f64 = value(row, name)?;
    Some(((seconds * 1000.0) as Millis).clamp(0, END_OF_TIME))
}
