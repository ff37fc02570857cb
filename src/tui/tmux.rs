//! Shows the tmux pane in which a session runs.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::support::platform::inspect;

/// No chain of parents is longer than this, unless ids were reused while it was read.
const MAX_ANCESTORS: usize = 64;

/// Selects the pane whose program is this process, or started it.
pub fn show_pane_of(pid: u32) -> Result<()> {
    let panes = tmux(&["list-panes", "-a", "-F", "#{pane_pid} #{pane_id}"])?;
    let pane = std::iter::successors(Some(pid), |&pid| inspect::parent(pid))
        .take(MAX_ANCESTORS)
        .find_map(|pid| {
            let start = format!("{pid} ");
            panes.lines().find_map(|line| line.strip_prefix(&start))
        })
        .context("This session does not run in a pane of this tmux server")?;
    tmux(&["select-window", "-t", pane, ";", "select-pane", "-t", pane])?;
    // Outside tmux there is no client of our own to switch.
    if std::env::var_os("TMUX").is_some() {
        tmux(&["switch-client", "-t", pane])?;
    }
    Ok(())
}

fn tmux(arguments: &[&str]) -> Result<String> {
    let output = Command::new("tmux")
        .args(arguments)
        .output()
        .context("Cannot run tmux")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "tmux: {}", complaint.trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
