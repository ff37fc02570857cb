//! What every source of runs offers: a store on this machine or on a host, or a bundle.

mod address;
mod claims;
pub mod entry;
mod errors;
mod events;
mod excluded;
mod finding_key;
mod freshness;
mod last_turns;
pub mod ledger;
pub mod live_families;
mod live_runs;
mod local;
mod opened;
mod own_records;
pub mod processes;
mod repeated_work;
pub mod row_edits;
pub mod rows;
mod sleep;
mod store;
mod traits;
mod usage_sums;
mod usage_thread;

pub use address::Address;
pub use claims::OpenStores;
pub use errors::{LinkLost, Refused};
pub use events::Hint;
pub use excluded::ExcludedProjects;
pub use finding_key::{AckChange, FindingKey};
pub use last_turns::recent_since;
pub use local::{Access, LocalSource, ReadSettings};
pub use opened::{Control, Opened, Reads};
pub use own_records::OwnRecords;
pub use store::{AnswerKeeper, Editor, Operator, Store};
pub use traits::{HostReads, RemoteOperator, Source};
