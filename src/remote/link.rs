//! Keeps one `ssh` connection up, mirrors the host's snapshot, and carries questions to the host.

use std::convert::Infallible;
use std::process::ChildStdin;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use foldhash::HashMap;
use parking_lot::{Condvar, Mutex, MutexGuard};
use serde::de::DeserializeOwned;

use super::clock_skew::ClockSkew;
use super::delta::DeltaDecoder;
use super::frames;
use super::host::Host;
use super::protocol::{ClientFrame, Hello, HostError, HostFrame, OpenFrame, Question};
use super::ssh::Ssh;
use crate::model::Snapshot;
use crate::model::activity::UsageScope;
use crate::source::entry::Progress;
use crate::source::{Hint, LinkLost, Refused};
use crate::support::clock;
use crate::support::signals::Interrupt;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);
/// How often a question that waits for its answer checks for an interrupt.
const INTERRUPT_POLL: Duration = Duration::from_millis(20);

pub struct HostLink {
    host: Host,
    open: OpenFrame,
    state: Mutex<LinkState>,
    changed: Condvar,
}

#[derive(Default)]
struct LinkState {
    /// `None` until the first attempt to connect has an outcome.
    latest: Option<Result<Arc<Snapshot>, String>>,
    connection: Option<Arc<HostConnection>>,
    /// Where the frames for each unanswered question go.
    waiting: HashMap<u64, Sender<HostFrame>>,
    last_number: u64,
    wanted_usage: Option<UsageScope>,
    hints: Vec<Hint>,
    is_closed: bool,
}

struct HostConnection {
    /// A write can block, so it has its own lock.
    input: Mutex<ChildStdin>,
}

impl HostConnection {
    /// Sends a question whose answer nobody waits for. A lost link is noticed by the reader.
    fn tell(self: Arc<Self>, question: Question) {
        let frame = ClientFrame {
            number: 0,
            question,
        };
        std::thread::spawn(move || frames::write(&mut *self.input.lock(), &frame));
    }
}

impl HostLink {
    pub fn start(host: Host, open: OpenFrame) -> Arc<Self> {
        let link = Arc::new(Self {
            host,
            open,
            state: Mutex::default(),
            changed: Condvar::new(),
        });
        let shared = Arc::clone(&link);
        std::thread::spawn(move || shared.stay_connected());
        link
    }

    /// Closing its input ends the host's `unstrand`, and that ends `ssh`.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        state.connection = None;
        self.changed.notify_all();
    }

    pub fn subscribe(&self, hint: Hint) {
        self.state.lock().hints.push(hint);
    }

    /// Blocks only until the first attempt to connect has an outcome.
    pub fn snapshot(&self) -> Result<Arc<Snapshot>> {
        let latest = self.after_first_attempt().latest.clone();
        latest.context("not connected")?.map_err(anyhow::Error::msg)
    }

    /// The request is repeated after each reconnection.
    pub fn request_usage(&self, scope: UsageScope) {
        let mut state = self.state.lock();
        if state.wanted_usage >= Some(scope) {
            return;
        }
        state.wanted_usage = Some(scope);
        let Some(connection) = state.connection.clone() else {
            return;
        };
        if let Some(Ok(snapshot)) = &mut state.latest {
            Arc::make_mut(snapshot).context.activities.summing = Some(scope);
        }
        connection.tell(Question::RequestUsage(scope));
    }

    /// Sends the question once. It fails with [`LinkLost`] only if the host may have received it.
    pub fn ask<Answer: DeserializeOwned>(
        &self,
        question: Question,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Answer> {
        let name = &self.host.name;
        let mut state = self.after_first_attempt();
        let connection = self.connection(&state)?;
        let (sender, replies) = mpsc::channel();
        state.last_number += 1;
        let number = state.last_number;
        state.waiting.insert(number, sender);
        drop(state);

        let mut is_interruptible = matches!(question, Question::CarryOut { .. });
        let frame = ClientFrame { number, question };
        let sent = frames::write(&mut *connection.input.lock(), &frame);
        sent.map_err(|_| LinkLost(name.clone()))?;
        loop {
            match replies.recv_timeout(INTERRUPT_POLL) {
                Ok(HostFrame::Progress(_, step)) => progress(step),
                Ok(HostFrame::Answer(_, Ok(answer))) => return Ok(serde_json::from_value(answer)?),
                Ok(HostFrame::Answer(_, Err(error))) => return Err(self.error_from(error)),
                Ok(_) | Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => bail!(LinkLost(name.clone())),
            }
            if is_interruptible && Interrupt::of_process().is_set() {
                is_interruptible = false;
                Arc::clone(&connection).tell(Question::Interrupt);
            }
        }
    }

    fn error_from(&self, error: HostError) -> anyhow::Error {
        let why = format!("{}: {}", self.host.name, error.why);
        if error.refused {
            anyhow!(Refused(why))
        } else {
            anyhow!(why)
        }
    }

    fn connection(&self, state: &LinkState) -> Result<Arc<HostConnection>> {
        state.connection.clone().with_context(|| {
            let cause = state.latest.clone().and_then(Result::err);
            format!("{}: {}", self.host.name, cause.unwrap_or_default())
        })
    }

    fn after_first_attempt(&self) -> MutexGuard<'_, LinkState> {
        let mut state = self.state.lock();
        self.changed
            .wait_while(&mut state, |state| state.latest.is_none());
        state
    }

    fn publish(&self, state: &mut LinkState, latest: Result<Arc<Snapshot>, String>) {
        state.latest = Some(latest);
        self.changed.notify_all();
        state.hints.iter().for_each(|hint| hint());
    }

    /// `summed` is the usage that the host had been asked for when it made this snapshot.
    fn publish_snapshot(&self, mut snapshot: Snapshot, summed: Option<UsageScope>) {
        let mut state = self.state.lock();
        let activities = &mut snapshot.context.activities;
        if summed < state.wanted_usage {
            activities.summing = state.wanted_usage;
        }
        self.publish(&mut state, Ok(Arc::new(snapshot)));
    }

    fn stay_connected(&self) {
        let mut pause = FIRST_RETRY;
        loop {
            let began = Instant::now();
            let Err(cause) = self.connect();
            let mut state = self.state.lock();
            let was_connected = state.connection.take().is_some();
            self.publish(&mut state, Err(format!("{cause:#}")));
            state.waiting.clear();
            if was_connected && began.elapsed() > SLOWEST_RETRY {
                pause = FIRST_RETRY;
            }
            self.changed
                .wait_while_for(&mut state, |state| !state.is_closed, pause);
            if state.is_closed {
                return;
            }
            pause = SLOWEST_RETRY.min(pause * 2);
        }
    }

    /// Returns when the connection has ended, with the reason.
    fn connect(&self) -> Result<Infallible> {
        let (mut ssh, mut input) = Ssh::start(&self.host)?;
        let hello = ssh.read_hello(&self.host)?;
        let ours = Hello::ours();
        ensure!(
            hello == ours,
            "{} runs {hello}, and this machine runs {ours}: install the same release on both",
            self.host.name
        );
        frames::write(&mut input, &self.open).context("the link was lost")?;
        let connection = Arc::new(HostConnection {
            input: Mutex::new(input),
        });
        let mut state = self.state.lock();
        state.connection = Some(Arc::clone(&connection));
        match state.wanted_usage {
            Some(scope) => connection.tell(Question::RequestUsage(scope)),
            None => drop(connection),
        }
        drop(state);
        self.receive(&mut ssh)
    }

    fn receive(&self, ssh: &mut Ssh) -> Result<Infallible> {
        let mut decoder = DeltaDecoder::default();
        let mut skew = ClockSkew::default();
        let misread =
            "cannot understand the host: install the same build of unstrand on both machines";
        loop {
            ensure!(!self.state.lock().is_closed, "closed");
            let Some(frame) = ssh.next_frame(self.host.timeout.duration())? else {
                let (_, mut errors) = ssh.wait_for_exit();
                let cause = errors.pop().map(|line| format!(": {line}"));
                bail!("the link was lost{}", cause.unwrap_or_default());
            };
            match serde_json::from_slice(&frame).context(misread)? {
                HostFrame::Change(delta) => {
                    if let Some(mut snapshot) = decoder.apply(delta).context(misread)? {
                        snapshot.context.clock_offset = skew.offset;
                        self.publish_snapshot(snapshot, decoder.usage_scope);
                    }
                }
                HostFrame::Heartbeat(at) => {
                    let mut state = self.state.lock();
                    if skew.add_sample(at.saturating_sub(clock::now()))
                        && let Some(Ok(mut snapshot)) = state.latest.clone()
                    {
                        Arc::make_mut(&mut snapshot).context.clock_offset = skew.offset;
                        self.publish(&mut state, Ok(snapshot));
                    }
                }
                HostFrame::ReadError(cause) => self.publish(&mut self.state.lock(), Err(cause)),
                HostFrame::Refused(why) => bail!(why),
                frame @ HostFrame::Progress(number, _) => {
                    if let Some(asker) = self.state.lock().waiting.get(&number) {
                        let _ = asker.send(frame);
                    }
                }
                frame @ HostFrame::Answer(number, _) => {
                    if let Some(asker) = self.state.lock().waiting.remove(&number) {
                        let _ = asker.send(frame);
                    }
                }
            }
        }
    }
}
