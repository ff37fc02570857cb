//! Stored rows before and after an edit, kept exactly so that the edit can be undone.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RowChange {
    pub table: String,
    pub key_column: String,
    pub key: String,
    /// `None` if the row does not exist.
    pub before: Option<StoredRow>,
    pub after: Option<StoredRow>,
}

pub type StoredRow = BTreeMap<String, Stored>;

/// One SQLite value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Stored {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
    /// Text that is not UTF-8.
    RawText {
        text_bytes: Vec<u8>,
    },
    Blob(Vec<u8>),
}

/// Whether the stored rows are as they were before some changes, after them, or neither.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RowState {
    Before,
    After,
    Changed,
}

impl RowChange {
    pub fn reversed(&self) -> Self {
        Self {
            before: self.after.clone(),
            after: self.before.clone(),
            ..self.clone()
        }
    }
}
