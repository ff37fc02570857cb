//! `watch`: the watchdog, and `test-alert`, which tries its ways of alerting.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::{App, Exit, output};
use crate::model::{Code, Verdict};
use crate::support::clock::{Span, date_time};
use crate::watchdog::{Event, Format, Kind, Output, Settings, Sink, Watchdog, Webhook};

/// Where alerts go. Naming any of these replaces all that the config names.
#[derive(clap::Args)]
#[command(next_help_heading = "Alerts")]
pub struct Sinks {
    /// POST alerts to this URL; repeatable
    #[arg(
        long,
        value_name = "URL",
        env = "UNSTRAND_WEBHOOK",
        hide_env_values = true
    )]
    webhook: Vec<String>,
    /// The shape that --webhook expects [default: told from its host, or else json]
    #[arg(long, alias = "format", value_name = "FORMAT")]
    webhook_format: Option<Format>,
    /// Run this shell command for each alert, with its JSON on standard input
    #[arg(long, alias = "command", value_name = "COMMAND")]
    exec: Option<String>,
}

#[derive(clap::Args)]
pub struct Args {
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
    sinks: Sinks,
    /// Print suspect findings, and send only stranded ones
    #[arg(long)]
    stranded_only: bool,
    /// Put the run's task and result into its alert
    #[arg(long)]
    include_text: bool,
    /// How long a gateway may be down, or a store unreadable, unreported [default: 3s]
    #[arg(long, value_name = "SPAN")]
    grace: Option<Span>,
    /// Send a test alert and exit
    #[arg(long)]
    test_alert: bool,
    #[command(flatten)]
    auto: Auto,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Automatic remedies")]
struct Auto {
    /// Remedy findings with this code unattended; repeatable. It never kills or dismisses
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
    /// The most tries in any hour [default: 5]
    #[arg(long = "auto-per-hour", value_name = "N")]
    per_hour: Option<usize>,
    /// Also admit text that the run never offered as its result
    #[arg(long = "auto-admit-guesses")]
    admit_guesses: bool,
}

impl Sinks {
    fn over(self, mut settings: Settings) -> Settings {
        let urls = self.webhook.into_iter().filter(|url| !url.is_empty());
        let webhook = |url| Webhook {
            url,
            format: self.webhook_format,
            ..Webhook::default()
        };
        let webhooks: Vec<_> = urls.map(webhook).collect();
        if !webhooks.is_empty() || self.exec.is_some() {
            (settings.webhooks, settings.exec) = (webhooks, self.exec);
        }
        settings
    }
}

impl Args {
    fn over(self, settings: Settings) -> Settings {
        let mut settings = self.sinks.over(settings);
        settings.metrics = self.metrics.or(settings.metrics);
        settings.include_text |= self.include_text;
        settings.grace = self.grace.unwrap_or(settings.grace);
        if self.stranded_only {
            settings.alert_on = Verdict::Stranded;
        }
        let (auto, given) = (&mut settings.auto, self.auto);
        if !given.codes.is_empty() {
            auto.codes = given.codes;
        }
        auto.min_age = given.min_age.unwrap_or(auto.min_age);
        auto.per_hour = given.per_hour.unwrap_or(auto.per_hour);
        auto.admit_guesses |= given.admit_guesses;
        settings
    }
}

pub fn run(app: &App, args: Args) -> Result<Exit> {
    if args.test_alert {
        return test_alert(app, args.sinks);
    }
    let (json, once) = (args.json, args.once);
    let settings = args.over(app.config.watch.clone());
    let stop = Arc::new(AtomicBool::new(false));
    if !settings.acts() && settings.metrics.is_none() {
        stop_with_the_reader(Arc::clone(&stop));
    }
    let mut print = |said: Output| {
        let printed = match said {
            Output::Event(event) if json => output::json(event),
            Output::Event(event) => output::say(&line(event)),
            Output::Note(note) => return output::complain(note),
        };
        // A log that cannot be written must not stop the alerts.
        printed.unwrap_or_else(output::complain);
    };
    let repairer = app.repairer.clone();
    let watchdog = Watchdog::new(
        settings,
        app.open_sources(app.access())?,
        &app.home,
        app.clock,
        repairer,
        &mut print,
    )?;
    if once {
        return Ok(if watchdog.once()? {
            Exit::Fine
        } else {
            Exit::CouldNotTell
        });
    }
    for signal in [SIGINT, SIGTERM] {
        // The first lets what has begun finish; a second does not.
        signal_hook::flag::register_conditional_default(signal, Arc::clone(&stop))?;
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    // A terminal that hangs up ends it; without one it may be under nohup.
    if std::io::IsTerminal::is_terminal(&std::io::stdout()) {
        signal_hook::flag::register(SIGHUP, Arc::clone(&stop))?;
    }
    watchdog.run(&stop)?;
    Ok(Exit::Fine)
}

/// So that `unstrand watch | head -1` ends.
fn stop_with_the_reader(stop: Arc<AtomicBool>) {
    std::thread::spawn(move || {
        let stdout = std::io::stdout();
        let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
        let gone = PollFlags::ERR | PollFlags::HUP;
        if poll(&mut watched, None).is_ok() && watched[0].revents().intersects(gone) {
            stop.store(true, Ordering::Relaxed);
        }
    });
}

fn line(event: &Event) -> String {
    format!(
        "{}  {:<9} {}",
        date_time(event.at),
        event.event.word(),
        event.message
    )
}

pub fn test_alert(app: &App, sinks: Sinks) -> Result<Exit> {
    let sinks = Sink::all(&sinks.over(app.config.watch.clone()))?;
    ensure!(
        !sinks.is_empty(),
        "there is nowhere to send it: pass --webhook URL or --exec COMMAND, or set one under [watch] in the config"
    );
    let who = crate::repair::operator(None).who;
    let event = Event::new(
        Kind::Test,
        app.clock.now(),
        &format!("A test alert from {who}."),
    );
    let mut exit = Exit::Fine;
    for sink in sinks {
        match sink.send(std::slice::from_ref(&event)) {
            Ok(()) => output::say(&format!("Sent to {}.", sink.name))?,
            Err(error) => {
                output::complain(format_args!("cannot alert {}: {error:#}", sink.name));
                exit = Exit::Found;
            }
        }
    }
    Ok(exit)
}
