//! Finds the files of each session, and keeps what was read from them.
//!
//! A session is `projects/PROJECT/ID.jsonl`. Its sub-agents, at any depth, are in
//! `projects/PROJECT/ID/subagents`, and those of a workflow are in `workflows/RUN` under that.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::file::TranscriptFile;
use super::head_and_tail::TranscriptState;
use crate::model::Id;
use crate::storage::decode::{field, json_objects};
use crate::storage::stamp::FileStamp;
use crate::support::clock::Millis;
use crate::support::files;
use crate::support::hash::hash;

/// A sub-agent that has been over for this long is checked only when its session's files change.
const SETTLED_AFTER: Duration = Duration::from_secs(60);
/// A session that enters a worktree can leave a file with only its title in that project.
const LARGEST_STUB_BYTES: u64 = 1024;
const MAX_META_BYTES: u64 = 1 << 20;

json_objects! {
    StoredMeta { description tool_use_id parent_agent_id is_fork finished name team_name }
}

#[derive(Default, Serialize, Deserialize)]
pub struct SessionFiles {
    /// A session that moves to another working directory has files in several projects.
    #[serde(skip)]
    pub projects: Vec<PathBuf>,
    pub transcript: Option<TranscriptFile>,
    pub agents: BTreeMap<Id, AgentFiles>,
    /// The journal of each run of a workflow.
    pub journals: BTreeMap<Box<str>, TranscriptFile>,
    /// Why one of its files or folders cannot be looked at.
    #[serde(skip)]
    pub error: Option<String>,
    /// The paths at which a new file would show, as they were before they were listed.
    #[serde(skip)]
    listed: Vec<(PathBuf, Option<FileStamp>)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct AgentFiles {
    pub transcript: Option<TranscriptFile>,
    pub meta: AgentMeta,
    /// The id of the workflow's run that started the agent.
    pub workflow: Option<Box<str>>,
    meta_stamp: Option<FileStamp>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct AgentMeta {
    pub written_at: Option<Millis>,
    pub description: Option<Box<str>>,
    /// The parent's call that started the agent.
    pub call_id: Option<Box<str>>,
    /// `None` if the session itself is the parent.
    pub lead: Option<Id>,
    /// The sub-agent's transcript begins with a copy of its parent's reply.
    pub is_fork: bool,
    /// Claude Code sets this for a failed agent and for a lead that only waits too.
    pub has_ended_turn: bool,
    pub teammate: Option<Box<str>>,
}

/// The project folders that hold files of each session. `warnings` gets those that cannot be read.
pub fn list_sessions(
    root: &Path,
    warnings: &mut Vec<String>,
) -> Result<BTreeMap<Id, Vec<PathBuf>>> {
    let folder = root.join("projects");
    let mut sessions = BTreeMap::<Id, Vec<PathBuf>>::new();
    // Claude Code makes the folder with its first prompt.
    if root.join("sessions").is_dir() && !folder.exists() {
        return Ok(sessions);
    }
    let listed =
        fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))?;
    for project in listed.flatten().map(|entry| entry.path()) {
        let names = Vec::from_iter(files::names_in(&project));
        if names.is_empty()
            && project.is_dir()
            && let Err(error) = fs::read_dir(&project)
        {
            warnings.push(format!(
                "the sessions in {} cannot be read: {error}",
                project.display()
            ));
        }
        for name in names {
            let id = name.strip_suffix(".jsonl").unwrap_or(&name);
            // An id becomes an argument of `claude`, so it must not look like an option.
            if id.contains('.') || id.starts_with('-') || id == "memory" {
                continue;
            }
            let projects = sessions.entry(id.into()).or_default();
            if !projects.contains(&project) {
                projects.push(project.clone());
            }
        }
    }
    Ok(sessions)
}

/// The folder of the sessions that start in this working directory, unless its name is very long.
pub fn project_folder(root: &Path, working_directory: &str) -> PathBuf {
    let name = working_directory.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    root.join("projects").join(name)
}

impl SessionFiles {
    /// A cheap check for a session that has a process.
    pub fn may_have_changed(&self) -> bool {
        let is_settled = |file: &&TranscriptFile| {
            file.tail.turn != TranscriptState::Working
                && file
                    .stamp()
                    .is_some_and(|stamp| stamp.age() > SETTLED_AFTER)
        };
        let mut open = self
            .agents
            .values()
            .filter_map(|agent| agent.transcript.as_ref())
            .filter(|file| !is_settled(file))
            .chain(self.journals.values());
        self.listed.is_empty()
            || self.listed.iter().any(|(path, stamp)| {
                FileStamp::of(path) != *stamp || stamp.is_some_and(|stamp| stamp.is_recent())
            })
            || open.any(TranscriptFile::has_changed)
    }

    /// A hash of what ties the session to others.
    pub fn links(&self) -> u64 {
        hash(
            self.transcript
                .as_ref()
                .map(|TranscriptFile { head, tail, .. }| {
                    let origin = (head.at, head.follows_clear, head.is_branch);
                    (origin, &head.setting.teammate, &tail.continued_in)
                }),
        )
    }

    /// The folders in which a change of the session would show.
    pub fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let listed = self.listed.iter().map(|(path, _)| path.clone());
        let folders = listed.filter(|path| path.extension().is_none());
        folders.chain(self.projects.iter().cloned())
    }

    /// Lists the session's files, and reads what is new in them. Returns whether there was anything.
    pub fn refresh(&mut self, id: &str) -> bool {
        self.listed.clear();
        let earlier_error = self.error.take();
        let mut transcripts = Vec::new();
        for project in self.projects.clone() {
            let path = project.join(format!("{id}.jsonl"));
            let rank = self.note(&path).map(|stamp| {
                // An old copy can have a newer file time.
                let last_line_at = (self.projects.len() > 1).then(|| last_line_at(&path));
                (
                    stamp.bytes > LARGEST_STUB_BYTES,
                    last_line_at,
                    stamp.written_at(),
                )
            });
            transcripts.push((rank, path, project));
        }
        // If a project was copied, the sub-agents beside the newest transcript come first, and count.
        transcripts.sort_by(|one, other| other.cmp(one));
        let mut agent_folders = Vec::new();
        for (_, _, project) in &transcripts {
            let agents = project.join(id).join("subagents");
            if self.note(&agents).is_none() {
                continue;
            }
            let workflows = agents.join("workflows");
            agent_folders.push((agents, None));
            if self.note(&workflows).is_some() {
                for run in self.names_in(&workflows) {
                    self.note(&workflows.join(&run));
                    agent_folders.push((workflows.join(&run), Some(run.into())));
                }
            }
        }
        let newest = transcripts
            .into_iter()
            .find_map(|(rank, path, _)| rank.and(Some(path)));
        refresh_file(&mut self.transcript, newest)
            | self.refresh_agents(&agent_folders)
            | self.refresh_journals(&agent_folders)
            | (self.error != earlier_error)
    }

    fn note(&mut self, path: &Path) -> Option<FileStamp> {
        let file = self.keep_error(path, fs::metadata(path));
        let stamp = file.as_ref().map(FileStamp::from);
        self.listed.push((path.into(), stamp));
        stamp
    }

    fn names_in(&mut self, folder: &Path) -> impl Iterator<Item = String> + use<> {
        let listing = self.keep_error(folder, fs::read_dir(folder));
        let entries = listing.into_iter().flatten();
        entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok())
    }

    /// What cannot be read must not pass for absent.
    fn keep_error<T>(&mut self, path: &Path, read: io::Result<T>) -> Option<T> {
        if let Err(error) = &read
            && !files::says_absent(error)
        {
            self.error = Some(format!("cannot read {}: {error}", path.display()));
        }
        read.ok()
    }

    fn refresh_agents(&mut self, folders: &[(PathBuf, Option<Box<str>>)]) -> bool {
        let mut earlier = std::mem::take(&mut self.agents);
        let mut has_changed = false;
        for (folder, workflow) in folders {
            for name in self.names_in(folder) {
                let Some(id) = agent_id(&name).filter(|id| !self.agents.contains_key(*id)) else {
                    continue;
                };
                let mut agent = earlier.remove(id).unwrap_or_default();
                agent.workflow.clone_from(workflow);
                has_changed |= agent.refresh(folder, id);
                self.agents.insert(id.into(), agent);
            }
        }
        has_changed || !earlier.is_empty()
    }

    fn refresh_journals(&mut self, folders: &[(PathBuf, Option<Box<str>>)]) -> bool {
        let mut earlier = std::mem::take(&mut self.journals);
        let mut has_changed = false;
        for (folder, workflow) in folders {
            if let Some(run) = workflow
                && !self.journals.contains_key(run)
            {
                let mut journal = earlier.remove(run);
                has_changed |= refresh_file(&mut journal, Some(folder.join("journal.jsonl")));
                self.journals
                    .extend(journal.map(|journal| (run.clone(), journal)));
            }
        }
        has_changed
    }
}

fn last_line_at(transcript: &Path) -> Option<Millis> {
    let mut file = TranscriptFile::new(transcript.into());
    file.refresh();
    file.tail.last_at
}

fn agent_id(file_name: &str) -> Option<&str> {
    let name = file_name.strip_prefix("agent-")?;
    name.strip_suffix(".jsonl")
        .or_else(|| name.strip_suffix(".meta.json"))
}

fn refresh_file(known: &mut Option<TranscriptFile>, path: Option<PathBuf>) -> bool {
    let is_replaced = known
        .take_if(|file| Some(file.path.as_os_str()) != path.as_ref().map(OsStr::new))
        .is_some();
    let Some(path) = path else {
        return is_replaced;
    };
    let file = known.get_or_insert_with(|| TranscriptFile::new(path));
    let has_changed = file.refresh();
    known.take_if(|file| file.stamp().is_none());
    has_changed || is_replaced
}

impl AgentFiles {
    fn refresh(&mut self, folder: &Path, id: &str) -> bool {
        let meta_path = folder.join(format!("agent-{id}.meta.json"));
        let stamp = FileStamp::of(&meta_path);
        let has_new_meta = self.meta_stamp != stamp;
        if has_new_meta {
            let meta = read_meta(&meta_path);
            // A file that is being rewritten cannot be parsed, and the earlier values still hold.
            if meta.is_some() || !stamp.is_some_and(|stamp| stamp.is_recent()) {
                (self.meta, self.meta_stamp) = (meta.unwrap_or_default(), stamp);
            }
        }
        let transcript = folder.join(format!("agent-{id}.jsonl"));
        refresh_file(&mut self.transcript, Some(transcript)) || has_new_meta
    }
}

fn read_meta(path: &Path) -> Option<AgentMeta> {
    let text = files::read_text(path, MAX_META_BYTES).ok()?;
    let meta: StoredMeta = field::object(&text).ok()?;
    Some(AgentMeta {
        written_at: files::modified_at(path),
        description: meta.description.short_text(),
        call_id: meta.tool_use_id.short_text(),
        lead: meta.parent_agent_id.short_text().map(Into::into),
        is_fork: meta.is_fork.flag() == Some(true),
        has_ended_turn: meta.finished.flag() == Some(true),
        teammate: meta.name.short_text().filter(|_| meta.team_name.is_set()),
    })
}
