//! The host's end of a connection. Each store has a thread that sends its changes, and each
//! question has a thread that answers it.

mod answers;
mod stores;
mod stream;

use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::{Mutex, RwLock};

pub use stores::ServeSetup;

use super::frames;
use super::protocol::{HEARTBEAT, Hello, HostFrame, OpenFrame};
use crate::history::{History, HistorySettings};
use crate::monitor::Acks;
use crate::repair::Repairer;
use crate::source::Access;
use crate::support::clock::{self, Clock};
use crate::support::signals::{self, OnHangup};
use answers::Answerer;
use stores::ServedStores;

/// How often the host looks for stores that have appeared.
const SEARCH_INTERVAL: Duration = Duration::from_secs(1);

/// Speaks on standard input and output, until the input ends or a signal comes.
pub fn serve(setup: ServeSetup) -> Result<()> {
    frames::write(&mut io::stdout().lock(), &Hello::ours())?;
    let Some(open) = frames::read(&mut io::stdin().lock())? else {
        return Ok(());
    };
    let open: OpenFrame = serde_json::from_slice(&open).context("cannot understand the client")?;
    // The client needs the host's time before it judges the first snapshot.
    stream::send(&HostFrame::Heartbeat(clock::now()))?;
    let clock = open.settings.at.map_or(setup.clock, Clock::Fixed);
    let repairer = Repairer::new(&setup.home, clock, setup.access == Access::ReadOnly);
    let (outbox, unsent) = mpsc::channel();
    let answerer = Arc::new(Answerer {
        counted_calls: Default::default(),
        // The host only reads its history, so the settings for recording do not matter.
        history: History::new(&setup.home, HistorySettings::default(), clock),
        acks: Mutex::new(Acks::with_clock(&setup.home, clock)),
        stores: ServedStores::start(setup, open),
        repairer,
        outbox,
        in_progress: RwLock::default(),
    });

    let searcher = Arc::clone(&answerer);
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(SEARCH_INTERVAL);
            searcher.stores.search();
        }
    });
    // The host ends when its input does, or on a signal. Both wait for the answers in progress.
    let (end, ended) = mpsc::channel();
    let on_signal = end.clone();
    signals::install(OnHangup::Stop, move || _ = on_signal.send(()))?;
    let listener = Arc::clone(&answerer);
    std::thread::spawn(move || {
        // Even after a panic in an answer, the host must end.
        let _ = std::panic::catch_unwind(AssertUnwindSafe(|| listener.listen()));
        end.send(())
    });
    std::thread::scope(|scope| {
        let answerer = &answerer;
        scope.spawn(move || {
            let _ = ended.recv();
            // The lock is never released, so that no later question is begun.
            std::mem::forget(answerer.in_progress.write());
            let _ = answerer.outbox.send(None);
        });
        // A write fails only once the link is gone, and then the input ends too.
        let _ = write_answers_and_heartbeats(&unsent, &answerer.stores);
    });
    Ok(())
}

fn write_answers_and_heartbeats(
    unsent: &Receiver<Option<HostFrame>>,
    stores: &ServedStores,
) -> io::Result<()> {
    let mut heartbeat_at = Instant::now() + HEARTBEAT;
    loop {
        if Instant::now() >= heartbeat_at {
            stream::send(&HostFrame::Heartbeat(clock::now()))?;
            stores.report_stuck_reads()?;
            heartbeat_at = Instant::now() + HEARTBEAT;
        }
        match unsent.recv_timeout(heartbeat_at.saturating_duration_since(Instant::now())) {
            Ok(Some(frame)) => stream::send(&frame)?,
            Ok(None) | Err(RecvTimeoutError::Disconnected) => return Ok(()),
            Err(RecvTimeoutError::Timeout) => {}
        }
    }
}
