//! Keeps one `ssh` connection up, receives the host's changes, and carries questions to the host.

use std::collections::BTreeMap;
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
use super::host::{Host, LoginRefused};
use super::mirrors::Mirrors;
use super::protocol::{ClientFrame, Hello, HostError, HostFrame, OpenFrame, Question, StoreName};
use super::ssh::Ssh;
use crate::model::Snapshot;
use crate::model::activity::UsageScope;
use crate::runtimes;
use crate::source::entry::Progress;
use crate::source::{Hint, LinkLost, Refused};
use crate::support::back_off::BackOff;
use crate::support::clock;
use crate::support::signals::Interrupt;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);
/// After a few refused logins in a row, sshd blocks the address, also for the operator's own `ssh`.
const RETRY_AFTER_REFUSED_LOGIN: Duration = Duration::from_secs(5 * 60);
/// How often a question that waits for its answer checks for an interrupt.
const INTERRUPT_POLL: Duration = Duration::from_millis(20);
const MISREAD: &str = "cannot understand the host: install the same build of unstrand on both";

pub struct HostLink {
    pub host: Host,
    open: OpenFrame,
    state: Mutex<LinkState>,
    changed: Condvar,
}

struct LinkState {
    mirrors: Mirrors,
    /// This is `None` until the first attempt to connect has an outcome.
    connection: Option<Result<Arc<HostConnection>, String>>,
    /// Where the frames for each unanswered question go.
    waiting: HashMap<u64, Sender<HostFrame>>,
    last_number: u64,
    is_retry_wanted: bool,
    is_closed: bool,
}

struct HostConnection {
    /// A write can block, so the input has its own lock.
    input: Mutex<ChildStdin>,
}

impl HostConnection {
    /// Sends a question whose answer nobody waits for. A lost link is noticed by the reader.
    fn tell(self: &Arc<Self>, store: &StoreName, question: Question) {
        let frame = ClientFrame {
            number: 0,
            store: store.clone(),
            question,
        };
        let connection = Arc::clone(self);
        std::thread::spawn(move || frames::write(&mut *connection.input.lock(), &frame));
    }
}

impl HostLink {
    pub fn start(host: Host, open: OpenFrame) -> Arc<Self> {
        let state = LinkState {
            mirrors: Mirrors::new(&open.stores),
            connection: None,
            waiting: HashMap::default(),
            last_number: 0,
            is_retry_wanted: false,
            is_closed: false,
        };
        let link = Arc::new(Self {
            host,
            open,
            state: Mutex::new(state),
            changed: Condvar::new(),
        });
        let shared = Arc::clone(&link);
        std::thread::spawn(move || shared.stay_connected());
        link
    }

    /// The link's thread then ends `ssh`, and the host's `unstrand` ends with its input.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.changed.notify_all();
    }

    /// Ends the pause before the next attempt to connect.
    pub fn retry_now(&self) {
        self.state.lock().is_retry_wanted = true;
        self.changed.notify_all();
    }

    pub fn wait_for_first_attempt(&self, deadline: Option<Instant>) {
        let Some(deadline) = deadline else {
            return drop(self.after_first_attempt());
        };
        let mut state = self.state.lock();
        self.changed
            .wait_while_until(&mut state, |state| state.connection.is_none(), deadline);
    }

    /// The host's latest list, or else the names that were asked for.
    pub fn store_names(&self) -> Vec<StoreName> {
        let listed = self.state.lock().mirrors.listed.clone();
        listed.unwrap_or_else(|| self.open.stores.clone())
    }

    pub fn has_no_store(&self, store: &StoreName) -> bool {
        self.after_first_attempt().mirrors.get(store).has_no_store
    }

    pub fn subscribe(&self, store: &StoreName, hint: Hint) {
        self.state.lock().mirrors.get(store).hints.push(hint);
    }

    /// Blocks only until the store's first read has an outcome.
    pub fn snapshot(&self, store: &StoreName) -> Result<Arc<Snapshot>> {
        let mut state = self.state.lock();
        loop {
            if let Some(latest) = state.mirrors.get(store).latest.clone() {
                return latest.map_err(anyhow::Error::msg);
            }
            self.changed.wait(&mut state);
        }
    }

    /// `None` until the host has named it.
    pub fn runtime(&self, store: &StoreName) -> Option<&'static str> {
        self.state.lock().mirrors.get(store).runtime
    }

    /// The request is repeated whenever the host lists its stores.
    pub fn request_usage(&self, store: &StoreName, scope: UsageScope) {
        let mut state = self.state.lock();
        let mirror = state.mirrors.get(store);
        if mirror.wanted_usage >= Some(scope) {
            return;
        }
        mirror.wanted_usage = Some(scope);
        if !mirror.has_no_store
            && let Some(Ok(snapshot)) = &mut mirror.latest
        {
            Arc::make_mut(snapshot).context.activities.summing = Some(scope);
        }
        if let Some(Ok(connection)) = &state.connection {
            connection.tell(store, Question::RequestUsage(scope));
        }
    }

    /// Sends the question once. It fails with [`LinkLost`] only if the host may have received it.
    pub fn ask<Answer: DeserializeOwned>(
        &self,
        store: &StoreName,
        question: Question,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Answer> {
        let name = &self.host.name;
        let mut state = self.after_first_attempt();
        let connection = state.connection.clone().context("not connected")?;
        let connection = connection.map_err(|cause| anyhow!("{name}: {cause}"))?;
        let (sender, replies) = mpsc::channel();
        state.last_number += 1;
        let number = state.last_number;
        state.waiting.insert(number, sender);
        drop(state);

        let mut is_interruptible = matches!(question, Question::CarryOut { .. });
        let frame = ClientFrame {
            number,
            store: store.clone(),
            question,
        };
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
                connection.tell(store, Question::Interrupt);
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

    fn after_first_attempt(&self) -> MutexGuard<'_, LinkState> {
        let mut state = self.state.lock();
        self.changed
            .wait_while(&mut state, |state| state.connection.is_none());
        state
    }

    fn stay_connected(&self) {
        let mut back_off = BackOff::new(FIRST_RETRY, SLOWEST_RETRY);
        loop {
            let began = Instant::now();
            let Err(error) = self.connect();
            let cause = format!("{error:#}");
            let mut state = self.state.lock();
            state.mirrors.fail_all(&cause);
            let was_connected = matches!(state.connection.replace(Err(cause)), Some(Ok(_)));
            state.waiting.clear();
            state.is_retry_wanted = false;
            self.changed.notify_all();
            if was_connected && began.elapsed() > SLOWEST_RETRY {
                back_off.reset();
            }
            let pause = if error.is::<LoginRefused>() {
                RETRY_AFTER_REFUSED_LOGIN
            } else {
                back_off.next_pause()
            };
            self.changed.wait_while_for(
                &mut state,
                |state| !state.is_closed && !state.is_retry_wanted,
                pause,
            );
            if state.is_closed {
                return;
            }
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
        let mut open = self.open.clone();
        open.found_earlier = self.store_names();
        open.found_earlier
            .retain(|name| !self.open.stores.contains(name));
        frames::write(&mut input, &open).context("the link was lost")?;
        let connection = Arc::new(HostConnection {
            input: Mutex::new(input),
        });
        self.receive(&mut ssh, &connection)
    }

    fn receive(&self, ssh: &mut Ssh, connection: &Arc<HostConnection>) -> Result<Infallible> {
        let mut decoders = BTreeMap::<StoreName, DeltaDecoder>::new();
        let mut skew = ClockSkew::default();
        loop {
            ensure!(!self.state.lock().is_closed, "closed");
            let Some(frame) = ssh.next_frame(self.host.timeout.duration())? else {
                let (_, mut errors) = ssh.wait_for_exit();
                let cause = errors.pop().map(|line| format!(": {line}"));
                bail!("the link was lost{}", cause.unwrap_or_default());
            };
            match serde_json::from_slice(&frame).context(MISREAD)? {
                HostFrame::Stores(names) => self.accept_list(names, connection).context(MISREAD)?,
                HostFrame::Change(store, delta) => {
                    self.state
                        .lock()
                        .mirrors
                        .get_listed(&store)
                        .context(MISREAD)?;
                    let decoder = decoders.entry(store.clone()).or_default();
                    if let Some(snapshot) = decoder.apply(delta).context(MISREAD)? {
                        let mirrors = &mut self.state.lock().mirrors;
                        mirrors.accept_snapshot(&store, snapshot, decoder.usage_scope);
                    }
                }
                HostFrame::Heartbeat(at) => {
                    if skew.add_sample(at.saturating_sub(clock::now())) {
                        self.state.lock().mirrors.set_clock_offset(skew.offset);
                    }
                }
                HostFrame::ReadError(store, cause) => {
                    let mirrors = &mut self.state.lock().mirrors;
                    mirrors
                        .get_listed(&store)
                        .context(MISREAD)?
                        .publish(Err(cause));
                }
                HostFrame::Runtime(store, runtime) => {
                    let mirrors = &mut self.state.lock().mirrors;
                    let known = runtimes::names().find(|name| *name == runtime);
                    mirrors.get_listed(&store).context(MISREAD)?.runtime = known;
                }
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
            self.changed.notify_all();
        }
    }

    /// The first list makes the connection ready for questions.
    fn accept_list(&self, names: Vec<StoreName>, connection: &Arc<HostConnection>) -> Result<()> {
        let mut state = self.state.lock();
        state.mirrors.accept_list(names)?;
        state.connection = Some(Ok(Arc::clone(connection)));
        for (name, mirror) in &state.mirrors.stores {
            if let Some(scope) = mirror.wanted_usage {
                connection.tell(name, Question::RequestUsage(scope));
            }
        }
        Ok(())
    }
}
