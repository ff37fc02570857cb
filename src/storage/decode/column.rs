//! Columns of a row that someone may have edited by hand. One of the wrong type reads as absent.

use std::borrow::Cow;

use rusqlite::types::ValueRef;
use rusqlite::{Row, RowIndex};

use crate::support::clock::{END_OF_TIME, Millis};

pub fn optional_text<'a>(row: &'a Row, index: impl RowIndex) -> Option<Cow<'a, str>> {
    let bytes = row.get_ref(index).ok()?.as_bytes().ok()?;
    Some(super::text(bytes))
}

pub fn text<'a>(row: &'a Row, index: usize) -> Cow<'a, str> {
    optional_text(row, index).unwrap_or_default()
}

/// A time, or any other number that is not negative.
pub fn time(row: &Row, index: usize) -> Option<Millis> {
    match row.get_ref(index).ok()? {
        ValueRef::Integer(at) => Some(at.clamp(0, END_OF_TIME)),
        ValueRef::Real(at) => Some((at as Millis).clamp(0, END_OF_TIME)),
        _ => None,
    }
}
