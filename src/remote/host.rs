//! A host as the operator names it, and the `ssh` command that reaches it.

use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::source::{Address, Kind};
use crate::support::clock::{SECOND, Span};
use crate::support::{shell, text};

const DENIED: &str = "Permission denied";

/// One `[[hosts]]` table.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Host {
    /// Whatever `ssh` takes as a destination.
    #[serde(alias = "host")]
    pub name: String,
    pub state_dirs: Vec<PathBuf>,
    pub swarm_dirs: Vec<PathBuf>,
    pub binary: HostBinary,
    /// How long it may be silent before it counts as unreachable.
    pub timeout: Span,
}

/// How to run `unstrand` on a host.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "a path, or a list of the words of a command")]
pub enum HostBinary {
    Path(String),
    /// For example `["docker", "exec", "-i", "NAME", "unstrand"]`.
    Words(Vec<String>),
}

impl HostBinary {
    fn words(&self) -> &[String] {
        match self {
            Self::Path(path) => std::slice::from_ref(path),
            Self::Words(words) => words,
        }
    }

    /// For the host's shell, which may expand a leading `~/` and nothing else.
    fn command_line(&self) -> String {
        let quote = |word: &String| match word.strip_prefix("~/") {
            Some(rest) => format!("~/{}", shell::quote(rest)),
            None => shell::quote(word),
        };
        Vec::from_iter(self.words().iter().map(quote)).join(" ")
    }
}

impl Default for Host {
    fn default() -> Self {
        Self {
            name: String::new(),
            state_dirs: Vec::new(),
            swarm_dirs: Vec::new(),
            binary: HostBinary::Path("unstrand".into()),
            timeout: Span(10 * SECOND),
        }
    }
}

impl Host {
    /// Reads `HOST`, or `HOST:DIR` as sources are displayed, on top of the host's configuration.
    pub fn named(given: &str, configured: &[Self]) -> Self {
        let colon = given.match_indices(':').map(|(at, _)| at).find(|at| {
            let rest = &given[at + 1..];
            rest.starts_with(['/', '~']) && !rest.starts_with("//")
        });
        let name = colon.map_or(given, |at| &given[..at]);
        let known = configured.iter().find(|host| host.name == name);
        let host = Self {
            name: name.into(),
            ..known.cloned().unwrap_or_default()
        };
        match colon {
            Some(at) => host.with_dirs(vec![given[at + 1..].into()], Vec::new()),
            None => host,
        }
    }

    pub fn with_dirs(self, state_dirs: Vec<PathBuf>, swarm_dirs: Vec<PathBuf>) -> Self {
        Self {
            state_dirs,
            swarm_dirs,
            ..self
        }
    }

    /// The addresses of its stores, or of its default store if no directory is named.
    pub fn addresses(&self) -> Vec<Address> {
        let address = |kind, dir: &PathBuf| Address {
            kind,
            dir: dir.components().collect(),
            host: Some(self.name.clone()),
        };
        if self.state_dirs.is_empty() && self.swarm_dirs.is_empty() {
            return vec![address(Kind::OpenClaw, &PathBuf::new())];
        }
        let stores = self
            .state_dirs
            .iter()
            .map(|dir| address(Kind::OpenClaw, dir));
        let swarms = self.swarm_dirs.iter().map(|dir| address(Kind::Engine, dir));
        stores.chain(swarms).collect()
    }

    pub fn check(&self) -> Result<()> {
        ensure!(
            !self.name.is_empty(),
            "a host has no name: give one to --host, or as `name` under [[hosts]]"
        );
        // ssh may paste the name into a ProxyCommand, which a shell then reads.
        let is_plain = |c: char| c.is_alphanumeric() || "._-@:/[]%+=".contains(c);
        let looks_like_an_option = self.name.starts_with('-') || self.name.contains("@-");
        ensure!(
            !looks_like_an_option && self.name.chars().all(is_plain),
            "{:?} is not a host name: give HOST, USER@HOST or an alias, and put options in ssh's config",
            self.name
        );
        let program = self.binary.words().first();
        ensure!(
            program.is_some_and(|program| !program.is_empty()),
            "the binary of host {} is empty",
            self.name
        );
        ensure!(
            self.timeout >= Span(3 * SECOND),
            "the timeout of host {} must be at least 3s",
            self.name
        );
        Ok(())
    }

    pub(super) fn command(&self) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.arg("-T");
        for option in [
            // The monitor uses the terminal, and nobody can answer a prompt during a reconnection.
            "BatchMode=yes",
            "ClearAllForwardings=yes",
            "ForwardAgent=no",
            "ForwardX11=no",
            "RemoteCommand=none",
            "Compression=yes",
            // We may kill this ssh at any time, so no other session may depend on it.
            "ControlMaster=no",
            // These end an ssh that is still stuck when we exit.
            "ServerAliveInterval=15",
            &format!("ConnectTimeout={}", self.timeout.duration().as_secs() + 5),
        ] {
            ssh.args(["-o", option]);
        }
        ssh.args(["--", &self.name]);
        ssh.arg(format!("{} serve", self.binary.command_line()));
        // A jump host's ssh does not get `BatchMode`, and could open a password window.
        ssh.env("SSH_ASKPASS_REQUIRE", "never");
        ssh
    }

    /// Why `ssh` ended before the host's `unstrand` spoke, and what to do. `error_lines` ends its stderr.
    pub(super) fn explain(&self, status: Option<ExitStatus>, error_lines: &[String]) -> String {
        let name = shell::quote(&self.name);
        let binary = self.binary.command_line();
        let version = env!("CARGO_PKG_VERSION");
        let last = text::clip(error_lines.last().map_or("no message", String::as_str), 200);
        let find_line = |words| error_lines.iter().rfind(|line| line.contains(words));
        match status.and_then(|status| status.code()) {
            Some(126 | 127) => format!(
                "cannot run `{binary}` on {name}: install unstrand {version} there, on the PATH of a non-interactive shell, \
                 or give its path as `binary` under [[hosts]] in the config ({last})"
            ),
            Some(255) if find_line("Host key verification failed").is_some() => {
                format!(
                    "ssh cannot verify the host key of {name} or of a jump host: run `ssh {name}` once and check it"
                )
            }
            Some(255) if find_line(DENIED).is_some() => {
                // After a jump host refuses, ssh adds lines that say less.
                let denied = find_line(DENIED).map_or(last, |line| text::clip(line, 200));
                format!("{denied} `ssh {name}` must work without a prompt: load a key with ssh-add")
            }
            Some(255) | None => format!("unreachable: {last}"),
            Some(code) => format!(
                "`{binary} serve` on {name} ended with status {code} without answering ({last}): \
                 install unstrand {version} there, and check that a forced command for this key runs it"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_could_be_an_option_or_shell_is_refused() {
        for bad in ["", "-oPort=1", "me@-v", "a b", "a;b", "$(id)", "a\nb"] {
            assert!(Host::named(bad, &[]).check().is_err(), "{bad:?}");
        }
        for good in [
            "gw-1",
            "ops@gw.example",
            "ssh://ops@gw:2222",
            "fe80::1%eth0",
        ] {
            let host = Host::named(good, &[]);
            assert_eq!((host.check().is_ok(), host.name.as_str()), (true, good));
        }
    }

    #[test]
    fn the_binary_may_be_a_command_whose_words_are_quoted_one_by_one() {
        let read = |binary| toml::from_str::<Host>(&format!("name = 'gw'\nbinary = {binary}"));
        let host = read("['docker', 'exec', '-i', 'my gateway', 'unstrand']").unwrap();
        let command = host.command();
        assert_eq!(
            command.get_args().last().unwrap(),
            "docker exec -i 'my gateway' unstrand serve"
        );
        assert!(read("[]").unwrap().check().is_err());
        assert!(
            read("7")
                .unwrap_err()
                .message()
                .contains("a path, or a list")
        );
    }

    #[test]
    fn a_directory_follows_a_colon_and_the_configuration_still_applies() {
        let configured = Host {
            name: "gw".into(),
            binary: HostBinary::Path("~/my bin/unstrand".into()),
            state_dirs: vec!["/one".into(), "/two".into()],
            ..Host::default()
        };
        let configured = [configured];
        assert_eq!(Host::named("gw", &configured).addresses().len(), 2);
        let host = Host::named("gw:/srv/a:b $(x)/", &configured);
        assert_eq!(host.addresses()[0].to_string(), "gw:/srv/a:b $(x)");
        let command = host.command();
        let arguments: Vec<_> = command.get_args().collect();
        assert!(arguments.ends_with(&["--", "gw", "~/'my bin/unstrand' serve"].map(AsRef::as_ref)));
    }
}
