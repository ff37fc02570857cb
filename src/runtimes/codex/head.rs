//! What the first lines of a rollout say about its thread. None of it changes later.

use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::line::{LineKind, RolloutLine};
use super::{events, rollout};
use crate::model::Id;
use crate::storage::cache::Uncached;
use crate::storage::decode::field::Field;
use crate::support::clock::Millis;
use crate::support::text::{clip, release_numbers};

const LABEL_COLUMNS: usize = 60;
/// This release writes usage records, and 0.147 does not.
const RELEASE_WITH_USAGE: &str = "0.160.1";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ThreadHead {
    pub parent: Option<Id>,
    /// The thread's parent has spawned it, and so expects its result. Codex starts other threads by itself,
    /// such as reviews.
    pub is_spawned: bool,
    /// A top-level thread has the depth 0.
    pub depth: u64,
    /// A child's name in the second protocol, such as `/root/lead/tests`.
    pub path: Option<Box<str>>,
    /// A person started it, in a terminal, an editor or the desktop app.
    pub is_interactive: bool,
    /// `codex exec` started it. A person can still resume it in a terminal.
    pub is_from_exec: bool,
    pub created_at: Millis,
    pub release: Option<Box<str>>,
    /// That release may have written no usage records.
    pub may_lack_usage: bool,
    pub project: Option<Box<str>>,
    pub branch: Option<Box<str>>,
    /// A fork begins with a copy of its parent's history. Its own lines begin at this number.
    pub first_ordinal: u64,
    /// The start of its first prompt. A thread that has a path needs none.
    title: Option<Uncached<Box<str>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct SessionMeta<'a> {
    parent_thread_id: Field<'a>,
    agent_path: Field<'a>,
    originator: Field<'a>,
    cwd: Field<'a>,
    cli_version: Field<'a>,
    subagent_history_start_ordinal: Field<'a>,
    source: Value,
    git: Value,
}

impl ThreadHead {
    pub fn read(path: &Path) -> Result<Self> {
        let mut head = None;
        rollout::read_head(path, |_, line| {
            head = line.and_then(RolloutLine::read).ok().and_then(Self::of);
            ControlFlow::Break(())
        })?;
        head.context("its transcript does not begin as those of Codex do")
    }

    fn of(line: RolloutLine) -> Option<Self> {
        if line.kind != LineKind::SessionMeta {
            return None;
        }
        let meta: SessionMeta = line.record().ok()?.payload;
        let spawn = &meta.source["subagent"]["thread_spawn"];
        let parent = match meta.parent_thread_id.text() {
            Some(parent) => Some(Id::from(parent)),
            None => spawn["parent_thread_id"].as_str().map(Id::from),
        };
        let originator = meta.originator.text().unwrap_or_default();
        let is_own_client = originator.to_lowercase().starts_with("codex");
        let first_ordinal = meta.subagent_history_start_ordinal.count();
        let release = meta.cli_version.short_text();
        Some(Self {
            is_spawned: spawn.is_object(),
            depth: spawn["depth"].as_u64().unwrap_or(parent.is_some().into()),
            parent,
            path: meta.agent_path.short_text(),
            // Every client of a server has the source `vscode`, also one that is not for people.
            is_interactive: meta.source == "cli" || (meta.source == "vscode" && is_own_client),
            is_from_exec: meta.source == "exec",
            created_at: line.at()?,
            may_lack_usage: release.as_deref().is_some_and(|release| {
                release_numbers(release) < release_numbers(RELEASE_WITH_USAGE)
            }),
            release,
            project: meta.cwd.text().map(Into::into),
            branch: meta.git["branch"].as_str().map(Into::into),
            first_ordinal: first_ordinal.into(),
            title: None,
        })
    }

    /// Does nothing if the thread has a name. A new thread may have no prompt yet.
    pub fn find_title(&mut self, path: &Path) -> Result<()> {
        if self.path.is_none() && self.title.is_none() {
            let (position, task) = self.task(path)?.unwrap_or_default();
            self.title = title_of(&task).map(|title| Uncached::new(position, title));
        }
        Ok(())
    }

    /// The thread's path, or else the start of its first prompt.
    pub fn label(&self, path: &Path) -> Option<Box<str>> {
        self.path.clone().or_else(|| {
            let title = self.title.as_ref()?.get(|position| {
                let line = rollout::line_at(path, position)?;
                title_of(&events::prompt(&RolloutLine::read(&line).ok()?).ok()??)
            });
            title.cloned()
        })
    }

    /// The thread's own first prompt, and the position of its line.
    pub fn task(&self, path: &Path) -> Result<Option<(u64, String)>> {
        let mut task = None;
        rollout::read_head(path, |position, line| {
            let Ok(line) = line.and_then(RolloutLine::read) else {
                return ControlFlow::Continue(());
            };
            match line.kind {
                _ if line.is_inherited(self.first_ordinal) => {}
                LineKind::UserMessage | LineKind::AgentMessage => {
                    let prompt = events::prompt(&line).ok().flatten();
                    task = prompt.map(|prompt| (position, prompt));
                }
                LineKind::UsageRecord | LineKind::Call => return ControlFlow::Break(()),
                _ => {}
            }
            match task {
                Some(_) => ControlFlow::Break(()),
                None => ControlFlow::Continue(()),
            }
        })?;
        Ok(task)
    }
}

fn title_of(task: &str) -> Option<Box<str>> {
    let first_line = task.lines().map(str::trim).find(|line| !line.is_empty())?;
    Some(clip(first_line, LABEL_COLUMNS).into())
}
