//! Sources on other hosts, reached by running `unstrand serve` there through the system's `ssh`.

mod delta;
mod dialect;
mod host;
mod link;
mod source;
mod ssh;
pub mod wire;

pub use delta::Feed;
pub use host::Host;
pub use source::Remote;
pub use wire::Fault;
