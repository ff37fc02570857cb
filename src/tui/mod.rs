//! The screen: one event enum, one update function, and views that only read.
//!
//! The loop here is the only part that waits. It feeds events to [`update::update`], hands the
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
mod update;
mod view;
mod workers;

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::UnboundedSender;

pub use settings::Settings;

use crate::monitor;
use crate::repair::Repairer;
use crate::source::Opened;
use crate::support::clock::{self, Clock};
use crate::support::home::Home;
use crate::watchdog::Acks;
use event::{Effect, Event, Queue, Work};
use keymap::Keymap;
use model::feed::Feed;
use model::{Leaving, Screen};
use terminal::Terminal;
use theme::Theme;
use workers::Workers;

/// Ages are shown to the second.
const TICK: Duration = Duration::from_secs(1);
/// While a large store is first read, a bar moves.
const LOADING_TICK: Duration = Duration::from_millis(100);
/// A flood of events holds a frame back no longer than this.
const FRAME: Duration = Duration::from_millis(8);

/// Shows the sources until the operator quits. A remedy that has begun is finished first.
pub fn run(
    sources: Vec<Opened>,
    repairer: Repairer,
    settings: &Settings,
    home: &Home,
    clock: Clock,
) -> Result<()> {
    let (theme, read_only) = (settings.theme(&home.config)?, repairer.is_read_only());
    let keymap = Keymap::new(&settings.keys, read_only).context("in the config's [screen.keys]")?;
    let feeds = sources
        .iter()
        .map(|source| Feed::new(source.address().clone()))
        .collect();
    let mut screen = Screen::new(feeds, keymap, Terminal::area(), clock::now());
    (screen.clock, screen.read_only, screen.bell) = (clock, read_only, settings.bell);

    let (events, news, mut queue) = Queue::new();
    let following = monitor::follow(&Opened::sources(&sources), clock, move |source, watched| {
        _ = news.blocking_send(Event::News(source, watched))
    });
    let acks = Mutex::new(Acks::new(home));
    let workers = Arc::new(Workers {
        sources,
        following,
        repairer,
        acks,
        events: events.clone(),
    });

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let shown = runtime.block_on(async {
        forward_signals(&events)?;
        let terminal =
            Terminal::take(settings.ascii, &events).context("cannot use the terminal")?;
        start(&workers, Work::ReadAcks);
        show(&mut screen, &theme, terminal, &workers, &mut queue).await;
        finish_job(&mut screen, &mut queue).await;
        anyhow::Ok(())
    });
    // A read from a dead host may never return.
    runtime.shutdown_background();
    match screen.leaving {
        Some(Leaving::Failed(why)) => bail!(why),
        _ => shown,
    }
}

fn forward_signals(events: &UnboundedSender<Event>) -> Result<()> {
    for kind in [
        SignalKind::hangup(),
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::quit(),
    ] {
        let (mut signals, events) = (signal(kind)?, events.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() && events.send(Event::Stop).is_ok() {}
        });
    }
    Ok(())
}

fn start(workers: &Arc<Workers>, work: Work) {
    let workers = Arc::clone(workers);
    tokio::task::spawn_blocking(move || workers.perform(work));
}

/// A terminal that cannot be written to is gone, which is no error: the screen just ends.
async fn show(
    screen: &mut Screen,
    theme: &Theme,
    mut terminal: Terminal,
    workers: &Arc<Workers>,
    queue: &mut Queue,
) {
    let mut ticked = Instant::now();
    while screen.leaving.is_none() && terminal.show(view::draw(screen, theme)).is_ok() {
        let due = ticked
            + if screen.is_loading() {
                LOADING_TICK
            } else {
                TICK
            };
        let mut next = tokio::time::timeout_at(due.into(), queue.next())
            .await
            .ok()
            .flatten();
        let began = Instant::now();
        let mut tick = (began >= due).then_some(Event::Tick);
        if tick.is_some() {
            ticked = began;
        }
        while let Some(event) = next.or_else(|| tick.take()) {
            for effect in update::update(screen, event, clock::now()) {
                match effect {
                    Effect::Work(work) => start(workers, work),
                    Effect::Copy(text) => _ = Terminal::copy(&text),
                    Effect::Ring => _ = Terminal::ring(),
                    Effect::Repaint => terminal.repaint(),
                }
            }
            let goes_on = screen.leaving.is_none() && began.elapsed() < FRAME;
            next = goes_on.then(|| queue.ready()).flatten();
        }
    }
}

/// With the terminal given back, waits for a remedy that has begun, and says how it ended.
async fn finish_job(screen: &mut Screen, queue: &mut Queue) {
    if !screen.is_working() {
        return;
    }
    // `eprintln!` would panic on a terminal that has hung up.
    let say = |text: &str| _ = writeln!(std::io::stderr(), "unstrand: {text}");
    say("finishing the remedy that has begun");
    while screen.is_working() {
        match queue.next().await {
            Some(event @ (Event::Progress(..) | Event::Carried(..))) => {
                _ = update::update(screen, event, clock::now())
            }
            Some(Event::Panicked) | None => return,
            Some(_) => {}
        }
    }
    say("finished; `unstrand journal` has the results");
}
