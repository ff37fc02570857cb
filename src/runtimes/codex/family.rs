//! What a parent's rollout shows of its children: which it has spawned and stopped, and whose
//! results it was given.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::events::NOTIFICATION_OPENING;
use super::line::{LineKind, RolloutLine, RolloutRecord, text_of};
use super::turns::Quote;
use crate::model::Id;
use crate::model::plan::notices;
use crate::storage::decode::field::Field;
use crate::support::clock::Millis;
use crate::transcript::EventFault;

const FINAL_ANSWER_OPENING: &str = "Message Type: FINAL_ANSWER";
pub const NO_SLOT: &str = "thread limit reached";

/// A result that a person may have pasted into the parent.
pub struct KnownResult {
    pub child: Id,
    pub ended_at: Millis,
    pub quote: Quote,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ThreadFamily {
    pub children: BTreeMap<Id, ChildRecord>,
    /// A path can be given again, so this has the latest child of each.
    ids_by_path: BTreeMap<Box<str>, Id>,
    /// How many lines have been read.
    line_count: u64,
    /// The number of the line that has the model's latest output.
    last_reply_line: u64,
    /// How much of the history the model was sent, as far as that matters for a notice.
    sampled_through: u64,
    /// The latest notice that came in a message.
    latest_notice: Option<ChildNotice>,
    /// A line up to this time could not be read, and may have held a result.
    pub damaged_until: Option<Millis>,
    has_failed_spawn: bool,
    /// When a spawn found no free slot, unless the parent has freed one since.
    pub refused_at: Option<Millis>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChildRecord {
    pub spawned_at: Option<Millis>,
    pub path: Option<Box<str>>,
    /// When the parent last interrupted or closed the child.
    pub stopped_at: Option<Millis>,
    /// Each time that the parent was given the child's result, or the notice of its end.
    pub notices: Vec<ChildNotice>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ChildNotice {
    pub at: Millis,
    line: u64,
    /// The notice's position in the history. The output of a wait needs none, because the next request holds it.
    sequence: Option<u64>,
    /// A person or a remedy has sent it, and not Codex.
    pub is_relayed: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct CompletedItem<'a> {
    #[serde(rename = "type")]
    item_type: Field<'a>,
    kind: Field<'a>,
    agent_thread_id: Field<'a>,
    agent_path: Field<'a>,
    tool: Field<'a>,
    status: Field<'a>,
    receiver_thread_ids: Vec<Id>,
    agents_states: BTreeMap<Id, Value>,
}

impl ThreadFamily {
    pub fn add(
        &mut self,
        own_id: &str,
        at: Millis,
        line: &RolloutLine,
        results: &[KnownResult],
    ) -> Result<(), EventFault> {
        if self.damaged_until == Some(Millis::MAX) {
            self.damaged_until = Some(at);
        }
        self.line_count += 1;
        let mut notice = ChildNotice {
            at,
            line: self.line_count,
            sequence: None,
            is_relayed: false,
        };
        match line.kind {
            LineKind::SessionMeta => self.rewind(),
            LineKind::AssistantMessage
            | LineKind::Reasoning
            | LineKind::Call
            | LineKind::UsageRecord => self.add_reply(line)?,
            LineKind::AgentMessage => {
                let record: RolloutRecord = line.record()?;
                notice.sequence = record.sequences().history_sequence;
                if text_of(record.payload.content).starts_with(FINAL_ANSWER_OPENING)
                    && let Some(path) = record.payload.author.text()
                {
                    let known_id = self.ids_by_path.get(&*path).cloned();
                    self.give(known_id.unwrap_or_else(|| path.into()), notice);
                }
            }
            LineKind::UserMessage => {
                let record: RolloutRecord = line.record()?;
                notice.sequence = record.sequences().history_sequence;
                self.add_message(&text_of(record.payload.content), notice, results);
            }
            LineKind::ChildActivity => self.add_activity(&line.record()?.payload, at),
            LineKind::ItemCompleted if line.contains("_thread_id\"") => {
                let payload = line.payload()?;
                if payload.thread_id.is(own_id) {
                    self.add_item(payload.item.part().unwrap_or_default(), notice);
                }
            }
            LineKind::CallOutput if self.has_failed_spawn && line.contains(NO_SLOT) => {
                self.has_failed_spawn = false;
                self.refused_at = Some(notice.at);
            }
            _ => {}
        }
        Ok(())
    }

    /// The time of the damage is known once a later line has been read.
    pub fn add_damage(&mut self) {
        self.damaged_until = Some(Millis::MAX);
    }

    /// Whether the parent's model has answered a request that held this.
    pub fn has_read(&self, notice: &ChildNotice) -> bool {
        self.last_reply_line > notice.line && notice.sequence <= Some(self.sampled_through)
    }

    /// A compaction or a review also writes a reply, but from no request of the thread's own model.
    fn add_reply(&mut self, line: &RolloutLine) -> Result<(), EventFault> {
        // Only a reply that has no other line is judged by its usage record.
        if let Some(notice) = self.latest_notice.filter(|notice| !self.has_read(notice))
            && (line.kind != LineKind::UsageRecord || self.last_reply_line < notice.line)
        {
            let record: RolloutRecord<Field> = line.record()?;
            let sampled = record.sequences().sampled_through_sequence;
            self.sampled_through = sampled.or(notice.sequence).unwrap_or(0);
        }
        self.last_reply_line = self.line_count;
        Ok(())
    }

    /// A rewind removes the notices that have no answer yet, and the history then uses its numbers again.
    fn rewind(&mut self) {
        let mut children = std::mem::take(&mut self.children);
        for notices in children.values_mut().map(|child| &mut child.notices) {
            notices.retain(|notice| self.has_read(notice));
            notices.iter_mut().for_each(|notice| notice.sequence = None);
        }
        self.children = children;
        self.latest_notice = None;
        self.sampled_through = 0;
    }

    fn give(&mut self, child: Id, notice: ChildNotice) {
        self.latest_notice = Some(notice);
        self.children.entry(child).or_default().notices.push(notice);
    }

    fn add_message(&mut self, text: &str, notice: ChildNotice, results: &[KnownResult]) {
        if let Some(notification) = text.strip_prefix(NOTIFICATION_OPENING) {
            let mut values = serde_json::Deserializer::from_str(notification).into_iter::<Value>();
            let body = values.next().and_then(Result::ok).unwrap_or_default();
            if let Some(child) = body["agent_path"].as_str().or(body["agent_id"].as_str()) {
                self.give(child.into(), notice);
            }
            return;
        }
        let mut children = Vec::from_iter(notices::relayed_ids(text).into_iter().map(Id::from));
        if children.is_empty() {
            let quoted = results
                .iter()
                .filter(|result| result.ended_at <= notice.at && result.quote.is_in(text));
            children.extend(quoted.map(|result| result.child.clone()));
        }
        let is_relayed = true;
        for child in children {
            self.give(
                child,
                ChildNotice {
                    is_relayed,
                    ..notice
                },
            );
        }
    }

    fn add_item(&mut self, item: CompletedItem, notice: ChildNotice) {
        if item.item_type.is("SubAgentActivity") {
            self.add_activity(&item, notice.at);
        } else if item.item_type.is("CollabAgentToolCall") {
            self.add_tool_call(item, notice);
        }
    }

    /// The second protocol writes these. Its `completed` does not mean that the parent has the result.
    fn add_activity(&mut self, item: &CompletedItem, at: Millis) {
        let Some(id) = item.agent_thread_id.text().map(Id::from) else {
            return;
        };
        if item.kind.is("started") {
            let path = item.agent_path.short_text();
            let named = path.clone().map(|path| (path, id.clone()));
            self.ids_by_path.extend(named);
            let child = self.children.entry(id).or_default();
            child.spawned_at = Some(at);
            child.path = path;
        } else if item.kind.is("interrupted") {
            self.children.entry(id).or_default().stopped_at = Some(at);
        }
    }

    /// The first protocol writes these. A wait or a close also returns the results that are ready.
    fn add_tool_call(&mut self, item: CompletedItem, notice: ChildNotice) {
        let (is_spawn, is_close) = (item.tool.is("spawn_agent"), item.tool.is("close_agent"));
        if is_spawn || is_close {
            self.has_failed_spawn = is_spawn && item.status.is("failed");
            self.refused_at.take_if(|_| !item.status.is("failed"));
        }
        for id in item.receiver_thread_ids {
            let state = item.agents_states.get(&id).unwrap_or(&Value::Null);
            let has_ended = state.get("completed").or(state.get("errored")).is_some();
            let child = self.children.entry(id).or_default();
            if is_spawn {
                child.spawned_at = Some(notice.at);
            }
            if is_close {
                child.stopped_at = Some(notice.at);
            }
            if has_ended && (is_close || item.tool.is("wait")) {
                child.notices.push(notice);
            }
        }
    }
}
