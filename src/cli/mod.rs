//! The command line. Each subcommand is a file with its `Args` and its `run`.

mod ack;
mod args;
mod audit;
mod bundle;
mod config;
mod consent;
mod demo;
mod doctor;
mod engine;
mod help;
mod history;
mod hooks;
mod input;
mod journal;
mod list;
mod logging;
mod logs;
mod manual;
mod output;
mod overview;
mod remedy;
mod report;
mod screen;
mod select;
mod serve;
mod show;
mod show_deleted;
mod sources;
mod spawn;
mod targets;
mod thresholds;
mod trace;
mod wait;
mod watch;

use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::bundle::OpenedBundle;
use crate::model::plan::Action;
use crate::repair::{Refused, Repairer};
use crate::support::allocator;
use crate::support::clock::{Clock, date_time};
use crate::support::home::Home;
use args::{Cli, Command, Global};
use config::Config;

pub struct App {
    pub global: Global,
    pub home: Home,
    pub clock: Clock,
    pub config: Config,
    pub repairer: Repairer,
}

/// The exit status. A worse status compares as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Fine,
    /// Stranded runs were found, or a remedy was refused or not confirmed by its effect.
    Found,
    CouldNotTell,
}

impl Exit {
    pub fn fine_if(fine: bool) -> Self {
        if fine { Self::Fine } else { Self::Found }
    }

    /// Prints the error, and returns the exit status for it.
    pub fn after(error: &anyhow::Error) -> Self {
        output::complain(format_args!("{error:#}"));
        if error.is::<Refused>() {
            Self::Found
        } else {
            Self::CouldNotTell
        }
    }
}

fn ensure_works_on_a_bundle(global: &Global, command: Option<&Command>) -> Result<()> {
    ensure!(
        !global.names_a_source(),
        "--bundle is the only source, so it cannot go with --state-dir, --profile, --swarm-dir or --host"
    );
    let only_reads = matches!(
        command,
        None | Some(
            Command::List(_)
                | Command::Show(_)
                | Command::Logs(_)
                | Command::Trace(_)
                | Command::Audit(_)
                | Command::Journal(_)
                | Command::Watch(_)
        )
    );
    let why = "a bundle is read-only: it works with the monitor, list, show, audit, logs, trace, journal and watch";
    // For these, the status of a refusal would say that something was found.
    let is_check = matches!(
        command,
        Some(Command::Report(_) | Command::History(_) | Command::Doctor(_))
    );
    ensure!(!is_check, why);
    ensure!(only_reads, Refused(why.into()));
    Ok(())
}

pub fn main() -> ExitCode {
    let ran = engine::supervise().unwrap_or_else(|| run(Cli::from_env()));
    let exit = ran.unwrap_or_else(|error| Exit::after(&error));
    ExitCode::from(exit as u8)
}

fn run(
    Cli {
        mut global,
        command,
    }: Cli,
) -> Result<Exit> {
    let home = Home::from_env()?;
    logging::start(&home);
    let mut clock = global.at.map_or(Clock::System, Clock::Fixed);
    if let Some(path) = &global.bundle {
        ensure_works_on_a_bundle(&global, command.as_ref())?;
        let bundle = OpenedBundle::open(path)?;
        clock = Clock::Fixed(global.at.unwrap_or(bundle.at));
        global.read_only = true;
        global.opened_bundle = Some(bundle);
    }
    if let Some(at) = global.at {
        output::complain(format_args!(
            "warning: --at judges today's rows as of {}; it cannot show how they were then",
            date_time(at)
        ));
    }
    let config = Config::load(global.config.as_deref(), &home)?;
    // The watchdog makes automatic remedies, and those must never be untested edits.
    let is_watchdog = matches!(command, Some(Command::Watch(_)));
    global.allow_untested = (global.allow_untested || config.allow_untested) && !is_watchdog;
    let app = App {
        repairer: Repairer::new(&home, clock, global.read_only || config.read_only),
        global,
        home,
        clock,
        config,
    };
    if !app.repairer.is_read_only() {
        crate::repair::prune_old_backups(&app.home);
    }
    let Some(command) = command.or(serve::is_forced_command().then_some(Command::Serve)) else {
        return screen::run(&app);
    };
    if matches!(
        command,
        Command::Audit(_)
            | Command::Report(_)
            | Command::Show(_)
            | Command::Bundle(_)
            | Command::Trace(_)
    ) {
        allocator::reserve_for_command();
    }
    match command {
        Command::Demo(args) => demo::run(&app, args),
        Command::List(args) => list::run(&app, args),
        Command::Show(args) => show::run(&app, args),
        Command::Logs(args) => logs::run(&app, args),
        Command::Trace(args) => trace::run(&app, args),
        Command::Report(args) => report::run(&app, args),
        Command::Audit(args) => audit::run(&app, args),
        Command::Fix(args) => remedy::fix(&app, args),
        Command::Admit(args) => remedy::admit(&app, args),
        Command::Kill(args) => remedy::run_on_family(&app, Action::Kill, args),
        Command::Redeliver(args) => remedy::run(&app, Action::Redeliver, args),
        Command::Resume(args) => remedy::run(&app, Action::Resume, args),
        Command::Dismiss(args) => remedy::run(&app, Action::Dismiss, args),
        Command::Retry(args) => remedy::run_on_family(&app, Action::Retry, args),
        Command::Send(args) => remedy::send(&app, args),
        Command::Journal(args) => journal::journal(&app, args),
        Command::Undo(args) => journal::undo(&app, args),
        Command::Apply(args) => journal::apply(&app, args),
        Command::Doctor(args) => doctor::run(&app, args),
        Command::Hooks { command } => hooks::run(&app, command),
        Command::Bundle(args) => bundle::run(&app, args),
        Command::Watch(args) => watch::run(&app, args),
        Command::History(args) => history::run(&app, args),
        Command::Ack(args) => ack::run(&app, args, None),
        Command::Snooze(args) => ack::run(&app, args.common, Some(args.span)),
        Command::TestAlert(sinks) => watch::test_alert(&app, sinks),
        Command::Serve => serve::run(&app),
        Command::Spawn(args) => spawn::run(&app, args),
        Command::Wait(args) => wait::run(&app, args),
        Command::Mcp(args) => engine::mcp(&app, args),
        Command::Call(args) => engine::call(&app, args),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { out } => manual::man(out.as_deref()),
    }
}
