//! The small process that sees one turn through, records its end, and takes a turn that this frees.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use super::backend::{self, Dialogue, Mail, Opening, Standing};
use super::child::Child;
use super::turn_file::{Line, Spool};
use super::{
    CONFIG_VARIABLE, DIR_VARIABLE, Engine, Start, TOKEN_VARIABLE, has_store, run_of_token, store,
};
use crate::engine::state::inbox::State;
use crate::engine::state::lifecycle::{Exit, TurnEnd};
use crate::engine::state::run::Job;
use crate::support::clock;
use crate::support::platform::process_tree::Leader;

/// The hidden subcommand: `unstrand supervise DIR TOKEN`, with the turn's locked file as stdin.
pub const WORD: &str = "supervise";

/// How often it looks at its own run, for a kill, a yield or an event to steer.
const LOOK: Duration = Duration::from_millis(100);
const SWEEP: Duration = Duration::from_secs(1);
/// How long a child may linger once its turn is over.
const LINGER: Duration = Duration::from_secs(5);
/// How long a `structured_output` call that outlives the child has to land.
const LATE_CALL: Duration = Duration::from_secs(2);
const STDERR_KEPT: usize = 2000;

struct Supervisor {
    engine: Engine,
    /// Readable once a child has ended.
    signals: UnixStream,
    told_to_stop: Arc<AtomicBool>,
}

/// A turn in progress.
struct Watch<'a> {
    engine: &'a Engine,
    token: &'a str,
    job: Job,
    child: Child,
    dialogue: Box<dyn Dialogue>,
    /// The events that it has been given.
    given: Vec<i64>,
    stderr: String,
}

pub fn supervise(dir: &Path, token: String) -> Result<()> {
    ensure!(has_store(dir), "there is no swarm in {}", dir.display());
    let spool = File::from(std::io::stdin().as_fd().try_clone_to_owned()?).into();
    let (signals, alarm) = UnixStream::pair()?;
    signals.set_nonblocking(true)?;
    signal_hook::low_level::pipe::register(SIGCHLD, alarm)?;
    let told_to_stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&told_to_stop))?;
    }
    let supervisor = Supervisor {
        engine: Engine::open(dir)?,
        signals,
        told_to_stop,
    };
    let mut next = Some(Start { token, spool });
    while let Some(start) = next {
        next = supervisor.see_through(start)?;
    }
    Ok(())
}

impl Supervisor {
    fn see_through(&self, Start { token, mut spool }: Start) -> Result<Option<Start>> {
        let engine = &self.engine;
        let Some(job) = current(engine, &token)? else {
            return Ok(None);
        };
        let root = job.root();
        let end = self
            .run(job, &token, &mut spool)
            .unwrap_or_else(|error| TurnEnd {
                exit: Exit::Failed(format!("{error:#}")),
                ..TurnEnd::default()
            });
        // If the commit fails or we die first, a sweep reads the ending from here.
        _ = spool.append(&Line::Ended(end.clone()));
        // Whoever is stopping supervisors does not want more started; the next tool call will.
        if self.told_to_stop.load(Ordering::Relaxed) || !has_store(&engine.dir) {
            return Ok(None);
        }
        let mut starts = engine.end_turn(&root, &token, end)?.into_iter();
        let own = starts.next();
        engine.launch(&root, starts);
        engine.sweep(SWEEP);
        Ok(own)
    }

    fn run(&self, job: Job, token: &str, spool: &mut Spool) -> Result<TurnEnd> {
        let engine = &self.engine;
        let brief = store::brief(&engine.db, &job)?;
        let inbox = mail(engine, &job, State::Reading, &[])?;
        let (mut command, mut dialogue) = backend::prepare(&Opening {
            job: &job,
            brief: &brief,
            inbox: &inbox,
            program: &engine.program,
        });
        ensure!(
            brief.directory.is_dir(),
            "its directory {} is gone",
            brief.directory.display()
        );
        command.current_dir(&brief.directory);
        match &brief.config {
            Some(file) => command.env(CONFIG_VARIABLE, file),
            None => command.env_remove(CONFIG_VARIABLE),
        };
        identify(&mut command, engine, &job, token);

        spool
            .append(&Line::Began)
            .context("cannot write the turn's file")?;
        let mut child = Child::start(&mut command).map_err(|error| {
            anyhow!("cannot start {}: {error}", command.get_program().display())
        })?;
        let leader = Leader::of(child.process.id());
        _ = spool.append(&Line::Child(leader));
        child.queue(dialogue.open());
        drop((brief, inbox));

        let mut watch = Watch {
            engine,
            token,
            job,
            child,
            dialogue,
            given: Vec::new(),
            stderr: String::new(),
        };
        let exit = self.follow(&mut watch, spool);
        if watch.child.process.try_wait()?.is_none() {
            engine.end_processes(&[token.into()]);
        } else {
            watch.await_late_call(leader);
        }
        leader.end_group();
        watch.child.process.wait()?;
        Ok(watch.dialogue.close(exit?))
    }

    /// Serves the child until it exits, or until it is to be ended.
    fn follow(&self, watch: &mut Watch, spool: &mut Spool) -> Result<Exit> {
        let (mut looked, mut swept) = (Instant::now(), Instant::now());
        let (mut version, mut over_since) = (None, None);
        loop {
            watch.child.write(watch.dialogue.is_listening());
            let status = watch.child.process.try_wait()?;
            watch.read(spool);
            if let Some(status) = status {
                return Ok(backend::exit_of(status, &watch.stderr));
            }
            if self.told_to_stop.load(Ordering::Relaxed) {
                return Ok(Exit::Lost);
            }
            if looked.elapsed() >= LOOK {
                looked = Instant::now();
                let overdue = watch.job.deadline().is_some_and(|at| at <= clock::now());
                if overdue || swept.elapsed() >= SWEEP {
                    ensure!(has_store(&self.engine.dir), "the swarm's store was deleted");
                    self.engine.sweep(LOOK);
                    (swept, version) = (looked, None);
                }
                let latest = store::data_version(&self.engine.db).ok();
                // A store that cannot be read just now is no reason to end a child.
                if std::mem::replace(&mut version, latest) != latest
                    && !watch.look().unwrap_or(true)
                {
                    return Ok(Exit::Lost);
                }
            }
            let yielded = watch.job.turn().is_some_and(|turn| turn.yielded.is_some());
            over_since = match watch.dialogue.standing() {
                Standing::Stop => return Ok(Exit::Well),
                Standing::Working if !yielded || watch.job.streams => None,
                _ => over_since.or(Some(Instant::now())),
            };
            if over_since.is_some_and(|since| since.elapsed() >= LINGER) {
                return Ok(Exit::Well);
            }
            watch.child.write(watch.dialogue.is_listening());
            watch.child.wait_for_news(&self.signals, LOOK)?;
        }
    }
}

impl Watch<'_> {
    fn read(&mut self, spool: &mut Spool) {
        self.dialogue.hear(&self.child.stdout.read(), spool);
        let stderr = self.child.stderr.read();
        spool.show("stderr", &stderr);
        self.stderr += &stderr;
        let excess = self.stderr.len().saturating_sub(STDERR_KEPT);
        self.stderr.drain(..self.stderr.ceil_char_boundary(excess));
    }

    /// Reads its run again, and steers in what has arrived. False once the turn is not wanted.
    fn look(&mut self) -> Result<bool> {
        let Some(job) = current(self.engine, self.token)? else {
            return Ok(false);
        };
        self.job = job;
        if self.job.is_streaming() && self.dialogue.is_listening() {
            for mail in mail(self.engine, &self.job, State::Queued, &self.given)? {
                self.child.queue(self.dialogue.steer(&mail));
                self.given.push(mail.0);
            }
        }
        Ok(true)
    }

    fn await_late_call(&self, leader: Leader) {
        let began = Instant::now();
        let missing = || matches!(current(self.engine, self.token), Ok(Some(job)) if job.structured.is_none());
        while self.job.schema().is_some()
            && leader.group_remains()
            && began.elapsed() < LATE_CALL
            && missing()
        {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

/// The run, for as long as this is its turn.
fn current(engine: &Engine, token: &str) -> Result<Option<Job>> {
    let job = store::job(&engine.db, run_of_token(token))?;
    Ok(job.filter(|job| job.token().as_deref() == Some(token)))
}

fn mail(engine: &Engine, job: &Job, state: State, except: &[i64]) -> Result<Vec<Mail>> {
    let (session, mut mail) = (job.session(), Vec::new());
    for event in store::events(&engine.db, Some(&job.root()))? {
        if event.session == session && event.state == state && !except.contains(&event.number) {
            let text = store::event_text(&engine.db, event.number)?;
            mail.extend(text.map(|text| (event.number, text)));
        }
    }
    Ok(mail)
}

/// Gives the child the environment that makes `unstrand call` act as its run.
fn identify(command: &mut Command, engine: &Engine, job: &Job, token: &str) {
    command
        .env(DIR_VARIABLE, &engine.dir)
        .env(TOKEN_VARIABLE, token)
        .env("UNSTRAND_RUN_ID", &*job.id)
        .env("UNSTRAND_TURN", (job.turns + 1).to_string())
        .env("UNSTRAND_BIN", &engine.program);
    let path = std::env::var_os("PATH").unwrap_or_else(|| OsString::from("/usr/bin:/bin"));
    let mut folders: Vec<_> = std::env::split_paths(&path).collect();
    let ours = engine
        .program
        .parent()
        .filter(|ours| !folders.iter().any(|it| it == ours));
    if let Some(ours) = ours {
        folders.push(ours.into());
        command.envs(std::env::join_paths(folders).map(|path| ("PATH", path)));
    }
}
