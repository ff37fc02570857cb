//! The monitor: one event enum, one update function, and views that only read.
//!
//! The loop here is the only part that waits. The loop feeds events to [`update::update`], hands the
//! effects to the terminal or to [`workers`], and draws once the queue is empty.

mod action;
mod event;
mod key;
mod keymap;
mod layout;
mod model;
mod paint;
mod settings;
mod terminal;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod theme;
mod tmux;
mod update;
mod view;
mod workers;

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use parking_lot::{Mutex, RwLock};

pub use settings::ScreenSettings;

use crate::history::History;
use crate::monitor::{self, Acks, Audience, SourceFeed, Watched};
use crate::repair::Repairer;
use crate::source::Opened;
use crate::support::clock::{self, Clock};
use crate::support::home::Home;
use crate::support::signals::{self, Interrupt, OnHangup};
use event::{EventQueue, ScreenEffect, ScreenEvent, Work};
use keymap::Keymap;
use model::source_state::SourceState;
use model::{ExitReason, Screen};
use terminal::Terminal;
use theme::Theme;
use workers::Workers;

/// Ages are shown to the second.
const TICK: Duration = Duration::from_secs(1);
/// The loading bar moves this often while a store is read for the first time.
const LOADING_TICK: Duration = Duration::from_millis(100);
/// Many events in a row delay the next frame by at most this time.
const FRAME: Duration = Duration::from_millis(8);

/// Where the runs on the screen come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RunsOrigin {
    Stores,
    Demo,
    Bundle,
}

/// Shows the sources until the operator quits. A remedy that has begun is finished first.
pub fn run(
    feed: SourceFeed,
    repairer: Repairer,
    settings: &ScreenSettings,
    home: &Home,
    history: History,
    clock: Clock,
    origin: RunsOrigin,
) -> Result<()> {
    let sources = feed.present;
    let theme = settings.theme(&home.config)?;
    let read_only = repairer.is_read_only();
    let keymap = Keymap::new(&settings.keys, read_only).context("in the config's [screen.keys]")?;
    let source_states = sources
        .iter()
        .map(|source| SourceState::new(source.address().clone()))
        .collect();
    let mut screen = Screen::new(source_states, keymap, Terminal::area(), clock::now());
    screen.clock = clock;
    screen.read_only = read_only;
    screen.bell = settings.bell;
    for (source_state, source) in screen.lists.sources.iter_mut().zip(&sources) {
        source_state.is_watched_only = !source.can_act();
        source_state.is_simulated = origin == RunsOrigin::Demo;
    }
    screen.is_bundle = origin == RunsOrigin::Bundle;

    let (events, reports, mut queue) = EventQueue::new();
    screen.history.is_recording = history.is_recording();
    let recorder = Arc::new(history.recorder(&sources, &repairer));
    let observer = Arc::clone(&recorder);
    let new_source_events = reports.clone();
    let activity_events = reports.clone();
    let audience = Audience::Screen(Arc::new(move |source, activity| {
        _ = activity_events.blocking_send(ScreenEvent::ActivityChanged(source, activity))
    }));
    let on_update = move |source, watched: Watched| {
        if !(watched.report.iter()).any(|report| report.context().is_preview) {
            observer.observe(source, &watched);
        }
        _ = reports.blocking_send(ScreenEvent::SourceChanged(source, watched))
    };
    let followed = Opened::sources(&sources);
    let following = monitor::follow(&followed, clock, audience, on_update);
    let acks = Mutex::new(Acks::with_clock(home, clock));
    let workers = Arc::new(Workers {
        sources: RwLock::new(sources),
        deleted: feed.deleted,
        following,
        repairer,
        acks,
        history,
        recorder,
        events: events.clone(),
    });
    let weak_workers = Arc::downgrade(&workers);
    std::thread::spawn(move || {
        for opened in feed.later {
            if let Some(workers) = weak_workers.upgrade() {
                workers.add_source(opened, &new_source_events);
            }
        }
    });

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let shown = runtime.block_on(async {
        let on_stop = events.clone();
        signals::install(OnHangup::Stop, move || _ = on_stop.send(ScreenEvent::Stop))?;
        signals::before_sudden_exit(terminal::restore);
        let terminal =
            Terminal::take(settings.ascii, &events).context("cannot use the terminal")?;
        start(&workers, Work::ReadAcks);
        show(&mut screen, &theme, terminal, &workers, &mut queue).await;
        // A raw terminal sends Ctrl-C as a key, which must count as the first signal.
        if screen.exit_reason == Some(ExitReason::Interrupted) {
            Interrupt::of_process().set();
        }
        wait_for_job(&mut screen, &mut queue).await;
        anyhow::Ok(())
    });
    // A read from a dead host may never return.
    runtime.shutdown_background();
    workers.recorder.close();
    match screen.exit_reason {
        Some(ExitReason::Failed(why)) => bail!(why),
        _ => shown,
    }
}

fn start(workers: &Arc<Workers>, work: Work) {
    let workers = Arc::clone(workers);
    tokio::task::spawn_blocking(move || workers.perform(work));
}

/// Runs the event loop. A failed write means that the terminal was closed, which ends the loop
/// without an error.
async fn show(
    screen: &mut Screen,
    theme: &Theme,
    mut terminal: Terminal,
    workers: &Arc<Workers>,
    queue: &mut EventQueue,
) {
    let mut ticked = Instant::now();
    while screen.exit_reason.is_none() {
        let (frame, facts) = view::draw(screen, theme);
        screen.record_frame(facts, Instant::now());
        if terminal.show(frame).is_err() {
            return;
        }
        let interval = if screen.is_loading() {
            LOADING_TICK
        } else {
            TICK
        };
        let due = ticked + interval;
        let mut next = tokio::time::timeout_at(due.into(), queue.next())
            .await
            .ok()
            .flatten();
        let began = Instant::now();
        let mut tick = (began >= due).then_some(ScreenEvent::Tick);
        if tick.is_some() {
            ticked = began;
        }
        while let Some(event) = next.or_else(|| tick.take()) {
            for effect in update::update(screen, event, clock::now()) {
                match effect {
                    ScreenEffect::Work(work) => start(workers, work),
                    ScreenEffect::Copy(text) => _ = Terminal::copy(&text),
                    ScreenEffect::Alert(text) => _ = Terminal::alert(&text),
                    ScreenEffect::Repaint => terminal.repaint(),
                }
            }
            let has_time = screen.exit_reason.is_none() && began.elapsed() < FRAME;
            next = if has_time { queue.ready() } else { None };
        }
    }
}

/// After the terminal is restored, waits for a remedy that has begun, and says how it ended.
async fn wait_for_job(screen: &mut Screen, queue: &mut EventQueue) {
    if !screen.is_job_running() {
        return;
    }
    // `eprintln!` would panic on a terminal that has hung up.
    let say = |text: &str| _ = writeln!(std::io::stderr(), "unstrand: {text}");
    say(if Interrupt::of_process().is_set() {
        signals::STOPPING_NOTICE
    } else {
        "finishing the remedy that has begun; Ctrl-C stops it after the current step"
    });
    while screen.is_job_running() {
        match queue.next().await {
            Some(event @ (ScreenEvent::Progress(..) | ScreenEvent::JobFinished(..))) => {
                _ = update::update(screen, event, clock::now())
            }
            Some(ScreenEvent::Panicked) | None => return,
            Some(_) => {}
        }
    }
    say("finished; `unstrand journal` has the results");
}
