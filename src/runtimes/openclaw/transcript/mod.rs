//! A session's transcript, wherever it is kept: in a table, in a file or in an archive.

pub mod claude;
mod decompress;
mod events;
mod message;
mod page;
mod reader;
mod table;
#[cfg(test)]
pub mod testing;
mod trajectory;

pub use message::{Speaker, TranscriptEvent, TranscriptMessage, tool_name, with_known_name};
pub use reader::Transcript;
