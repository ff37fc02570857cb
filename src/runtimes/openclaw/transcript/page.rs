//! A transcript's events as they are stored, before they are decoded.

use crate::support::clock::Millis;

/// The largest event, before or after it is decompressed.
pub const MAX_EVENT_BYTES: usize = 16 << 20;
/// A page ends after this many events or bytes, so that no read holds a database for long.
pub const PAGE_EVENTS: usize = 256;
pub const PAGE_BYTES: usize = 1 << 20;

pub struct RawEvent {
    /// A row's `seq`, or a line's offset in its file.
    pub position: u64,
    pub next_position: u64,
    pub stored_at: Option<Millis>,
    /// It is on a branch of the conversation that was abandoned.
    pub is_abandoned: bool,
    pub payload: EventPayload,
}

pub enum EventPayload {
    Json(Vec<u8>),
    Zstd(Vec<u8>),
    /// The store says that it is not a message, so it was not loaded.
    NotAMessage,
    Unreadable(EventFault),
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum EventFault {
    #[error("an event in its transcript is damaged")]
    Damaged,
    #[error("an event in its transcript is over the limit of {} MiB", MAX_EVENT_BYTES >> 20)]
    TooLarge,
    #[error("part of its transcript is archived, and unstrand does not read that archive")]
    Archived,
}

impl EventPayload {
    pub fn stored_bytes(&self) -> usize {
        match self {
            Self::Json(bytes) | Self::Zstd(bytes) => bytes.len(),
            Self::NotAMessage | Self::Unreadable(_) => 0,
        }
    }
}
