//! Columns of a row that someone may have edited by hand. One of the wrong type reads as absent.

use std::borrow::Cow;

use rusqlite::types::ValueRef;
use rusqlite::{Row, RowIndex};

use crate::support::clock::{END_OF_TIME, Millis};

pub fn optional_text<'a>(row: &'a Row, index: impl RowIndex) -> Option<Cow<'a, str>> {
    let bytes = row.get_ref(index).ok()?.as_bytes().ok()?;
    Some(super::text(bytes))
}

pub fn text<'a>(row: &'a Row, index: impl RowIndex) -> Cow<'a, str> {
    optional_text(row, index).unwrap_or_default()
}

/// A negative number reads as zero.
pub fn integer(row: &Row, index: impl RowIndex) -> Option<i64> {
    match row.get_ref(index).ok()? {
        ValueRef::Integer(number) => Some(number.max(0)),
        ValueRef::Real(number) => Some((number as i64).max(0)),
        _ => None,
    }
}

pub fn time(row: &Row, index: impl RowIndex) -> Option<Millis> {
    Some(integer(row, index)?.min(END_OF_TIME))
}

pub fn flag(row: &Row, index: impl RowIndex) -> bool {
    integer(row, index) == Some(1)
}
