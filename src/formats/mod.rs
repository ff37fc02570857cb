//! The shapes in which the model is stored and sent: in the journal, over SSH and in bundles.
//!
//! Each `…V1` type mirrors one type of the model, so a change to the model cannot change a format
//! unnoticed: it fails to compile here. What to do then:
//!
//! | The model | Here |
//! |---|---|
//! | gains a field | Add it with `#[serde(default)]`, or list it under `omit` |
//! | renames a field or a variant | Rename it too, and keep the old name with `#[serde(rename)]` |
//! | gains a variant | Add it. An older peer cannot read it, so send it only under a `ProtocolFeature` |
//! | loses a field | An older peer still needs it, so write the conversion by hand |

mod activity;
mod context;
mod detail;
mod entry;
mod mirror;
mod plan;
mod run;

pub use activity::{ActivityV1, LogCursorV1, LogPageV1, UsageScopeV1, UsageV1};
pub use context::{ContextV1, SessionV1};
pub use detail::DetailV1;
pub use entry::{AttributionV1, EntryV1, ProgressV1, RowChangeV1, SourceKindV1};
pub use mirror::Format;
pub use plan::{EffectV1, PlanV1, RequestV1};
pub use run::RunV1;
