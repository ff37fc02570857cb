//! Joins a home's files: which sessions continue others, and which files belong to each sub-agent.

use std::collections::BTreeMap;
use std::path::Path;

use foldhash::HashMap;

use super::file::TranscriptFile;
use super::folders::{AgentMeta, SessionFiles};
use super::registry::{self, Registry, SessionProcess};
use super::typed::TypedCommands;
use crate::model::Id;
use crate::support::clock::{Millis, SECOND};

/// A session takes the place of another within this time, as after `/clear`.
const SWITCH_SLACK: Millis = 2 * SECOND;

/// All that was read from a home.
#[derive(Default)]
pub struct HomeFiles {
    /// Says which folders cannot be read.
    pub warnings: Vec<String>,
    pub sessions: BTreeMap<Id, SessionFiles>,
    pub registry: Registry,
    pub typed: TypedCommands,
}

/// A sub-agent, with everything that has a bearing on it.
pub struct SubAgent<'a> {
    pub id: Id,
    pub meta: &'a AgentMeta,
    /// The sub-agent's transcripts, with the one that it last wrote to at the end. It has one in each session that it has run in.
    pub parts: Vec<&'a TranscriptFile>,
    /// The sub-agent's transcripts in the branches that a person has come back from, each with that branch.
    pub left_branches: Vec<(&'a Id, &'a TranscriptFile)>,
    /// The session that started it, and those that took that session's place. It is never empty.
    pub sessions: Vec<&'a Id>,
    /// By this time, the last of those sessions had taken the place of an earlier one.
    pub handed_over_by: Option<Millis>,
    /// The id of its workflow's run, and that run's journal.
    pub workflow: Option<(&'a str, Option<&'a TranscriptFile>)>,
    /// The name by which its team knows it.
    pub teammate: Option<&'a str>,
    /// A teammate in a pane of its own is a session too.
    pub own_session: Option<&'a Id>,
}

static NO_META: AgentMeta = AgentMeta {
    written_at: None,
    description: None,
    call_id: None,
    lead: None,
    is_fork: false,
    has_ended_turn: false,
    teammate: None,
};

impl SubAgent<'_> {
    pub fn created_at(&self) -> Millis {
        let first = self.first_part().and_then(|file| file.head.at);
        first.or(self.meta.written_at).unwrap_or(0)
    }

    /// The transcript that has its task.
    pub fn first_part(&self) -> Option<&TranscriptFile> {
        self.parts
            .iter()
            .copied()
            .min_by_key(|file| file.head.at.unwrap_or(Millis::MAX))
    }

    /// The sub-agent's newest transcript that holds a message.
    pub fn last_part(&self) -> Option<&TranscriptFile> {
        let has_message = self
            .parts
            .iter()
            .rev()
            .copied()
            .find(|file| file.tail.last_at.is_some());
        has_message.or(self.parts.last().copied())
    }

    pub fn last_session(&self) -> &Id {
        self.sessions[self.sessions.len() - 1]
    }
}

impl HomeFiles {
    pub fn transcript_of(&self, session: &str) -> Option<&TranscriptFile> {
        self.sessions.get(session)?.transcript.as_ref()
    }

    fn is_branch(&self, session: &str) -> bool {
        self.transcript_of(session)
            .is_some_and(|file| file.head.is_branch)
    }

    pub fn process_of(&self, agent: &SubAgent) -> Option<&SessionProcess> {
        match agent.own_session {
            Some(session) => self.registry.process_of(session),
            None => agent
                .sessions
                .iter()
                .rev()
                .find_map(|session| self.registry.process_of(session)),
        }
    }

    /// Whether the sub-agent's session moved to the background at this moment. That stops its model call, which is made again.
    pub fn was_moved_at(&self, agent: &SubAgent, moment: Millis) -> bool {
        let files = agent
            .sessions
            .iter()
            .filter_map(|session| self.transcript_of(session));
        let mut moves = files.filter_map(|file| file.tail.continued_in.as_ref());
        moves.any(|(_, at)| (at - moment).abs() <= SWITCH_SLACK)
    }

    pub fn sub_agents(&self, root: &Path) -> Vec<SubAgent<'_>> {
        let mut agents = self.agents_in_sessions();
        for (session, files) in &self.sessions {
            let teammate = files.transcript.as_ref();
            if let Some(mut agent) = teammate.and_then(|file| self.teammate(root, session, file)) {
                // A team can give a name to a second teammate, once the first has left.
                if agents.contains_key(&agent.id) {
                    agent.id = session.clone();
                }
                agents.insert(agent.id.clone(), agent);
            }
        }
        let successors = self.successors();
        for agent in agents.values_mut() {
            let mut since = agent.created_at();
            let last_line_at = agent.last_part().and_then(|file| file.tail.last_at);
            // The agent's own files already show each return to a session before its last line.
            while let Some(later) = successors.get(agent.last_session())
                && let Some(&(at, next)) = later.iter().find(|(at, _)| *at >= since)
                && (!agent.sessions.contains(&next) || Some(at) >= last_line_at)
            {
                agent.sessions.push(next);
                since = at + 1;
            }
            if let [.., earlier, last] = agent.sessions[..] {
                let switches = successors.get(earlier).into_iter().flatten();
                let to_last = switches.filter(|(_, next)| *next == last);
                agent.handed_over_by = to_last.map(|(at, _)| at + SWITCH_SLACK).max();
            }
        }
        agents.into_values().collect()
    }

    fn agents_in_sessions(&self) -> BTreeMap<Id, SubAgent<'_>> {
        let mut found = Vec::new();
        for (session, files) in &self.sessions {
            // Claude Code's clean-up can leave the meta files of a session that it has deleted.
            let is_present =
                files.transcript.is_some() || self.registry.process_of(session).is_some();
            for (id, agent) in &files.agents {
                if is_present || agent.transcript.is_some() {
                    found.push((session, files, id, agent));
                }
            }
        }
        found.sort_by_key(|(session, files, _, agent)| {
            let file = agent.transcript.as_ref();
            let start = file.and_then(|file| file.head.at).unwrap_or(Millis::MAX);
            // A session that continues another links to its sub-agents' files, and a branch copies them.
            let was_left = files
                .transcript
                .as_ref()
                .is_some_and(|file| file.tail.continued_in.is_some());
            let is_branch = self.is_branch(session);
            (
                start,
                file.map(|file| file.tail.last_at),
                !was_left,
                is_branch,
            )
        });
        let mut agents = BTreeMap::<Id, SubAgent>::new();
        for (session, files, id, stored) in found {
            let workflow = stored.workflow.as_deref();
            let agent = agents.entry(id.clone()).or_insert_with(|| SubAgent {
                id: id.clone(),
                meta: &stored.meta,
                parts: Vec::new(),
                left_branches: Vec::new(),
                sessions: Vec::new(),
                handed_over_by: None,
                workflow: workflow.map(|run| (run, files.journals.get(run))),
                teammate: stored.meta.teammate.as_deref(),
                own_session: None,
            });
            let earlier_session = agent.sessions.last().copied();
            agent.sessions.push(session);
            if let Some(file) = &stored.transcript {
                let copy = agent.parts.pop_if(|known| known.head.at == file.head.at);
                if !self.is_branch(session) {
                    let branch = earlier_session.filter(|earlier| self.is_branch(earlier));
                    agent.left_branches.extend(branch.zip(copy));
                }
                agent.parts.push(file);
                // A person can come back to an earlier session, and the sub-agent then writes there again.
                if let [.., earlier, later] = &mut agent.parts[..]
                    && later.tail.last_at.is_some()
                    && earlier.tail.last_at > later.tail.last_at
                {
                    std::mem::swap(earlier, later);
                    let current = agent.sessions[agent.sessions.len() - 2];
                    agent.sessions.push(current);
                }
            }
        }
        agents
    }

    fn teammate<'a>(
        &'a self,
        root: &Path,
        session: &'a Id,
        file: &'a TranscriptFile,
    ) -> Option<SubAgent<'a>> {
        let (team, name) = file.head.setting.teammate.as_ref()?;
        // A team's folder is deleted with the team, and its usual name has the start of its lead's id.
        let start: Id = match team.strip_prefix("session-") {
            Some(start) => start.into(),
            None if team.contains('/') => return None,
            None => {
                let config = root.join("teams").join(&**team).join("config.json");
                registry::read_json(&config)["leadSessionId"]
                    .as_str()?
                    .into()
            }
        };
        let (lead, _) = self.sessions.range(start.clone()..).next()?;
        (lead.starts_with(&*start) && lead != session).then(|| SubAgent {
            handed_over_by: None,
            id: format!("{name}@{team}").into(),
            meta: &NO_META,
            parts: vec![file],
            left_branches: Vec::new(),
            sessions: vec![lead],
            workflow: None,
            teammate: Some(name),
            own_session: Some(session),
        })
    }

    /// For each session, the sessions that took over its sub-agents, with the times, oldest first.
    fn successors(&self) -> HashMap<&Id, Vec<(Millis, &Id)>> {
        let mut successors = HashMap::<&Id, Vec<(Millis, &Id)>>::default();
        for (id, files) in &self.sessions {
            let Some(file) = &files.transcript else {
                continue;
            };
            if let Some((next, at)) = &file.tail.continued_in
                && let Some((next, _)) = self.sessions.get_key_value(&**next)
            {
                successors.entry(id).or_default().push((*at, next));
            }
            if let Some(at) = file.head.at.filter(|_| file.head.follows_clear)
                && let Some(cleared) = self.cleared_near(at)
            {
                successors.entry(cleared).or_default().push((at, id));
            }
        }
        for session in self.typed.resumes.keys() {
            if let Some(process) = self.process_that_left(session) {
                let next = (process.session_since, &process.session);
                successors.entry(session).or_default().push(next);
            }
        }
        successors.values_mut().for_each(|later| later.sort());
        successors
    }

    /// The process that closed this session for `/resume`. That command can be much earlier, if it showed a list.
    fn process_that_left(&self, session: &str) -> Option<&SessionProcess> {
        let file = self
            .transcript_of(session)
            .filter(|file| file.tail.is_closed)?;
        let closed_at = file.stamp()?.written_at_millis();
        let resume = self.typed.resumes.get(session)?;
        let typed_at = resume.at;
        // A process that has switched again is believed only if its terminal has not been left.
        let latest = if resume.is_left {
            closed_at + SWITCH_SLACK
        } else {
            Millis::MAX
        };
        let switches = typed_at.max(closed_at - SWITCH_SLACK)..=latest;
        self.registry
            .entries()
            .filter(|process| {
                process.started_at <= typed_at && switches.contains(&process.session_since)
            })
            .min_by_key(|process| process.session_since)
    }

    fn cleared_near(&self, moment: Millis) -> Option<&Id> {
        let clears = &self.typed.clears;
        let first = clears.partition_point(|(at, _)| *at < moment - SWITCH_SLACK);
        clears[first..]
            .iter()
            .take_while(|(at, _)| *at <= moment + SWITCH_SLACK)
            .min_by_key(|(at, _)| at.abs_diff(moment))
            .map(|(_, session)| session)
    }
}
