//! Decoding a row takes longer than reading it, so a second thread decodes while more rows are read.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::thread::JoinHandle;

use anyhow::{Result, anyhow};

use super::record::{self, RunRow};
use crate::model::Run;
use crate::support::clock::Millis;

/// Fewer changed bytes than this are not worth a thread.
const BATCH_BYTES: usize = 48 << 10;

/// The second thread works through this many batches while the first goes on to other tables.
const QUEUED_BATCHES: usize = 16;

/// The position of a row, and its run.
type Decoded = (usize, Arc<Run>);

#[derive(Default)]
pub struct RowDecoder {
    /// Whether we know which rows this release skips when it loads them.
    has_known_load_check: bool,
    batch: RowBatch,
    helper: Option<DecodingThread>,
    decoded: Vec<Decoded>,
}

struct DecodingThread {
    full_batches: SyncSender<RowBatch>,
    /// Batches come back to be filled again, because new memory costs more than the copy into it.
    empty_batches: Receiver<RowBatch>,
    thread: JoinHandle<Vec<Decoded>>,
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
    /// Leaves the batch empty.
    fn decode(&mut self, has_known_load_check: bool, into: &mut Vec<Decoded>) {
        into.extend(self.rows.drain(..).map(|row| {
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
        self.text.clear();
    }
}

impl DecodingThread {
    fn start(has_known_load_check: bool) -> Self {
        let (full_batches, to_decode) = mpsc::sync_channel::<RowBatch>(QUEUED_BATCHES);
        let (emptied, empty_batches) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            let mut decoded = Vec::new();
            for mut batch in to_decode {
                batch.decode(has_known_load_check, &mut decoded);
                _ = emptied.send(batch);
            }
            decoded
        });
        Self {
            full_batches,
            empty_batches,
            thread,
        }
    }

    fn empty_batch(&self) -> RowBatch {
        self.empty_batches.try_recv().unwrap_or_else(|_| RowBatch {
            // The last row of a batch goes past the limit.
            text: String::with_capacity(2 * BATCH_BYTES),
            rows: Vec::new(),
        })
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
        let helper =
            (self.helper).get_or_insert_with(|| DecodingThread::start(has_known_load_check));
        let full = std::mem::take(&mut self.batch);
        self.batch = match helper.full_batches.try_send(full) {
            Ok(()) => helper.empty_batch(),
            Err(TrySendError::Full(mut batch) | TrySendError::Disconnected(mut batch)) => {
                batch.decode(has_known_load_check, &mut self.decoded);
                batch
            }
        };
    }

    /// Returns the runs in no particular order.
    pub fn finish(mut self) -> Result<Vec<Decoded>> {
        self.batch
            .decode(self.has_known_load_check, &mut self.decoded);
        if let Some(helper) = self.helper {
            drop(helper.full_batches);
            let decoded = helper.thread.join();
            (self.decoded).extend(decoded.map_err(|_| anyhow!("a record could not be decoded"))?);
        }
        Ok(self.decoded)
    }
}
