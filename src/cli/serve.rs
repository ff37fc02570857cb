//! `serve`: the host's end of `--host`. It speaks on standard input and output, and opens no port.

use anyhow::Result;

use super::{App, Exit};
use crate::remote::{self, ServeSetup};
use crate::runtimes::{self, StoreSearch};

/// Whether the SSH client asked for `unstrand serve`, and sshd ran us as a forced command instead.
pub fn is_forced_command() -> bool {
    std::env::var("SSH_ORIGINAL_COMMAND").is_ok_and(|command| command.ends_with(" serve"))
}

pub fn run(app: &App) -> Result<Exit> {
    // A client names every runtime on this command line, and a forced command replaces that line.
    // The environment could not tell the two apart, because a client may send no command at all.
    let mut allowed_runtimes = app.global.runtime.clone();
    if allowed_runtimes.is_empty() {
        let shared = runtimes::names().filter(|name| !runtimes::is_personal(name));
        allowed_runtimes.extend(shared.map(String::from));
    }
    remote::serve(ServeSetup {
        read: app.read_settings(),
        home: app.home.clone(),
        clock: app.clock,
        access: app.access(),
        search: StoreSearch {
            runtimes: app.config.runtimes.clone(),
            ..app.store_search()
        },
        allowed_runtimes,
    })?;
    Ok(Exit::Fine)
}
