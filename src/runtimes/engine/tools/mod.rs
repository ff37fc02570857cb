//! The engine's tools, which have OpenClaw's names, arguments and replies. The MCP server and the
//! commands `call`, `spawn` and `wait` all use them.

mod arguments;
mod catalog;
mod client;
mod dispatch;
mod inbox;
mod parts;
mod reply;
mod request;
mod send;
mod spawn;
mod structured_output;
mod subagents;
mod wait;
mod wait_all;

pub use arguments::{MAX_ARGUMENT_BYTES, MAX_TEXT_BYTES};
pub use catalog::ToolName;
pub use client::{Caller, ToolClient};
pub use parts::{CLAUDE_MAX_REPLY_CHARS, MIN_REPLY_BYTES, PartsRead, ReplyLimit, limit_of_client};
pub use reply::{ReplyReceipt, ToolReply};
pub use spawn::CollectorBatch;
pub use structured_output::keep_digits;
pub use wait_all::{RunSelection, WaitedRun};
