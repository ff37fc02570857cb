//! `serve`: the host's end of `--host`. It speaks on standard input and output, and opens no port.

use std::io;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result};
use parking_lot::RwLock;

use super::{App, Exit};
use crate::remote::frames;
use crate::remote::protocol::{Hello, HostFrame, OpenFrame};
use crate::remote::serve::answers::Answerer;
use crate::remote::serve::stream::{HostStream, StreamEvent};
use crate::repair::Repairer;
use crate::source::{Address, Kind, Opened};
use crate::support::clock::Clock;
use crate::support::shell;
use crate::support::signals::{self, OnHangup};

/// Whether the SSH client asked for `unstrand serve`, and sshd ran us as a forced command instead.
pub fn is_forced_command() -> bool {
    std::env::var("SSH_ORIGINAL_COMMAND").is_ok_and(|command| command.ends_with(" serve"))
}

pub fn run(app: &App) -> Result<Exit> {
    let mut out = io::stdout().lock();
    frames::write(&mut out, &Hello::ours())?;
    let Some(open) = frames::read(&mut io::stdin().lock())? else {
        return Ok(Exit::Fine);
    };
    let open: OpenFrame = serde_json::from_slice(&open).context("cannot understand the client")?;
    let (opened, warnings) = match open_store(app, open.kind, &open.dir, open.allow_untested) {
        Ok(store) => store,
        Err(error) => {
            frames::write(&mut out, &HostFrame::Refused(format!("{error:#}")))?;
            return Ok(Exit::CouldNotTell);
        }
    };
    let clock = open.at.map_or(app.clock, Clock::Fixed);
    let (events, receiver) = mpsc::channel();
    let hints = events.clone();
    opened
        .source
        .subscribe(Arc::new(move || _ = hints.send(StreamEvent::Hint)));
    let answerer = Arc::new(Answerer {
        opened,
        repairer: Repairer::new(&app.home, clock, app.repairer.is_read_only()),
        events,
        in_progress: RwLock::default(),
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
            answerer.events.send(StreamEvent::End)
        });
        // A write fails only once the link is gone, and then the input ends too.
        let _ = HostStream::new(&*answerer.opened.source, warnings, out).run(receiver);
    });
    Ok(Exit::Fine)
}

/// Opens the store that the client asks for. Also returns warnings about that choice.
fn open_store(
    app: &App,
    kind: Kind,
    dir: &Path,
    allow_untested: bool,
) -> Result<(Opened, Vec<String>)> {
    let mut here = App {
        global: app.global.clone(),
        home: app.home.clone(),
        clock: app.clock,
        config: app.config.clone(),
        repairer: app.repairer.clone(),
    };
    let global = &mut here.global;
    global.host.clear();
    // The client may be a watchdog, so `allow_untested` in this host's config must not apply to it.
    global.allow_untested = allow_untested;
    here.config.hosts.clear();
    if dir == Path::new("") {
        let mut sources = here.open_sources(app.access())?.into_iter();
        let first = sources.next().context("the host has no store")?;
        let unwatched = |other: Opened| {
            let flags = shell::join(other.address().flags());
            format!("the host has another store, which is not shown unless it is named: {flags}")
        };
        return Ok((first, sources.map(unwatched).collect()));
    }
    // If a forced command names stores, its SSH key may open only those stores.
    let is_confined =
        !global.state_dir.is_empty() || global.swarm_dir.is_some() || global.profile.is_some();
    if !is_confined {
        if kind == Kind::Engine {
            global.swarm_dir = Some(dir.into());
        } else {
            global.state_dir.push(dir.into());
        }
    }
    let wanted = Address::local(kind, dir);
    let mut sources = here.open_sources(app.access())?.into_iter();
    let source = sources.find(|source| *source.address() == wanted);
    let source =
        source.with_context(|| format!("this key's forced command does not allow {wanted}"))?;
    Ok((source, Vec::new()))
}
