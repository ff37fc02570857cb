//! Proves to systemd and to a heartbeat URL that the watchdog works. Both are told only while the
//! watchdog is healthy, so silence raises the alarm.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use sd_notify::NotifyState;

use super::background::Background;
use super::http::Endpoint;
use super::settings::WatchSettings;
use crate::support::clock::SECOND;

/// systemd is notified this many times within its timeout.
const BEATS_PER_TIMEOUT: u32 = 3;

/// The regular signal to one listener.
pub struct Heartbeat {
    send: Arc<dyn Fn() -> Result<()> + Send + Sync>,
    interval: Duration,
    sent_at: Option<Instant>,
    pub sending: Background<Result<()>>,
}

impl Heartbeat {
    /// One for systemd if the unit has `WatchdogSec`, and one for the URL if the settings have one.
    pub fn all(settings: &WatchSettings) -> Result<Vec<Self>> {
        let interval = settings.heartbeat_interval;
        ensure!(
            interval.0 >= SECOND,
            "the heartbeat's interval must be at least 1s"
        );
        let mut heartbeats = Vec::new();
        if let Some(timeout) = sd_notify::watchdog_enabled() {
            heartbeats.push(Self::new(timeout / BEATS_PER_TIMEOUT, || {
                notify_systemd(NotifyState::Watchdog)
            }));
        }
        if let Some(url) = &settings.heartbeat {
            let endpoint = Endpoint::new(&url.0, &Default::default(), "the heartbeat URL")?;
            heartbeats.push(Self::new(interval.duration(), move || {
                ping(&endpoint)
                    .with_context(|| format!("cannot send the heartbeat to {}", endpoint.host()))
            }));
        }
        Ok(heartbeats)
    }

    fn new(interval: Duration, send: impl Fn() -> Result<()> + Send + Sync + 'static) -> Self {
        Self {
            send: Arc::new(send),
            interval,
            sent_at: None,
            sending: Background::default(),
        }
    }

    /// Call this often, and only while the watchdog is healthy.
    pub fn send_if_due(&mut self) {
        let is_due = self.sent_at.is_none_or(|at| at.elapsed() >= self.interval);
        if is_due && !self.sending.is_busy() {
            self.sent_at = Some(Instant::now());
            let send = Arc::clone(&self.send);
            self.sending.start(move || send());
        }
    }
}

/// Does nothing unless systemd started this process.
pub fn notify_systemd(state: NotifyState) -> Result<()> {
    sd_notify::notify(&[state]).context("cannot notify systemd")
}

/// Healthchecks answers with the status 200 even for a request that was ignored.
fn ping(endpoint: &Endpoint) -> Result<()> {
    let answer = endpoint.get()?;
    ensure!(
        !matches!(answer.trim(), "OK (not found)" | "OK (rate limited)"),
        "the answer was {answer:?}"
    );
    Ok(())
}
