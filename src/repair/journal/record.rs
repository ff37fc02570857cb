//! The file of one journal entry.

use std::fmt;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::Result;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::model::plan::Effect;
use crate::source::entry::Entry;
use crate::source::rows::RowChange;
use crate::support::versioned;

const VERSION: u32 = 1;

/// An entry, with what it takes to settle it after a crash and to undo it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JournalRecord {
    /// The entry comes first, so that it can be read without the rest.
    pub entry: Entry,
    /// What each result waits for.
    pub effects: Vec<Option<Effect>>,
    pub changes: Vec<RowChange>,
}

impl JournalRecord {
    /// A record that changes no row and waits for nothing.
    pub fn new(entry: Entry) -> Self {
        Self {
            effects: vec![None; entry.results.len()],
            changes: Vec::new(),
            entry,
        }
    }

    pub fn read(path: &Path) -> Result<Option<Self>> {
        versioned::read(path, VERSION)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        versioned::write(path, VERSION, self)
    }

    /// Reads the entry alone. The rows after it can be a hundred times its size.
    pub fn read_entry(path: &Path) -> Result<Option<Entry>> {
        let mut head = RecordHead::default();
        if let Ok(file) = File::open(path) {
            // The parser reports an error when the visitor stops early, so `head` is the outcome.
            let mut parser = serde_json::Deserializer::from_reader(BufReader::new(file));
            let _ = parser.deserialize_map(&mut head);
        }
        match (head.version, head.entry) {
            (Some(..=VERSION), Some(entry)) => Ok(Some(entry)),
            // The full read says what is wrong with the file.
            _ => Ok(Self::read(path)?.map(|record| record.entry)),
        }
    }
}

#[derive(Default)]
struct RecordHead {
    version: Option<u32>,
    entry: Option<Entry>,
}

impl<'de> Visitor<'de> for &mut RecordHead {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a journal record")
    }

    fn visit_map<Map: MapAccess<'de>>(self, mut map: Map) -> Result<(), Map::Error> {
        while self.version.is_none() || self.entry.is_none() {
            match map.next_key::<String>()?.as_deref() {
                Some("version") => self.version = Some(map.next_value()?),
                Some("entry") => self.entry = Some(map.next_value()?),
                Some(_) => _ = map.next_value::<IgnoredAny>()?,
                None => break,
            }
        }
        Ok(())
    }
}
