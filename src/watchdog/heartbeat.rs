//! Proves that the watchdog works, to systemd and to a heartbeat URL. Both hear from it only while
//! it is healthy, so their silence raises the alarm.

use std::io;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::background::Background;
use super::http::Endpoint;
use super::send_error::SendError;
use super::settings::WatchSettings;
use crate::support::clock::SECOND;

/// systemd is notified this many times within its timeout.
const BEATS_PER_TIMEOUT: u32 = 3;

#[derive(Default)]
pub struct Heartbeat {
    systemd: Option<Systemd>,
    url: Option<HeartbeatUrl>,
}

struct Systemd {
    socket: String,
    /// `None` if the unit has no `WatchdogSec`.
    timer: Option<BeatTimer>,
}

struct HeartbeatUrl {
    endpoint: Endpoint,
    timer: BeatTimer,
    request: Background<Result<(), SendError>>,
}

struct BeatTimer {
    interval: Duration,
    last_at: Option<Instant>,
}

impl BeatTimer {
    fn new(interval: Duration) -> Self {
        Self {
            interval,
            last_at: None,
        }
    }

    /// Says whether a beat is due, and starts the next interval if it is.
    fn take_due(&mut self) -> bool {
        let is_due = self.last_at.is_none_or(|at| at.elapsed() >= self.interval);
        if is_due {
            self.last_at = Some(Instant::now());
        }
        is_due
    }
}

impl Heartbeat {
    pub fn new(settings: &WatchSettings) -> Result<Self> {
        let interval = settings.heartbeat_interval;
        ensure!(
            interval.0 >= SECOND,
            "the heartbeat's interval must be at least 1s"
        );
        let mut heartbeat = Self {
            systemd: Systemd::from_env(),
            url: None,
        };
        if let Some(url) = &settings.heartbeat {
            heartbeat.url = Some(HeartbeatUrl {
                endpoint: Endpoint::new(&url.0, "the heartbeat URL")?,
                timer: BeatTimer::new(interval.duration()),
                request: Background::default(),
            });
        }
        Ok(heartbeat)
    }

    /// Whether anything expects the beats.
    pub fn has_listener(&self) -> bool {
        let has_timeout = self.systemd.iter().any(|systemd| systemd.timer.is_some());
        has_timeout || self.url.is_some()
    }

    pub fn notify_ready(&self) -> Result<()> {
        self.systemd
            .iter()
            .try_for_each(|systemd| systemd.notify("READY=1"))
    }

    pub fn notify_stopping(&self) -> Result<()> {
        self.systemd
            .iter()
            .try_for_each(|systemd| systemd.notify("STOPPING=1"))
    }

    /// Sends the beats that are due. Call it often, and only while the watchdog is healthy.
    pub fn beat(&mut self) -> Result<()> {
        if let Some(url) = &mut self.url
            && !url.request.is_busy()
            && url.timer.take_due()
        {
            let endpoint = url.endpoint.clone();
            url.request.start(move || endpoint.get());
        }
        if let Some(systemd) = &mut self.systemd
            && systemd.timer.as_mut().is_some_and(BeatTimer::take_due)
        {
            systemd.notify("WATCHDOG=1")?;
        }
        Ok(())
    }

    pub fn is_sending(&self) -> bool {
        self.url.iter().any(|url| url.request.is_busy())
    }

    /// The outcome of a request to the heartbeat URL that has finished.
    pub fn take_outcome(&mut self) -> Option<Result<()>> {
        let url = self.url.as_mut()?;
        let outcome = url.request.take_finished()?.and_then(|sent| Ok(sent?));
        Some(
            outcome
                .with_context(|| format!("cannot send the heartbeat to {}", url.endpoint.host())),
        )
    }
}

impl Systemd {
    /// The variables are those of sd_notify(3) and sd_watchdog_enabled(3).
    fn from_env() -> Option<Self> {
        let number = |name| std::env::var(name).ok()?.parse::<u64>().ok();
        let is_for_us =
            number("WATCHDOG_PID").is_none_or(|pid| pid == u64::from(std::process::id()));
        let timer = match number("WATCHDOG_USEC") {
            Some(timeout) if is_for_us => Some(BeatTimer::new(
                Duration::from_micros(timeout) / BEATS_PER_TIMEOUT,
            )),
            _ => None,
        };
        Some(Self {
            socket: std::env::var("NOTIFY_SOCKET").ok()?,
            timer,
        })
    }

    fn notify(&self, state: &str) -> Result<()> {
        let send = || {
            let socket = UnixDatagram::unbound()?;
            // The watchdog's loop calls this, and must not wait for a full socket.
            socket.set_nonblocking(true)?;
            socket.send_to_addr(state.as_bytes(), &socket_address(&self.socket)?)
        };
        send().map(drop).context("cannot notify systemd")
    }
}

fn socket_address(name: &str) -> io::Result<SocketAddr> {
    #[cfg(target_os = "linux")]
    if let Some(abstract_name) = name.strip_prefix('@') {
        use std::os::linux::net::SocketAddrExt;
        return SocketAddr::from_abstract_name(abstract_name);
    }
    SocketAddr::from_pathname(name)
}
