//! What every source of runs offers: a store on this machine or on a host, or a bundle.

mod address;
pub mod entry;
mod errors;
mod events;
mod finding_key;
mod opened;
pub mod rows;
mod traits;

pub use address::Address;
pub use errors::{LinkLost, Refused};
pub use events::{FileEvents, Hint};
pub use finding_key::FindingKey;
pub use opened::{Access, Control, Opened, Reads};
pub use traits::{ActivityFeed, Delegate, Editor, Evidence, HostReads, Operator, Source};
