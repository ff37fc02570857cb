//! Decoding a row takes longer than reading it, so a second thread decodes while more rows are read.

use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::thread::JoinHandle;

use anyhow::{Result, anyhow};

use super::record::{self, RunRow};
use crate::model::Run;
use crate::support::clock::Millis;

/// Fewer changed bytes than this are not worth a thread.
const BATCH_BYTES: usize = 128 << 10;

/// The second thread works through this many batches while the first goes on to other tables.
const QUEUED_BATCHES: usize = 16;

/// The position of a row, and its run.
type Decoded = (usize, Arc<Run>);

#[derive(Default)]
pub struct RowDecoder {
    /// Whether we know which rows this release skips when it loads them.
    has_known_load_check: bool,
    batch: RowBatch,
    helper: Option<(SyncSender<RowBatch>, JoinHandle<Vec<Decoded>>)>,
    decoded: Vec<Decoded>,
}

#[derive(Default)]
struct RowBatch {
    text: String,
    rows: Vec<CopiedRow>,
}

struct CopiedRow {
    position: usize,
    /// The ranges of its texts in the batch's `text`.
    texts: [std::ops::Range<usize>; 5],
    created_at: Millis,
    has_record: bool,
}

impl RowBatch {
    fn decode(self, has_known_load_check: bool, into: &mut Vec<Decoded>) {
        into.extend(self.rows.into_iter().map(|row| {
            let [run_id, session, requester, controller, record] =
                row.texts.map(|range| &self.text[range]);
            let stored = RunRow {
                run_id,
                session,
                requester,
                controller,
                created_at: row.created_at,
                record: row.has_record.then_some(record),
            };
            (
                row.position,
                Arc::new(record::decode(&stored, has_known_load_check)),
            )
        }));
    }
}

impl RowDecoder {
    pub fn new(has_known_load_check: bool) -> Self {
        Self {
            has_known_load_check,
            ..Self::default()
        }
    }

    pub fn add(&mut self, position: usize, row: &RunRow) {
        let RowBatch { text, rows } = &mut self.batch;
        let texts = [
            row.run_id,
            row.session,
            row.requester,
            row.controller,
            row.record.unwrap_or_default(),
        ];
        rows.push(CopiedRow {
            position,
            texts: texts.map(|part| {
                text.push_str(part);
                text.len() - part.len()..text.len()
            }),
            created_at: row.created_at,
            has_record: row.record.is_some(),
        });
        if text.len() >= BATCH_BYTES {
            self.send_batch();
        }
    }

    /// If the second thread's queue is full, the batch is decoded here, so both threads stay busy.
    fn send_batch(&mut self) {
        let has_known_load_check = self.has_known_load_check;
        let (helper, _) = self.helper.get_or_insert_with(|| {
            let (sender, batches) = mpsc::sync_channel::<RowBatch>(QUEUED_BATCHES);
            let work = move || {
                let mut decoded = Vec::new();
                for batch in batches {
                    batch.decode(has_known_load_check, &mut decoded);
                }
                decoded
            };
            (sender, std::thread::spawn(work))
        });
        if let Err(TrySendError::Full(batch) | TrySendError::Disconnected(batch)) =
            helper.try_send(std::mem::take(&mut self.batch))
        {
            batch.decode(has_known_load_check, &mut self.decoded);
        }
    }

    /// Returns the runs in no particular order.
    pub fn finish(mut self) -> Result<Vec<Decoded>> {
        self.batch
            .decode(self.has_known_load_check, &mut self.decoded);
        if let Some((sender, helper)) = self.helper {
            drop(sender);
            self.decoded.extend(
                helper
                    .join()
                    .map_err(|_| anyhow!("a record could not be decoded"))?,
            );
        }
        Ok(self.decoded)
    }
}
