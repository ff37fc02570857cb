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

/// A session that `/clear` makes begins within this time of the command.
const CLEAR_SLACK: Millis = 2 * SECOND;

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
    /// Its transcripts, oldest first. It gets a new one when its session is cleared.
    pub parts: Vec<&'a TranscriptFile>,
    /// The session that started it, and those that took that session's place. It is never empty.
    pub sessions: Vec<&'a Id>,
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
        let first = self.parts.first().and_then(|file| file.head.at);
        first.or(self.meta.written_at).unwrap_or(0)
    }

    /// Its newest transcript that holds a message.
    pub fn last_part(&self) -> Option<&TranscriptFile> {
        let mut newest_first = self.parts.iter().rev().copied();
        let has_message = newest_first.find(|file| file.tail.last_at.is_some());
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

    pub fn process_of(&self, agent: &SubAgent) -> Option<&SessionProcess> {
        match agent.own_session {
            Some(session) => self.registry.process_of(session),
            None => (agent.sessions.iter().rev()).find_map(|it| self.registry.process_of(it)),
        }
    }

    pub fn sub_agents(&self, root: &Path) -> Vec<SubAgent<'_>> {
        let mut agents = self.agents_in_sessions();
        for (session, files) in &self.sessions {
            let teammate = files.transcript.as_ref();
            if let Some(mut agent) = teammate.and_then(|it| self.teammate(root, session, it)) {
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
            while let Some(later) = successors.get(agent.last_session())
                && let Some(&(at, next)) = later.iter().find(|(at, _)| *at >= since)
                && !agent.sessions.contains(&next)
            {
                agent.sessions.push(next);
                since = at;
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
        found.sort_by_key(|(_, files, _, agent)| {
            let start = agent.transcript.as_ref().and_then(|file| file.head.at);
            // A session that continues another links to its sub-agents' files.
            let was_left = |file: &TranscriptFile| file.tail.continued_in.is_some();
            let is_original = files.transcript.as_ref().is_some_and(was_left);
            (start.unwrap_or(Millis::MAX), !is_original)
        });
        let mut agents = BTreeMap::<Id, SubAgent>::new();
        for (session, files, id, stored) in found {
            let workflow = stored.workflow.as_deref();
            let agent = agents.entry(id.clone()).or_insert_with(|| SubAgent {
                id: id.clone(),
                meta: &stored.meta,
                parts: Vec::new(),
                sessions: Vec::new(),
                workflow: workflow.map(|run| (run, files.journals.get(run))),
                teammate: stored.meta.teammate.as_deref(),
                own_session: None,
            });
            agent.sessions.push(session);
            if let Some(file) = &stored.transcript {
                agent.parts.pop_if(|known| known.head.at == file.head.at);
                agent.parts.push(file);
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
            id: format!("{name}@{team}").into(),
            meta: &NO_META,
            parts: vec![file],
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
        successors.values_mut().for_each(|later| later.sort());
        successors
    }

    fn cleared_near(&self, moment: Millis) -> Option<&Id> {
        let clears = &self.typed.clears;
        let first = clears.partition_point(|(at, _)| *at < moment - CLEAR_SLACK);
        clears[first..]
            .iter()
            .take_while(|(at, _)| *at <= moment + CLEAR_SLACK)
            .min_by_key(|(at, _)| at.abs_diff(moment))
            .map(|(_, session)| session)
    }
}
