//! The ids of entries, which also name their files.

use anyhow::{Result, ensure};
use jiff::tz::TimeZone;

use crate::support::clock::Millis;

pub fn new_id() -> String {
    let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%3f");
    let random = hex::encode(&uuid::Uuid::new_v4().as_bytes()[..3]);
    format!("{time}-{random}")
}

/// The time that an id starts with, to the second.
pub fn time_in(id: &str) -> Option<Millis> {
    let start = id.get(.."YYYYmmdd-HHMMSS".len())?;
    let time = jiff::civil::DateTime::strptime("%Y%m%d-%H%M%S", start).ok()?;
    let time = TimeZone::UTC.to_timestamp(time).ok()?;
    Some(time.as_millisecond())
}

/// An id can come from another host, and must not name a file outside the journal.
pub fn ensure_valid(id: &str) -> Result<()> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    ensure!(
        id.bytes().all(is_plain) && (1..=64).contains(&id.len()),
        "{id:?} is not a journal entry's id"
    );
    Ok(())
}
