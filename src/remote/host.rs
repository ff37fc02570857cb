//! A host as the operator names it, and the `ssh` command that reaches it.

use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use anyhow::{Error, Result, anyhow, ensure};
use serde::Deserialize;

use super::protocol::{Hello, StoreName};
use crate::runtimes;
use crate::source::Address;
use crate::support::clock::{SECOND, Span};
use crate::support::{shell, text};

const DENIED: &str = "Permission denied";
const TOO_MANY_KEYS: &str = "Too many authentication failures";

/// The host refused our key, or we refused the host's. Another attempt would end the same way.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LoginRefused(String);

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
    /// How long the host may be silent before it counts as unreachable.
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

    /// The stores to ask for. With no directory, that is every store that the host finds.
    pub(super) fn store_names(&self) -> Vec<StoreName> {
        let mut names = Vec::new();
        for (dirs, is_swarm_dir) in [(&self.state_dirs, false), (&self.swarm_dirs, true)] {
            names.extend(dirs.iter().map(|dir| StoreName {
                is_swarm_dir,
                dir: dir.components().collect(),
            }));
        }
        if names.is_empty() {
            names.push(StoreName::default());
        }
        names
    }

    pub fn addresses(&self) -> Vec<Address> {
        let names = self.store_names();
        names
            .iter()
            .map(|name| name.address_on(&self.name))
            .collect()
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
        // The host serves people's own sessions only if its command line names their runtime.
        let flags: String = runtimes::names()
            .map(|name| format!(" --runtime {name}"))
            .collect();
        ssh.arg(format!("{}{flags} serve", self.binary.command_line()));
        // A jump host's ssh does not get `BatchMode`, and could open a password window.
        ssh.env("SSH_ASKPASS_REQUIRE", "never");
        ssh
    }

    /// Why `ssh` ended before the host's `unstrand` spoke, and what to do. `error_lines` ends its stderr.
    pub(super) fn explain(&self, status: Option<ExitStatus>, error_lines: &[String]) -> Error {
        let name = shell::quote(&self.name);
        let binary = self.binary.command_line();
        let ours = Hello::ours();
        let last = text::clip(error_lines.last().map_or("no message", String::as_str), 200);
        let find_line = |words| error_lines.iter().rfind(|line| line.contains(words));
        match status.and_then(|status| status.code()) {
            Some(126 | 127) => anyhow!(
                "cannot run `{binary}` on {name}: install {ours} there, on the PATH of a non-interactive shell, \
                 or give its path as `binary` under [[hosts]] in the config ({last})"
            ),
            // Another release does not know the flag, or one of the runtimes that it names.
            Some(2) if find_line("'--runtime").is_some() => anyhow!(
                "{name} runs another release, and this machine runs {ours}: install the same release on both"
            ),
            Some(255) if find_line("Host key verification failed").is_some() => {
                anyhow!(LoginRefused(format!(
                    "ssh cannot verify the host key of {name} or of a jump host: run `ssh {name}` once and check it"
                )))
            }
            Some(255) => match find_line(DENIED).or_else(|| find_line(TOO_MANY_KEYS)) {
                // After a jump host refuses, ssh adds lines that say less.
                Some(denied) => anyhow!(LoginRefused(format!(
                    "{} `ssh {name}` must work without a prompt: load a key with ssh-add",
                    text::clip(denied, 200)
                ))),
                None => anyhow!("unreachable: {last}"),
            },
            None => anyhow!("unreachable: {last}"),
            Some(code) => anyhow!(
                "`{binary} serve` on {name} ended with status {code} without answering ({last}): \
                 install {ours} there, and check that a forced command for this key runs it"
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
        let line = command.get_args().last().unwrap().to_str().unwrap();
        assert!(line.starts_with("docker exec -i 'my gateway' unstrand --runtime "));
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
        assert_eq!(Host::named("gw", &configured).store_names().len(), 2);
        let host = Host::named("gw:/srv/a:b $(x)/", &configured);
        assert_eq!(
            host.store_names()[0].address_on("gw").to_string(),
            "gw:/srv/a:b $(x)"
        );
        let command = host.command();
        let line = command.get_args().last().unwrap().to_str().unwrap();
        assert!(line.starts_with("~/'my bin/unstrand' --runtime ") && !line.contains("srv"));
    }
}
