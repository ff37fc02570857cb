//! `serve`: the host's end of `--host`. It speaks on standard input and output, and opens no port.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::{Value, to_value};

use super::{App, Exit};
use crate::model::Snapshot;
use crate::monitor::Pace;
use crate::remote::protocol::{self, Asked, HEARTBEAT, Hello, Open, Question, Told};
use crate::remote::{Fault, Feed};
use crate::repair::{Refused, Repairer};
use crate::source::entry::Progress;
use crate::source::{Address, Kind, Opened, Source};
use crate::support::clock::{self, Clock};
use crate::support::shell;

enum Signal {
    Hint,
    Tell(Told),
    HungUp,
}

/// Whether sshd started us as a forced command in place of `unstrand serve`.
pub fn was_asked_for() -> bool {
    std::env::var("SSH_ORIGINAL_COMMAND").is_ok_and(|command| command.ends_with(" serve"))
}

pub fn run(app: &App) -> Result<Exit> {
    let mut out = io::stdout().lock();
    protocol::write(&mut out, &Hello::ours())?;
    let Some(open) = protocol::read(&mut io::stdin().lock())? else {
        return Ok(Exit::Fine);
    };
    let open: Open = serde_json::from_slice(&open).context("cannot understand the client")?;
    let (source, warnings) = match choose(app, &open) {
        Ok(chosen) => chosen,
        Err(error) => {
            protocol::write(&mut out, &Told::Refused(format!("{error:#}")))?;
            return Ok(Exit::CouldNotTell);
        }
    };
    let clock = open.at.map_or(app.clock, Clock::Fixed);
    let repairer = Repairer::new(&app.home, clock, app.repairer.is_read_only());
    let (signal, signals) = mpsc::channel();
    let hint = signal.clone();
    source
        .source
        .subscribe(Arc::new(move || _ = hint.send(Signal::Hint)));
    let served = source.clone();
    let listener = std::thread::spawn(move || listen(&served, &repairer, &signal));
    // Output fails only once the link is gone, and then the input ends too.
    let _ = feed(&*source.source, &warnings, &signals, &mut out);
    drop(signals);
    Ok(match listener.join() {
        Ok(()) => Exit::Fine,
        Err(_) => Exit::CouldNotTell,
    })
}

/// The store that the client asks for, and what it should be told about that choice.
fn choose(app: &App, open: &Open) -> Result<(Opened, Vec<String>)> {
    let mut here = App {
        global: app.global.clone(),
        home: app.home.clone(),
        clock: app.clock,
        config: app.config.clone(),
        repairer: app.repairer.clone(),
    };
    let global = &mut here.global;
    global.host.clear();
    here.config.hosts.clear();
    if open.dir == Path::new("") {
        let mut sources = here.open_sources(app.access())?.into_iter();
        let first = sources.next().context("the host has no store")?;
        let unwatched = |other: Opened| {
            let flags = shell::join(other.address().flags());
            format!("the host has another store, which is not shown unless it is named: {flags}")
        };
        return Ok((first, sources.map(unwatched).collect()));
    }
    // A forced command that names stores confines its key to them.
    let is_confined =
        !global.state_dir.is_empty() || global.swarm_dir.is_some() || global.profile.is_some();
    match open.kind {
        _ if is_confined => {}
        Kind::OpenClaw => global.state_dir.push(open.dir.clone()),
        Kind::Engine => global.swarm_dir = Some(open.dir.clone()),
    }
    let wanted = Address::local(open.kind, &open.dir);
    let mut sources = here.open_sources(app.access())?.into_iter();
    let source = sources.find(|source| *source.address() == wanted);
    let source =
        source.with_context(|| format!("this key's forced command does not allow {wanted}"))?;
    Ok((source, Vec::new()))
}

/// Sends changes, answers and heartbeats. A read that hangs stops the heartbeat too, so it is noticed.
fn feed(
    source: &dyn Source,
    warnings: &[String],
    signals: &Receiver<Signal>,
    out: &mut impl Write,
) -> Result<()> {
    let (mut feed, mut sent) = (Feed::default(), None::<Result<Arc<Snapshot>, String>>);
    let (mut look_at, mut beat_at, mut pace) = (Instant::now(), Instant::now(), Pace::default());
    loop {
        if Instant::now() >= beat_at {
            protocol::write(out, &Told::Beat(clock::now()))?;
            beat_at = Instant::now() + HEARTBEAT;
        }
        if Instant::now() >= look_at {
            let began = Instant::now();
            let latest = source.snapshot().map_err(|error| format!("{error:#}"));
            match (&sent, &latest) {
                (Some(Ok(old)), Ok(new)) if Arc::ptr_eq(old, new) => {}
                (Some(Err(old)), Err(new)) if old == new => {}
                (_, Err(cause)) => protocol::write(out, &Told::Trouble(cause.clone()))?,
                (_, Ok(snapshot)) => {
                    let mut snapshot = Snapshot::clone(snapshot);
                    snapshot.context.warnings.extend_from_slice(warnings);
                    let parts = feed.advance(snapshot)?;
                    pace.note_work(began);
                    for part in parts {
                        protocol::write(out, &Told::Change(part))?;
                    }
                }
            }
            sent = Some(latest);
            look_at = pace.rested_at().max(Instant::now() + pace.next_pause());
        }
        match signals.recv_timeout(
            look_at
                .min(beat_at)
                .saturating_duration_since(Instant::now()),
        ) {
            Ok(Signal::Hint) => {
                pace.note_hint();
                look_at = pace.rested_at();
            }
            Ok(Signal::Tell(told)) => protocol::write(out, &told)?,
            Ok(Signal::HungUp) => return Ok(()),
            Err(_) => {}
        }
    }
}

/// Answers each question on a thread of its own. A remedy that has begun outlives the link.
fn listen(source: &Opened, repairer: &Repairer, signal: &Sender<Signal>) {
    let tell = |told| _ = signal.send(Signal::Tell(told));
    std::thread::scope(|scope| {
        let mut input = io::stdin().lock();
        while let Ok(Some(frame)) = protocol::read(&mut input) {
            let Ok(Asked { number, question }) = serde_json::from_slice(&frame) else {
                tell(Told::Refused(
                    "the host cannot understand this unstrand; install the same version on both"
                        .into(),
                ));
                break;
            };
            scope.spawn(move || {
                let mut progress = |news| tell(Told::Progress(number, news));
                let answer =
                    answer(source, repairer, question, &mut progress).map_err(|error| Fault {
                        why: format!("{error:#}"),
                        refused: error.is::<Refused>(),
                    });
                tell(Told::Answer(number, answer));
            });
        }
        let _ = signal.send(Signal::HungUp);
    });
}

/// Every change is refused if this end is read-only, whatever the client is.
fn answer(
    source: &Opened,
    repairer: &Repairer,
    question: Question,
    progress: &mut dyn FnMut(Progress),
) -> Result<Value> {
    Ok(match question {
        Question::Detail { run_id } => {
            let snapshot = source.source.snapshot()?;
            let run = snapshot.runs.iter().find(|run| run.run_id == run_id);
            to_value(source.source.detail(run.context("the run is gone")?)?)
        }
        Question::MemoryInbox { session } => to_value(source.memory_inbox(&session)?),
        Question::Plan(request) => to_value(repairer.plan(source, &request)?),
        Question::CarryOut { entry_id, plan, by } => {
            to_value(repairer.carry_out_as(&entry_id, source, &plan, &by, progress)?)
        }
        Question::Close(entry) => to_value(repairer.close(source, entry)?),
        Question::Journal => to_value(repairer.journal(source)?),
        Question::Undo { entry_id, by } => to_value(repairer.undo(source, &entry_id, &by)?),
        Question::Apply { by } => to_value(repairer.apply(source, &by)?),
    }?)
}
