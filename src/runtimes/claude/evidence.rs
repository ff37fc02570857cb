//! What the transcripts of a sub-agent's parent and sessions say about that sub-agent.

use std::path::Path;

use foldhash::HashMap;
use rayon::prelude::*;

use super::family::{HomeFiles, SubAgent};
use super::file::TranscriptFile;
use super::head_and_tail::TranscriptState;
use super::mail::{Mention, News};
use super::quotes::SoughtAnswer;
use crate::model::Id;
use crate::support::clock::Millis;

/// One mention of a sub-agent, and where that is.
#[derive(Clone, Copy)]
pub struct EndNotice<'a> {
    pub mention: Mention,
    /// The top-level session whose transcript has the mention. `None` for a lead's or a journal.
    pub session: Option<&'a Id>,
    /// A model has answered a request that held the mention.
    pub is_read: bool,
    /// The mention is about the sub-agent's whole workflow.
    pub is_of_workflow: bool,
}

pub struct ParentEvidence<'a> {
    /// The notices since the sub-agent's last prompt or reply. Earlier ones are about another turn.
    pub notices: Vec<EndNotice<'a>>,
    /// The parent or its session has ever named the sub-agent.
    pub is_known: bool,
    /// The transcripts that could hold a notice, each with its session if it is a session's.
    readers: Vec<(Option<&'a Id>, &'a TranscriptFile)>,
    is_reader_missing: bool,
    workflow_run: Option<&'a str>,
}

impl<'a> ParentEvidence<'a> {
    pub fn gather(home: &'a HomeFiles, agent: &SubAgent<'a>, lead: Option<&SubAgent<'a>>) -> Self {
        let of_lead = lead.iter().flat_map(|lead| &lead.parts);
        let of_sessions = agent.sessions.iter().filter_map(|&session| {
            let file = home.transcript_of(session)?;
            file.tail.has_conversation.then_some((Some(session), file))
        });
        let readers: Vec<_> = of_lead
            .map(|&file| (None, file))
            .chain(of_sessions)
            .collect();
        let is_unknown = |file: &TranscriptFile| file.tail.active_at.is_none();
        let is_reader_missing = home.transcript_of(agent.sessions[0]).is_none_or(is_unknown)
            || (agent.meta.lead.is_some()
                && lead.and_then(SubAgent::last_part).is_none_or(is_unknown));
        let journal = agent.workflow.and_then(|(_, journal)| journal);
        let mut notices = Vec::new();
        for &(session, file) in readers.iter().chain(&journal.map(|file| (None, file))) {
            let mail = file.mail();
            let own_keys = [
                Some(&*agent.id),
                agent.meta.call_id.as_deref(),
                agent.teammate,
            ];
            let tasks = readers.iter().flat_map(|(_, file)| match agent.workflow {
                Some((run, _)) => file.mail().tasks_of_workflow(run),
                None => &[],
            });
            let own_keys = own_keys.into_iter().flatten().map(|key| (key, false));
            for (key, is_of_workflow) in own_keys.chain(tasks.map(|task| (&**task, true))) {
                notices.extend(mail.mentions(key).iter().map(|&mention| EndNotice {
                    mention,
                    session,
                    is_read: mention.is_given && mail.has_reply_after(mention.position),
                    is_of_workflow,
                }));
            }
        }
        let is_known = !notices.is_empty();
        let active_at = agent.last_part().and_then(|file| file.tail.active_at);
        notices.retain(|notice| notice.mention.at.is_none() || notice.mention.at >= active_at);
        Self {
            notices,
            is_known,
            readers,
            is_reader_missing,
            workflow_run: agent.workflow.map(|(run, _)| run),
        }
    }

    /// When the sub-agent itself was first said to have this news. The time is zero if it is not known.
    pub fn said(&self, news: News) -> Option<Millis> {
        let own = self.notices.iter().filter(|notice| !notice.is_of_workflow);
        let matching = own.filter(|notice| notice.mention.news == news);
        matching.map(|notice| notice.mention.at.unwrap_or(0)).min()
    }

    pub fn has(&self, news: News) -> bool {
        self.notices
            .iter()
            .any(|notice| notice.mention.news == news)
    }

    /// Whether some model was given the notice of the sub-agent's end.
    pub fn is_reported(&self) -> bool {
        let mut mentions = self.notices.iter().map(|notice| notice.mention);
        mentions.any(|mention| mention.is_given && mention.news != News::Parked)
    }

    /// Whether a notice may be in a part of a transcript that cannot be read.
    pub fn has_gap(&self, has_ended: bool) -> bool {
        let hides_notice = |&(session, file): &(Option<&Id>, &TranscriptFile)| {
            let here = self
                .notices
                .iter()
                .filter(|notice| notice.session == session);
            let last_notice = here.map(|notice| notice.mention.position).max();
            let is_cut_early = has_ended && file.is_torn() && self.notices.is_empty();
            is_cut_early || file.mail().last_gap > last_notice
        };
        self.is_reader_missing || self.readers.iter().any(hides_notice)
    }

    /// The answer as a person pasted it, or as the parent fetched it with a tool.
    pub fn find_quote(&self, child: &Id, file: &TranscriptFile) -> Option<EndNotice<'a>> {
        self.readers.iter().find_map(|&(session, reader)| {
            let quote = self.sought_answer(child, file, session, reader)?;
            let position = reader.find_quote(&quote)?;
            Some(EndNotice {
                mention: Mention {
                    news: News::Relayed,
                    at: None,
                    position,
                    is_given: true,
                },
                session,
                is_read: reader.mail().has_reply_after(position),
                is_of_workflow: false,
            })
        })
    }

    fn sought_answer<'s>(
        &self,
        child: &'s Id,
        file: &'s TranscriptFile,
        session: Option<&Id>,
        reader: &TranscriptFile,
    ) -> Option<SoughtAnswer<'s>> {
        let answered_at = file
            .tail
            .active_at
            .filter(|&at| reader.tail.active_at >= Some(at))?;
        let from = self
            .notices
            .iter()
            .filter(|notice| notice.session == session)
            .map(|notice| notice.mention.position)
            .min()
            .or_else(|| reader.mail().launch_of_workflow(self.workflow_run?));
        Some(SoughtAnswer {
            child,
            sample: file.answer_sample()?,
            answered_at,
            from: from.filter(|_| session.is_some()).unwrap_or(0),
        })
    }
}

/// Searches each parent once for all the answers that it lacks, and not once for each answer.
pub fn search_unread_answers(agents: &[SubAgent], evidence: &[ParentEvidence]) {
    let mut by_reader = HashMap::<&Path, (&TranscriptFile, Vec<SoughtAnswer>)>::default();
    for (agent, evidence) in agents.iter().zip(evidence) {
        let is_unread = !evidence.notices.iter().any(|notice| notice.is_read);
        let Some(file) = agent
            .last_part()
            .filter(|file| is_unread && file.tail.turn == TranscriptState::Answered)
        else {
            continue;
        };
        for &(session, reader) in &evidence.readers {
            let (_, answers) = by_reader
                .entry(&reader.path)
                .or_insert((reader, Vec::new()));
            answers.extend(evidence.sought_answer(&agent.id, file, session, reader));
        }
    }
    by_reader
        .par_iter()
        .for_each(|(_, (reader, answers))| reader.search_quotes(answers));
}
