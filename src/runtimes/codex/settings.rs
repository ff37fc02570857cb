//! Reads the settings of a session's last turn, so that a remedy's turn can keep them.

use std::ops::ControlFlow;

use anyhow::{Context, Result};

use super::facts::TurnSettings;
use super::line::{LineKind, RolloutLine};
use super::rollout;
use super::thread::{MISSING, ThreadPaths};

/// The start of the last turn is looked for in about this many of the last lines, and then in all.
const TAIL_LINES: usize = 256;

pub fn read(paths: &ThreadPaths) -> Result<TurnSettings> {
    let file = rollout::open(&paths.current)?.context(MISSING)?;
    let mut last_turn = None;
    for start in [file.tail_start(TAIL_LINES)?, 0] {
        file.visit_from(start, &mut |_, line| {
            last_turn = line
                .ok()
                .and_then(|line| settings_in(line, LineKind::TurnContext))
                .or(last_turn.take());
            ControlFlow::Continue(())
        })?;
        if last_turn.is_some() || start == 0 {
            break;
        }
    }
    let mut settings = last_turn.unwrap_or_default();
    // A session never changes its provider, so only its first line names that.
    rollout::read_head(paths.first(), |_, line| {
        let head = line
            .ok()
            .and_then(|line| settings_in(line, LineKind::SessionMeta));
        settings.model_provider = head.and_then(|head| head.model_provider);
        ControlFlow::Break(())
    })?;
    Ok(settings)
}

fn settings_in(line: &[u8], kind: LineKind) -> Option<TurnSettings> {
    let line = RolloutLine::read(line)
        .ok()
        .filter(|line| line.kind == kind)?;
    Some(line.record().ok()?.payload)
}
