//! Reads and writes whole rows, value for value, whatever columns a release gives them.

use anyhow::{Result, ensure};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, params_from_iter};

use crate::source::rows::{RowChange, Stored, StoredRow};

pub fn read(
    connection: &Connection,
    table: &str,
    key_column: &str,
    key: &str,
) -> Result<Option<StoredRow>> {
    let sql = format!(
        "SELECT * FROM {} WHERE {} = ?",
        quoted(table),
        quoted(key_column)
    );
    let mut query = connection.prepare_cached(&sql)?;
    let mut rows = query.query([key])?;
    let Some(row) = rows.next()? else {
        return Ok(None);
    };
    let names = row.as_ref().column_names().enumerate();
    let stored = names.map(|(index, name)| Ok((name.to_owned(), stored(row.get_ref(index)?))));
    let stored = stored.collect::<Result<_>>()?;
    ensure!(
        rows.next()?.is_none(),
        "{table} has several rows with the {key_column} {key}"
    );
    Ok(Some(stored))
}

/// Fails unless the row equals the change's `before`.
pub fn write(connection: &Connection, change: &RowChange) -> Result<()> {
    let RowChange {
        table,
        key_column,
        key,
        before,
        after,
    } = change;
    ensure!(
        read(connection, table, key_column, key)? == *before,
        "the row {key} of {table} has changed since it was read"
    );
    let (table, key_column, key) = (quoted(table), quoted(key_column), Stored::Text(key.clone()));
    let columns = after.iter().flatten();
    let names: Vec<String> = columns.clone().map(|(name, _)| quoted(name)).collect();
    let (slots, names) = (vec!["?"; names.len()].join(", "), names.join(", "));
    let sql = match (before, after) {
        (_, None) => format!("DELETE FROM {table} WHERE {key_column} = ?"),
        (None, _) => format!("INSERT INTO {table} ({names}) VALUES ({slots})"),
        _ => format!("UPDATE {table} SET ({names}) = ({slots}) WHERE {key_column} = ?"),
    };
    let key = (before.is_some() || after.is_none()).then_some(&key);
    let values = columns.map(|(_, value)| value).chain(key);
    connection.execute(&sql, params_from_iter(values.map(bound)))?;
    Ok(())
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn stored(value: ValueRef) -> Stored {
    match value {
        ValueRef::Null => Stored::Null,
        ValueRef::Integer(number) => Stored::Integer(number),
        ValueRef::Real(number) => Stored::Real(number),
        ValueRef::Blob(bytes) => Stored::Blob(bytes.into()),
        ValueRef::Text(bytes) => match str::from_utf8(bytes) {
            Ok(text) => Stored::Text(text.into()),
            Err(_) => Stored::RawText {
                text_bytes: bytes.into(),
            },
        },
    }
}

fn bound(value: &Stored) -> ValueRef<'_> {
    match value {
        Stored::Null => ValueRef::Null,
        Stored::Integer(number) => ValueRef::Integer(*number),
        Stored::Real(number) => ValueRef::Real(*number),
        Stored::Text(text) => ValueRef::Text(text.as_bytes()),
        Stored::RawText { text_bytes } => ValueRef::Text(text_bytes),
        Stored::Blob(bytes) => ValueRef::Blob(bytes),
    }
}
