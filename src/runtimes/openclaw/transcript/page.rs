//! A transcript's events as they are stored, before they are decoded.

use std::ops::ControlFlow;

use crate::support::clock::Millis;
use crate::transcript::EventFault;
use crate::transcript::lines::RawLine;

/// A page ends after this many events or bytes, so that no read holds a database for long.
pub const PAGE_EVENTS: usize = 256;
pub const PAGE_BYTES: usize = 1 << 20;

pub struct RawEvent {
    /// A row's `seq`, or a line's offset in its file.
    pub position: u64,
    pub next_position: u64,
    pub stored_at: Option<Millis>,
    /// The event is on a branch of the conversation that was abandoned.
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

impl EventPayload {
    pub fn stored_bytes(&self) -> usize {
        match self {
            Self::Json(bytes) | Self::Zstd(bytes) => bytes.len(),
            Self::NotAMessage | Self::Unreadable(_) => 0,
        }
    }
}

/// Gathers one page from a transcript that has an event on each line.
#[derive(Default)]
pub struct LinePage(Vec<RawEvent>);

impl LinePage {
    pub fn add(&mut self, position: u64, line: RawLine) -> ControlFlow<()> {
        let start = self.0.first().map_or(position, |first| first.position);
        if self.0.len() >= PAGE_EVENTS || position - start >= PAGE_BYTES as u64 {
            return ControlFlow::Break(());
        }
        if let Some(previous) = self.0.last_mut() {
            previous.next_position = position;
        }
        self.0.push(RawEvent {
            position,
            next_position: position,
            stored_at: None,
            is_abandoned: false,
            payload: line.map_or_else(EventPayload::Unreadable, |json| {
                EventPayload::Json(json.into())
            }),
        });
        ControlFlow::Continue(())
    }

    /// `end` is the position after the page's last line.
    pub fn finish(mut self, end: u64) -> Vec<RawEvent> {
        if let Some(last) = self.0.last_mut() {
            last.next_position = end;
        }
        self.0
    }
}
