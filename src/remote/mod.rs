//! Both ends of `--host`. The client runs `unstrand serve` on the host through the system's `ssh`.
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
pub use protocol::ClientSettings;
pub use serve::{ServeSetup, serve};
pub use source::HostSources;
