//! The grammar of the command line, and the completions and man pages that are made from it.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::builder::PossibleValuesParser;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use super::{audit, engine, journal, list, remedy, show};
use crate::runtimes;
use crate::support::clock::{self, Millis};
use crate::support::home;

const AFTER_HELP: &str = "\
With no command, it opens the monitor, or prints the list where there is no terminal.
RUN is a run's stable id, any run id it has had, a unique prefix of one, or a unique label.

Exit status: 0 fine; 1 stranded runs were found, or a remedy was refused or not confirmed by its effect; 2 could not tell.";

/// Shows what AI agents and their sub-agents do and cost, finds the stranded ones, and frees them
#[derive(Parser)]
#[command(name = "unstrand", version, after_help = AFTER_HELP, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The directory of any runtime's store; repeatable [default: found as each runtime finds it]
    #[arg(long, global = true, value_name = "DIR")]
    pub state_dir: Vec<PathBuf>,
    /// Look only for this runtime's stores; repeatable [default: all]
    #[arg(long, global = true, value_name = "NAME", value_parser = PossibleValuesParser::new(runtimes::names()))]
    pub runtime: Vec<String>,
    /// The state directory of an OpenClaw profile
    #[arg(long, global = true, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub profile: Option<String>,
    /// The embedded engine's directory
    #[arg(long, global = true, value_name = "DIR")]
    pub swarm_dir: Option<PathBuf>,
    /// For spawn, wait, mcp, call and --group, the outside parent that owns the runs [default: the working directory]
    #[arg(long, global = true, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub session: Option<String>,
    /// Reach the sources on this host over SSH, or one of them with HOST:/DIR or HOST:~/DIR; repeatable
    #[arg(long, global = true, value_name = "HOST", value_parser = NonEmptyStringValueParser::new())]
    pub host: Vec<String>,
    /// Look at this bundle instead of any store, read-only and as of its own time
    #[arg(long, global = true, value_name = "FILE", value_parser = home::path_parser())]
    pub bundle: Option<PathBuf>,
    /// What was read from `bundle`.
    #[arg(skip)]
    pub opened_bundle: Option<crate::bundle::OpenedBundle>,
    /// Refuse every remedy
    #[arg(long, global = true)]
    pub read_only: bool,
    /// Allow edits on an OpenClaw release that no real gateway has confirmed; `watch` ignores this
    #[arg(long, global = true)]
    pub allow_untested: bool,
    /// Record nothing in the history
    #[arg(long, global = true)]
    pub no_history: bool,
    /// Judge the current data as if it were this time: 1h (ago), '2026-12-25 14:02:11', RFC 3339 or Unix milliseconds
    #[arg(long, global = true, value_name = "TIME", value_parser = clock::parse_instant)]
    pub at: Option<Millis>,
    /// The config file [default: $UNSTRAND_CONFIG, or $XDG_CONFIG_HOME/unstrand/config.toml]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub screen: crate::tui::ScreenSettings,
}

impl Global {
    pub fn names_a_directory(&self) -> bool {
        !self.state_dir.is_empty() || self.profile.is_some() || self.swarm_dir.is_some()
    }

    /// Naming any source turns off the search for the usual ones.
    pub fn names_a_source(&self) -> bool {
        self.names_a_directory() || !self.host.is_empty()
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Open the monitor on a throw-away swarm with stranded runs to free
    Demo(super::demo::DemoArgs),
    /// List the runs, with what each is doing and whether its parent has the result
    List(list::ListArgs),
    /// Show one run in full
    Show(show::ShowArgs),
    /// Print the calls of a run, of a group or of all runs, one on each line
    Logs(super::logs::LogsArgs),
    /// Show where the time of a run, and of all under it, went
    Trace(super::trace::TraceArgs),
    /// Say what happened in a period, and what it cost
    Report(super::report::ReportArgs),
    /// List what is stranded or suspect, why, and the command that clears it
    Audit(audit::AuditArgs),
    /// Apply the remedy that each finding recommends
    Fix(remedy::RemedyArgs),
    /// Force-admit: record a run's answer, so that its parent stops waiting
    Admit(remedy::AdmitArgs),
    /// End runs and everything under them
    Kill(remedy::FamilyRemedyArgs),
    /// Get a finished child's result to its parent
    Redeliver(remedy::RemedyArgs),
    /// Wake a yielded run with its children's results, or nudge a run's parent
    Resume(remedy::RemedyArgs),
    /// Close a dead run, or cancel a pending wake
    Dismiss(remedy::RemedyArgs),
    /// Run failed children again, so that their parents get new results
    Retry(remedy::FamilyRemedyArgs),
    /// Give a message to a running child, which goes on with its task
    Send(remedy::SendArgs),
    /// Say who did what, when, why, and what was seen
    Journal(journal::JournalArgs),
    /// Take back an edit, or withdraw a staged one
    Undo(journal::UndoArgs),
    /// Make the staged edits, while the gateway is down
    Apply(journal::ApplyArgs),
    /// Check the set-up, and say which known defects this OpenClaw has
    Doctor(super::doctor::DoctorArgs),
    /// Install or remove the optional hooks for Claude Code
    Hooks {
        #[command(subcommand)]
        command: super::hooks::HooksCommand,
    },
    /// Write runs and their relatives to a file for a bug report, with private text replaced
    Bundle(super::bundle::BundleArgs),
    /// Run the watchdog: print each change, and alert once for each incident
    Watch(super::watch::WatchArgs),
    /// List past incidents, how each was resolved, and when nobody watched
    History(super::history::HistoryArgs),
    /// Acknowledge findings, so that they raise no more alerts
    #[command(alias = "acknowledge")]
    Ack(super::ack::AckArgs),
    /// Quiet findings for a while, and be reminded if they are still open
    Snooze(super::ack::SnoozeArgs),
    /// Send a test alert to the watchdog's webhooks and command
    TestAlert(super::watch::SinkArgs),
    /// Serve the stores on standard input and output; --host runs this over SSH
    Serve,
    /// Start one run on the built-in engine for each task, and print their ids
    Spawn(super::spawn::SpawnArgs),
    /// Wait until runs of the built-in engine have finished, and print their results
    Wait(super::wait::WaitArgs),
    /// Serve the engine's tools over MCP stdio, to run swarms of sub-agents
    Mcp(engine::McpArgs),
    /// Call one of the engine's tools, and print its reply as JSON
    Call(engine::CallArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man {
        /// Write a page for each command into this directory instead
        #[arg(long, value_name = "DIR", value_parser = home::path_parser())]
        out: Option<PathBuf>,
    },
}

impl Cli {
    /// Exits with status 2 on a usage error.
    pub fn from_env() -> Self {
        let found = super::help::with_groups(Self::command()).get_matches();
        let mut cli = Self::from_arg_matches(&found).unwrap_or_else(|error| error.exit());
        // If a flag is given both before and after the subcommand, clap keeps only the second.
        let leading =
            Global::augment_args(clap::Command::new("unstrand").allow_external_subcommands(true));
        if let Ok(leading) = leading
            .try_get_matches()
            .and_then(|found| Global::from_arg_matches(&found))
        {
            prepend(&mut cli.global.state_dir, leading.state_dir);
            prepend(&mut cli.global.runtime, leading.runtime);
            prepend(&mut cli.global.host, leading.host);
        }
        // clap would refuse a variable that is set but empty.
        let config = cli.global.config.take();
        cli.global.config =
            config.or_else(|| home::path_variable(runtimes::engine::CONFIG_VARIABLE));
        cli
    }
}

fn prepend<T: PartialEq>(values: &mut Vec<T>, leading: Vec<T>) {
    values.retain(|value| !leading.contains(value));
    values.splice(0..0, leading);
}
