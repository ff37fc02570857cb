//! Decodes rows on a second thread while the next are read. It takes longer than reading them.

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

/// A run, and its row's position.
type Decoded = (usize, Arc<Run>);

#[derive(Default)]
pub struct RowDecoder {
    /// Whether OpenClaw's load check is one that we know.
    checked: bool,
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
    /// Where each of its texts is in the batch's.
    texts: [std::ops::Range<usize>; 5],
    created_at: Millis,
    has_record: bool,
}

impl RowBatch {
    fn decode(self, checked: bool, into: &mut Vec<Decoded>) {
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
            (row.position, Arc::new(record::decode(&stored, checked)))
        }));
    }
}

impl RowDecoder {
    pub fn new(checked: bool) -> Self {
        Self {
            checked,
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
            self.hand_over();
        }
    }

    /// A batch that the helper has no room for is decoded here, so both threads stay busy.
    fn hand_over(&mut self) {
        let checked = self.checked;
        let (helper, _) = self.helper.get_or_insert_with(|| {
            let (sender, batches) = mpsc::sync_channel::<RowBatch>(QUEUED_BATCHES);
            let work = move || {
                let mut decoded = Vec::new();
                batches
                    .iter()
                    .for_each(|batch| batch.decode(checked, &mut decoded));
                decoded
            };
            (sender, std::thread::spawn(work))
        });
        if let Err(TrySendError::Full(batch) | TrySendError::Disconnected(batch)) =
            helper.try_send(std::mem::take(&mut self.batch))
        {
            batch.decode(checked, &mut self.decoded);
        }
    }

    /// In no order.
    pub fn finish(mut self) -> Result<Vec<Decoded>> {
        self.batch.decode(self.checked, &mut self.decoded);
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
