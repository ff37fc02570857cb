//! The names of sessions, which a person or the model has given. Only `session_index.jsonl` has them.

use std::ops::ControlFlow;
use std::path::Path;

use foldhash::HashMap;

use crate::storage::decode::{self, field, json_objects};
use crate::storage::stamp::FileStamp;
use crate::transcript::lines::LineFile;

json_objects! {
    StoredName { id #[serde(rename = "thread_name")] name }
}

#[derive(Default)]
pub struct SessionNames {
    pub by_id: HashMap<Box<str>, Box<str>>,
    stamp: Option<FileStamp>,
}

impl SessionNames {
    /// Returns whether the file has changed. Without it, a session is named by its first prompt.
    pub fn refresh(&mut self, home: &Path) -> bool {
        let path = home.join("session_index.jsonl");
        let stamp = FileStamp::of(&path);
        if std::mem::replace(&mut self.stamp, stamp) == stamp {
            return false;
        }
        self.by_id.clear();
        if let Ok(Some(file)) = LineFile::open(&path) {
            _ = file.read_lines(0, |_, line| {
                let text = decode::text(line.unwrap_or_default());
                let stored: StoredName = field::object(&text).unwrap_or_default();
                // A later line renames the session.
                (self.by_id).extend(stored.id.short_text().zip(stored.name.short_text()));
                ControlFlow::Continue(())
            });
        }
        true
    }
}
