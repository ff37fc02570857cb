//! Sources on other hosts, reached by running `unstrand serve` there through the system's `ssh`.

mod clock_skew;
mod delta;
pub mod frames;
mod host;
mod link;
pub mod protocol;
pub mod serve;
mod source;
mod ssh;

pub use delta::DeltaEncoder;
pub use host::Host;
pub use source::Remote;
