//! Decompresses the events that OpenClaw stores as zstd frames.

use zstd::zstd_safe::{self, DCtx};

use super::page::EventPayload;
use crate::transcript::{EventFault, MAX_EVENT_BYTES};

/// Keeps zstd's context and buffer from one event to the next.
#[derive(Default)]
pub struct Decompressor {
    context: Option<DCtx<'static>>,
    buffer: Vec<u8>,
}

impl Decompressor {
    /// `None` for an event that is not a message.
    pub fn json<'a>(
        &'a mut self,
        payload: &'a EventPayload,
    ) -> Result<Option<&'a [u8]>, EventFault> {
        match payload {
            EventPayload::Json(json) => Ok(Some(json)),
            EventPayload::Zstd(frame) => self.decompress(frame).map(Some),
            EventPayload::NotAMessage => Ok(None),
            EventPayload::Unreadable(fault) => Err(*fault),
        }
    }

    fn decompress(&mut self, frame: &[u8]) -> Result<&[u8], EventFault> {
        let declared = zstd_safe::get_frame_content_size(frame).map_err(|_| EventFault::Damaged)?;
        if declared > Some(MAX_EVENT_BYTES as u64) {
            return Err(EventFault::TooLarge);
        }
        self.buffer.clear();
        self.buffer
            .reserve(declared.map_or(MAX_EVENT_BYTES, |bytes| bytes as usize));
        let context = self.context.get_or_insert_with(DCtx::create);
        match context.decompress(&mut self.buffer, frame) {
            Ok(_) => Ok(&self.buffer),
            Err(code) if zstd_safe::get_error_name(code).contains("too small") => {
                Err(EventFault::TooLarge)
            }
            Err(_) => Err(EventFault::Damaged),
        }
    }
}
