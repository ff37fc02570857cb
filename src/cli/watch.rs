//! `watch`, which runs the watchdog, and `test-alert`, which tries its webhooks and its command.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};

use super::{App, Exit, output};
use crate::model::{Code, Verdict};
use crate::monitor::SourceFeed;
use crate::support::bus_error;
use crate::support::clock::Span;
use crate::support::signals::{self, Interrupt, OnHangup};
use crate::watchdog::{
    AlertOn, AlertTopic, Console, Event, SecretUrl, Sink, StopLimit, WatchMode, WatchSettings,
    Watchdog, WatchdogSetup, Webhook, WebhookFormat,
};

/// After a signal, the reader of the output gets this long to take the last lines.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

/// The stores of a host that connects within this time are in the first summary.
const HOST_WAIT: Duration = Duration::from_secs(2);

/// Where alerts go. Naming any of these replaces all that the config names.
#[derive(clap::Args)]
#[command(next_help_heading = "Alerts")]
pub struct SinkArgs {
    /// POST alerts to this URL; repeatable
    #[arg(
        long,
        value_name = "URL",
        env = "UNSTRAND_WEBHOOK",
        hide_env_values = true
    )]
    webhook: Vec<String>,
    /// The format that --webhook expects [default: chosen by its host, or else json]
    #[arg(long, alias = "format", value_name = "FORMAT")]
    webhook_format: Option<WebhookFormat>,
    /// Run this shell command for each alert, with its JSON on standard input
    #[arg(long, alias = "command", value_name = "COMMAND")]
    exec: Option<String>,
}

#[derive(clap::Args)]
pub struct WatchArgs {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Look once, report what has changed since the last look, and exit
    #[arg(long)]
    once: bool,
    /// Keep Prometheus metrics in this file, for node_exporter's textfile collector
    #[arg(long, value_name = "FILE")]
    metrics: Option<PathBuf>,
    #[command(flatten)]
    sinks: SinkArgs,
    /// What to alert on: suspect (all findings; the default) or stranded, and also failed, cost=USD
    /// (one run) or total-cost=USD (one source); repeatable
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    alert_on: Vec<AlertTopic>,
    /// Print suspect findings, and send only stranded ones
    #[arg(long)]
    stranded_only: bool,
    /// Put the run's task and result into its alert, and the commands of people's own sessions
    #[arg(long)]
    include_text: bool,
    /// How long a gateway may be down, or a store unreadable, before it is reported [default: 3s]
    #[arg(long, value_name = "SPAN")]
    grace: Option<Span>,
    /// GET this URL regularly, for as long as the sources can be read and alerts are delivered
    #[arg(
        long,
        alias = "heartbeat-url",
        value_name = "URL",
        env = "UNSTRAND_HEARTBEAT",
        hide_env_values = true
    )]
    heartbeat: Option<String>,
    /// The time between two heartbeats [default: 1m]
    #[arg(long, value_name = "SPAN")]
    heartbeat_interval: Option<Span>,
    /// Send a test alert and exit
    #[arg(long)]
    test_alert: bool,
    #[command(flatten)]
    auto: AutoArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Automatic remedies")]
struct AutoArgs {
    /// Apply the remedy of findings with this code; repeatable. It never kills or dismisses
    #[arg(
        long = "auto",
        value_name = "CODE",
        value_delimiter = ',',
        hide_possible_values = true
    )]
    codes: Vec<Code>,
    /// Only once a finding is this old [default: 1m]
    #[arg(long = "auto-min-age", value_name = "SPAN")]
    min_age: Option<Span>,
    /// The most attempts in any hour [default: 5]
    #[arg(long = "auto-per-hour", value_name = "N")]
    per_hour: Option<usize>,
    /// Also admit text that the run never offered as its result
    #[arg(long = "auto-admit-guesses")]
    admit_guesses: bool,
    /// Kill a running run that passes a limit: cost=USD, calls=N or looping; repeatable
    #[arg(long, value_name = "LIMIT", value_delimiter = ',')]
    stop_on: Vec<StopLimit>,
    /// Report what --auto and --stop-on would do, and change no run
    #[arg(long)]
    dry_run: bool,
}

impl SinkArgs {
    fn apply_to(self, settings: &mut WatchSettings) {
        let urls = self.webhook.into_iter().filter(|url| !url.is_empty());
        let webhook = |url| Webhook {
            url,
            format: self.webhook_format,
            ..Webhook::default()
        };
        let webhooks: Vec<_> = urls.map(webhook).collect();
        if !webhooks.is_empty() || self.exec.is_some() {
            settings.webhooks = webhooks;
            settings.exec = self.exec;
        }
    }
}

impl WatchArgs {
    fn apply_to(self, settings: &mut WatchSettings) {
        self.sinks.apply_to(settings);
        settings.metrics = self.metrics.or(settings.metrics.take());
        settings.include_text |= self.include_text;
        settings.grace = self.grace.unwrap_or(settings.grace);
        if !self.alert_on.is_empty() {
            settings.alert_on = AlertOn::new(&self.alert_on);
        }
        if self.stranded_only {
            settings.alert_on.verdict = Verdict::Stranded;
        }
        if let Some(url) = self.heartbeat
            && !url.is_empty()
        {
            settings.heartbeat = Some(SecretUrl(url));
        }
        if let Some(interval) = self.heartbeat_interval {
            settings.heartbeat_interval = interval;
        }
        if !self.auto.stop_on.is_empty() {
            settings.stop_on = self.auto.stop_on;
        }
        settings.dry_run = self.auto.dry_run;
        let auto = &mut settings.auto;
        if !self.auto.codes.is_empty() {
            auto.codes = self.auto.codes;
        }
        auto.min_age = self.auto.min_age.unwrap_or(auto.min_age);
        auto.per_hour = self.auto.per_hour.unwrap_or(auto.per_hour);
        auto.admit_guesses |= self.auto.admit_guesses;
    }
}

pub fn run(app: &App, args: WatchArgs) -> Result<Exit> {
    if args.test_alert {
        return test_alert(app, args.sinks);
    }
    let mode = if args.once {
        WatchMode::Once
    } else {
        WatchMode::Follow
    };
    let console = Console::start(args.json);
    let mut settings = app.config.watch.clone();
    args.apply_to(&mut settings);
    settings.runtimes.extend_from_slice(&app.global.runtime);

    let stop = Interrupt::default();
    stop_on_signals(stop.clone())?;
    if mode == WatchMode::Follow {
        bus_error::restart_on_bus_error()?;
        if !settings.acts() && settings.metrics.is_none() {
            stop_when_reader_leaves(stop.clone());
        }
    }
    let access = app.access_for(settings.dry_run);
    let watchdog = Watchdog::new(WatchdogSetup {
        settings,
        mode,
        sources: match mode {
            WatchMode::Follow => app.source_feed(access, HOST_WAIT)?,
            WatchMode::Once => SourceFeed::fixed(app.open_sources(access)?),
        },
        home: &app.home,
        clock: app.clock,
        repairer: &app.repairer,
        history: &app.history(),
        console: &console,
        stop: stop.clone(),
    })?;
    let is_fine = watchdog.run();
    // A slow reader, such as a pager, is waited for until a signal comes.
    while !console.flush(FLUSH_TIMEOUT) && !stop.is_set() {}
    Ok(if is_fine {
        Exit::Fine
    } else {
        Exit::CouldNotTell
    })
}

fn stop_on_signals(stop: Interrupt) -> Result<()> {
    // Without a terminal, the watchdog may be running under nohup.
    let on_hangup = if std::io::stdout().is_terminal() {
        OnHangup::Stop
    } else {
        OnHangup::Continue
    };
    signals::install(on_hangup, move || stop.set())
}

/// This makes `unstrand watch | head -1` end.
fn stop_when_reader_leaves(stop: Interrupt) {
    std::thread::spawn(move || {
        let stdout = std::io::stdout();
        let mut polled = [PollFd::new(&stdout, PollFlags::empty())];
        let closed = PollFlags::ERR | PollFlags::HUP;
        if poll(&mut polled, None).is_ok() && polled[0].revents().intersects(closed) {
            stop.set();
        }
    });
}

pub fn test_alert(app: &App, args: SinkArgs) -> Result<Exit> {
    let mut settings = app.config.watch.clone();
    args.apply_to(&mut settings);
    let sinks = Sink::all(&settings)?;
    ensure!(
        !sinks.is_empty(),
        "there is nowhere to send it: pass --webhook URL or --exec COMMAND, or set one under [watch] in the config"
    );
    let events = [Event::test(
        app.clock.now(),
        &crate::repair::operator(None).who,
    )];
    let console = Console::start(false);
    let mut exit = Exit::Fine;
    for sink in sinks {
        match sink.send(&events, &console, &AtomicBool::new(false)) {
            Ok(()) => output::say(&format!("Sent to {}.", sink.name))?,
            Err(error) => {
                console.warn(format_args!("cannot alert {}: {error}", sink.name));
                exit = Exit::Found;
            }
        }
    }
    while !console.flush(FLUSH_TIMEOUT) {}
    Ok(exit)
}
