//! Adds our hooks to Claude Code's `settings.json`, and takes them out again.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use super::orders::HookFiles;
use crate::storage::stamp::FileStamp;
use crate::support::{files, shell};

/// A hook's command is ours if it holds these words.
const OUR_WORDS: &str = " hooks answer --state-dir ";
const TOOL_EVENTS: [&str; 3] = ["PreToolUse", "PostToolUse", "PostToolUseFailure"];
const TIMEOUT_SECONDS: u32 = 5;

type SettingsObject = Map<String, Value>;

/// The settings without our earlier hooks, and with the new ones, if any.
pub struct SettingsChange {
    pub path: PathBuf,
    /// Each entry is the name of an event, and what the event's list gains or loses.
    pub added: Vec<(String, Value)>,
    pub removed: Vec<(String, Value)>,
    before: SettingsObject,
    after: SettingsObject,
    folder: PathBuf,
    is_install: bool,
}

impl SettingsChange {
    /// `program` is the binary that the hooks start.
    pub fn install(hooks: &HookFiles, program: &Path) -> Result<Self> {
        Self::new(hooks, our_entries(hooks, program))
    }

    pub fn uninstall(hooks: &HookFiles) -> Result<Self> {
        Self::new(hooks, Vec::new())
    }

    fn new(hooks: &HookFiles, mut added: Vec<(String, Value)>) -> Result<Self> {
        // The settings can be a link into a repository of dotfiles, and the link must stay.
        let path = hooks.settings();
        let path = path.canonicalize().unwrap_or(path);
        let before = read(&path)?;
        let is_install = !added.is_empty();
        let mut after = before.clone();
        let mut removed = remove_ours(&mut after);
        if added.len() == removed.len() && added.iter().all(|entry| removed.contains(entry)) {
            (added, removed, after) = (Vec::new(), Vec::new(), before.clone());
        }
        for (event, entry) in &added {
            add(&mut after, event, entry).with_context(|| {
                format!("`hooks` in {} is not an object of lists", path.display())
            })?;
        }
        Ok(Self {
            path,
            added,
            removed,
            before,
            after,
            folder: hooks.folder.clone(),
            is_install,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.before == self.after
    }

    pub fn apply(&self) -> Result<()> {
        let path = &self.path;
        ensure!(
            read(path)? == self.before,
            "{} has changed meanwhile, so nothing was written",
            path.display()
        );
        if !self.is_empty() {
            let earlier = path.metadata();
            let text = serde_json::to_string_pretty(&self.after)? + "\n";
            files::write_private(path, text.as_bytes())?;
            if let Ok(earlier) = earlier {
                fs::set_permissions(path, earlier.permissions())?;
            }
        }
        if self.is_install {
            files::create_private_dir(&self.folder)?;
        } else if self.folder.exists() {
            fs::remove_dir_all(&self.folder)?;
        }
        Ok(())
    }
}

/// Each command reads its input and exits with 0, whatever has become of unstrand.
fn our_entries(hooks: &HookFiles, program: &Path) -> Vec<(String, Value)> {
    let quote = |path: &Path| shell::quote(&path.to_string_lossy());
    let answer = format!(
        "XDG_STATE_HOME={} {}{OUR_WORDS}{} 2>/dev/null || cat >/dev/null",
        quote(&hooks.state_home),
        quote(program),
        quote(&hooks.root)
    );
    let entry = |matcher: &str, command: &str| {
        let hook = json!({"type": "command", "command": command, "timeout": TIMEOUT_SECONDS});
        json!({"matcher": matcher, "hooks": [hook]})
    };
    let on_order = format!("[ -d {} ] && {answer}", quote(&hooks.orders()));
    let mut entries = vec![("SessionStart".into(), entry("resume", &answer))];
    entries.extend(TOOL_EVENTS.map(|event| (event.into(), entry("*", &on_order))));
    entries
}

fn read(path: &Path) -> Result<SettingsObject> {
    if files::is_absent(path) {
        return Ok(Map::new());
    }
    let text = files::read_text(path, files::MAX_SETTINGS_BYTES)?;
    if text.trim().is_empty() {
        return Ok(Map::new());
    }
    // The parser's own message could quote a value, which can be a key.
    serde_json::from_str(&text).map_err(|error| {
        let (path, line) = (path.display(), error.line());
        anyhow::anyhow!("{path} is not a JSON object (line {line}), so it is left as it is")
    })
}

fn add(settings: &mut SettingsObject, event: &str, entry: &Value) -> Option<()> {
    let events = settings.entry("hooks").or_insert(json!({}));
    let entries = events.as_object_mut()?.entry(event).or_insert(json!([]));
    entries.as_array_mut()?.push(entry.clone());
    Some(())
}

/// Returns what was removed. A list or an object that held only our hooks goes too.
fn remove_ours(settings: &mut SettingsObject) -> Vec<(String, Value)> {
    let mut removed = Vec::new();
    let Some(events) = settings.get_mut("hooks").and_then(Value::as_object_mut) else {
        return removed;
    };
    events.retain(|event, entries| {
        let Some(entries) = entries.as_array_mut().filter(|entries| !entries.is_empty()) else {
            return true;
        };
        entries.retain_mut(|entry| {
            let mut taken = entry.clone();
            let Some(hooks) = entry.get_mut("hooks").and_then(Value::as_array_mut) else {
                return true;
            };
            let ours = Vec::from_iter(hooks.extract_if(.., |hook| is_ours(hook)));
            if ours.is_empty() {
                return true;
            }
            taken["hooks"] = ours.into();
            removed.push((event.clone(), taken));
            !hooks.is_empty()
        });
        !entries.is_empty()
    });
    if events.is_empty() && !removed.is_empty() {
        settings.shift_remove("hooks");
    }
    removed
}

fn is_ours(hook: &Value) -> bool {
    let command = hook["command"].as_str();
    command.is_some_and(|command| command.contains(OUR_WORDS))
}

/// Whether Claude Code runs our hooks.
#[derive(Default)]
pub struct InstalledHooks {
    pub are_installed: bool,
    stamp: Option<FileStamp>,
}

impl InstalledHooks {
    /// The settings can hold keys, so they are read only after an install. Returns whether they changed.
    pub fn refresh(&mut self, hooks: &HookFiles) -> bool {
        let path = hooks.settings();
        let stamp = hooks
            .folder
            .exists()
            .then(|| FileStamp::of(&path))
            .flatten();
        if std::mem::replace(&mut self.stamp, stamp) == stamp {
            return false;
        }
        let mut settings = stamp.and_then(|_| read(&path).ok()).unwrap_or_default();
        let are_disabled = settings.get("disableAllHooks") == Some(&Value::Bool(true));
        self.are_installed = !are_disabled && !remove_ours(&mut settings).is_empty();
        true
    }
}
