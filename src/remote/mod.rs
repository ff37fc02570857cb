//! Sources on other hosts, reached by running `unstrand serve` there through the system's `ssh`.

mod delta;
mod dialect;
mod host;
mod link;
pub mod protocol;
mod source;
mod ssh;

pub use delta::Feed;
pub use host::Host;
pub use protocol::Fault;
pub use source::Remote;
