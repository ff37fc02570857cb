//! Reads and writes whole rows, value for value, whatever columns a release gives them.

use anyhow::{Result, ensure};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, params_from_iter};

use super::rows::{RowChange, RowState, Stored, StoredRow};

/// Does nothing if this release lacks the column.
pub fn set(row: &mut StoredRow, column: &str, value: Stored) {
    if let Some(stored) = row.get_mut(column) {
        *stored = value;
    }
}

pub fn text(value: &str) -> Stored {
    Stored::Text(value.into())
}

pub fn integer(row: &StoredRow, column: &str) -> Option<i64> {
    match row.get(column)? {
        Stored::Integer(number) => Some(*number),
        _ => None,
    }
}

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
    let mut stored = StoredRow::new();
    for (index, name) in row.as_ref().column_names().enumerate() {
        stored.insert(name.to_owned(), from_sql(row.get_ref(index)?));
    }
    ensure!(
        rows.next()?.is_none(),
        "{table} has several rows with the {key_column} {key}"
    );
    Ok(Some(stored))
}

/// The row that a change is about, as it is stored now.
pub fn read_changed(connection: &Connection, change: &RowChange) -> Result<Option<StoredRow>> {
    read(connection, &change.table, &change.key_column, &change.key)
}

/// Whether the stored rows now equal each change's `after`, or its `before`.
pub fn compare(connection: &Connection, changes: &[RowChange]) -> Result<RowState> {
    let transaction = connection.unchecked_transaction()?;
    let mut is_before = true;
    let mut is_after = true;
    for change in changes {
        let stored = read_changed(&transaction, change)?;
        is_before &= stored == change.before;
        is_after &= stored == change.after;
    }
    if is_after {
        Ok(RowState::After)
    } else if is_before {
        Ok(RowState::Before)
    } else {
        Ok(RowState::Changed)
    }
}

/// Fails unless the row equals the change's `before` at first, and its `after` in the end.
pub fn write(connection: &Connection, change: &RowChange) -> Result<()> {
    let name = format!("the row {} of {}", change.key, change.table);
    ensure!(
        read_changed(connection, change)? == change.before,
        "{name} has changed since it was read"
    );
    execute(connection, change)?;
    // A trigger or a computed column of a newer release could make an exact undo impossible.
    ensure!(
        read_changed(connection, change)? == change.after,
        "the database does not store {name} as it was written"
    );
    Ok(())
}

fn execute(connection: &Connection, change: &RowChange) -> rusqlite::Result<usize> {
    let table = quoted(&change.table);
    let key_column = quoted(&change.key_column);
    let Some(after) = &change.after else {
        let sql = format!("DELETE FROM {table} WHERE {key_column} = ?");
        return connection.execute(&sql, [&change.key]);
    };
    let old_value = |column: &String| change.before.as_ref()?.get(column);
    let (columns, mut values): (Vec<String>, Vec<ValueRef>) = after
        .iter()
        .filter(|&(column, value)| old_value(column) != Some(value))
        .map(|(column, value)| (quoted(column), to_sql(value)))
        .unzip();
    let placeholders = vec!["?"; columns.len()].join(", ");
    let columns = columns.join(", ");
    let sql = if change.before.is_some() {
        values.push(ValueRef::Text(change.key.as_bytes()));
        format!("UPDATE {table} SET ({columns}) = ({placeholders}) WHERE {key_column} = ?")
    } else {
        format!("INSERT INTO {table} ({columns}) VALUES ({placeholders})")
    };
    connection
        .prepare_cached(&sql)?
        .execute(params_from_iter(values))
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn from_sql(value: ValueRef) -> Stored {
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

fn to_sql(value: &Stored) -> ValueRef<'_> {
    match value {
        Stored::Null => ValueRef::Null,
        Stored::Integer(number) => ValueRef::Integer(*number),
        Stored::Real(number) => ValueRef::Real(*number),
        Stored::Text(text) => ValueRef::Text(text.as_bytes()),
        Stored::RawText { text_bytes } => ValueRef::Text(text_bytes),
        Stored::Blob(bytes) => ValueRef::Blob(bytes),
    }
}
