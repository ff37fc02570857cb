//! The history's format, and the conversion of values to and from its columns.

use anyhow::Result;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension};
use serde::de::DeserializeOwned;
use serde::de::value::StrDeserializer;

use crate::source::Address;
use crate::storage::own_database::OwnFormat;
use crate::support::clock::Millis;

pub const FORMAT: OwnFormat = OwnFormat {
    name: "history",
    migrations: &[
        include_str!("schema.sql"),
        include_str!("version_2.sql"),
        include_str!("version_3.sql"),
    ],
};

/// A source's row in the table `sources`.
#[derive(Clone, Copy)]
pub struct SourceRow {
    pub id: i64,
    pub first_recorded_at: Millis,
}

pub fn find_source(connection: &Connection, address: &Address) -> Result<Option<SourceRow>> {
    let sql = "SELECT id, first_recorded_at FROM sources WHERE address = ?";
    let found = connection.query_row(sql, [serde_json::to_string(address)?], |row| {
        Ok(SourceRow {
            id: row.get("id")?,
            first_recorded_at: row.get("first_recorded_at")?,
        })
    });
    Ok(found.optional()?)
}

pub fn add_source(connection: &Connection, address: &Address, now: Millis) -> Result<SourceRow> {
    if let Some(source) = find_source(connection, address)? {
        return Ok(source);
    }
    let sql = "INSERT INTO sources (address, first_recorded_at) VALUES (?, ?)";
    connection.execute(sql, (serde_json::to_string(address)?, now))?;
    Ok(SourceRow {
        id: connection.last_insert_rowid(),
        first_recorded_at: now,
    })
}

/// Reads a column that holds the JSON name of an enum's variant, such as a code.
pub struct VariantColumn<T>(pub T);

impl<T: DeserializeOwned> FromSql for VariantColumn<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let name = StrDeserializer::<serde::de::value::Error>::new(value.as_str()?);
        T::deserialize(name).map(Self).map_err(FromSqlError::other)
    }
}

pub fn variant<T: DeserializeOwned>(row: &rusqlite::Row, column: &str) -> rusqlite::Result<T> {
    row.get(column).map(|VariantColumn(value)| value)
}

/// The start of an agent's text, so that one run cannot fill the history.
pub fn truncate(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}
