//! Sources on other hosts, reached by running `unstrand serve` there through the system's `ssh`.
//! One connection carries all the stores of a host.

mod clock_skew;
mod delta;
mod frames;
mod host;
mod link;
mod mirrors;
mod protocol;
mod serve;
mod source;
mod ssh;

pub use host::Host;
pub use protocol::ViewerSettings;
pub use serve::{HostSetup, serve};
pub use source::HostSources;
