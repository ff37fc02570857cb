//! What the turns in one parent's transcript did with its children's results.

use foldhash::HashMap;

use super::spawns::ParentSpawns;
use crate::model::{Receipt, Run};
use crate::runtimes::openclaw::plans::relayed_ids;
use crate::runtimes::openclaw::transcript::{Speaker, TranscriptEvent, TranscriptMessage};
use crate::support::clock::Millis;

/// The id of a turn that hands over results starts with this, and contains each child's run id.
const HANDOVER_PREFIX: &str = "announce:";
/// The reply with which an agent chooses to say nothing.
const SILENCE: &str = "NO_REPLY";

#[derive(Default)]
pub struct ParentTurns {
    /// Every event from this time on has been read. Of earlier times, nothing is known.
    complete_since: Option<Millis>,
    /// The turns that handed over results, by their ids.
    handovers: HashMap<String, HandoverTurn>,
    /// The turn that the newest prompt started, if the prompt names it.
    current_turn: Option<String>,
    /// When a remedy last sent each result, by the run's stable id.
    relayed_at: HashMap<String, Millis>,
    /// A turn that failed does not count.
    last_reply_at: Option<Millis>,
    /// Older releases do not say which turn a reply belongs to.
    last_unnamed_reply_at: Option<Millis>,
    /// An agent CLI ran a turn. Its tool calls are not in this transcript.
    has_hidden_calls: bool,
    spawns: ParentSpawns,
}

struct HandoverTurn {
    last_event_at: Millis,
    outcome: Receipt,
}

impl ParentTurns {
    pub fn add(&mut self, event: &TranscriptEvent) {
        // The header of a transcript keeps its time when old messages are cut away.
        let (Some(at), Some(message)) = (event.at, &event.message) else {
            return;
        };
        self.complete_since.get_or_insert(at);
        match message.role {
            Speaker::User => self.add_prompt(message, at),
            Speaker::Assistant if message.is_command_answer() => {}
            Speaker::Assistant => self.add_reply(message, at),
            Speaker::Tool => self.spawns.add_tool_result(message, at),
        }
    }

    pub fn note_unreadable_event(&mut self) {
        self.complete_since = None;
        self.spawns.forget_spawns();
    }

    /// The spawns of which the parent has heard nothing more. A release that does not name its
    /// turns cannot show that.
    pub fn unheard_spawns(&self) -> impl Iterator<Item = &Run> {
        let can_tell = |run: &&Run| {
            self.last_unnamed_reply_at < Some(run.created_at) && !self.has_hidden_calls
        };
        self.spawns.never_mentioned().filter(can_tell)
    }

    fn add_prompt(&mut self, prompt: &TranscriptMessage, at: Millis) {
        let text = prompt.text();
        self.spawns.add_text(&text, at);
        for id in relayed_ids(&text) {
            self.relayed_at.insert(id, at);
        }
        self.current_turn = prompt.turn_id().map(Into::into);
        if let Some(turn) = self.current_turn.clone() {
            self.record(turn, at, Receipt::Unanswered);
        }
    }

    fn add_reply(&mut self, reply: &TranscriptMessage, at: Millis) {
        self.has_hidden_calls |= reply.cli_backend().is_some();
        if !reply.has_failed() {
            self.last_reply_at = Some(at);
        }
        let Some(turn) = reply
            .turn_id()
            .map(String::from)
            .or(self.current_turn.clone())
        else {
            self.last_unnamed_reply_at = Some(at);
            return;
        };
        let says_nothing = matches!(reply.text().trim(), "" | SILENCE) && reply.calls().is_empty();
        let outcome = if reply.has_failed() {
            Receipt::Unanswered
        } else if says_nothing {
            Receipt::SilentReply
        } else {
            Receipt::Replied
        };
        self.record(turn, at, outcome);
    }

    /// The last message of a turn decides its outcome.
    fn record(&mut self, turn: String, last_event_at: Millis, outcome: Receipt) {
        if turn.starts_with(HANDOVER_PREFIX) {
            self.spawns.add_text(&turn, last_event_at);
            self.handovers.insert(
                turn,
                HandoverTurn {
                    last_event_at,
                    outcome,
                },
            );
        }
    }

    fn outcome_of(&self, handover: &HandoverTurn) -> Receipt {
        let has_replied_since = self.last_reply_at > Some(handover.last_event_at);
        match handover.outcome {
            Receipt::Unanswered if has_replied_since => Receipt::AnsweredLater,
            outcome => outcome,
        }
    }

    /// `None` if the part of the transcript that was read cannot tell.
    pub fn receipt(&self, child: &Run) -> Option<Receipt> {
        let ended_at = child.ended_at()?;
        if self
            .relayed_at
            .get(&*child.id)
            .is_some_and(|&at| at >= ended_at)
        {
            return Some(Receipt::Relayed);
        }
        if let Some(collector) = child.collector() {
            if self.spawns.was_fetched(&collector.wait_id) {
                return Some(Receipt::Replied);
            }
            let may_know = self.has_hidden_calls || self.spawns.was_mentioned(child, ended_at);
            return self.without_handover(ended_at).filter(|_| !may_know);
        }
        let own = self.handovers.iter().filter(|(turn, handover)| {
            handover.last_event_at >= ended_at && turn.contains(&*child.run_id)
        });
        if let Some(best) = own.map(|(_, handover)| self.outcome_of(handover)).max() {
            return Some(best);
        }
        self.without_handover(ended_at)
            .filter(|_| self.last_unnamed_reply_at < Some(ended_at))
    }

    /// The receipt of a result that no turn was given.
    fn without_handover(&self, ended_at: Millis) -> Option<Receipt> {
        if self.complete_since.is_none_or(|since| since > ended_at) {
            None
        } else if self.last_reply_at >= Some(ended_at) {
            Some(Receipt::NotGiven)
        } else {
            Some(Receipt::ParentIdle)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::support::clock::{HOUR, MINUTE};
    use crate::testing::{NOW, announce};

    const WAKE: &str = "announce:requester-settle:main:parent:child:yield-1";

    /// The receipt of a child that ended an hour ago, given the messages since its parent spawned it.
    fn receipt(messages: &[Value]) -> Option<Receipt> {
        let mut turns = ParentTurns::default();
        let mut add = |age: Millis, message: &Value| {
            let mut message = message.clone();
            message["timestamp"] = json!(NOW - age);
            let event = json!({"message": message}).to_string();
            turns.add(&TranscriptEvent::decode(&event).unwrap());
        };
        add(2 * HOUR, &reply("first-turn", "Spawned.", "stop"));
        messages.iter().for_each(|message| add(MINUTE, message));
        turns.receipt(&announce("child").ended(HOUR))
    }

    fn prompt(turn: &str) -> Value {
        json!({"role": "user", "content": "Results.", "idempotencyKey": format!("{turn}:user")})
    }

    fn reply(turn: &str, text: &str, stop: &str) -> Value {
        json!({"role": "assistant", "content": text, "stopReason": stop, "__openclaw": {"runId": turn}})
    }

    #[test]
    fn the_turn_that_names_the_child_decides() {
        let answered = |text, stop| receipt(&[prompt(WAKE), reply(WAKE, text, stop)]);
        assert_eq!(answered("Noted.", "stop"), Some(Receipt::Replied));
        assert_eq!(answered("NO_REPLY", "stop"), Some(Receipt::SilentReply));
        assert_eq!(answered("", "error"), Some(Receipt::Unanswered));
        assert_eq!(receipt(&[prompt(WAKE)]), Some(Receipt::Unanswered));
    }

    #[test]
    fn only_a_later_turn_that_succeeds_answers_a_failed_handover() {
        let later = |stop| {
            let mut turns = ParentTurns::default();
            for (age, mut message) in [
                (2, reply(WAKE, "", "error")),
                (1, reply("next", "Hi.", stop)),
            ] {
                message["timestamp"] = json!(NOW - age * MINUTE);
                let event = json!({"message": message}).to_string();
                turns.add(&TranscriptEvent::decode(&event).unwrap());
            }
            turns.receipt(&announce("child").ended(HOUR))
        };
        assert_eq!(later("stop"), Some(Receipt::AnsweredLater));
        assert_eq!(later("error"), Some(Receipt::Unanswered));
    }

    #[test]
    fn a_reply_that_was_never_sent_outweighs_a_later_silence() {
        let retry = format!("{WAKE}:retry-1");
        let messages = [
            reply(WAKE, "The answer.", "stop"),
            reply(&retry, "NO_REPLY", "stop"),
        ];
        assert_eq!(receipt(&messages), Some(Receipt::Replied));
    }

    #[test]
    fn other_turns_do_not_count_and_unnamed_turns_leave_it_unknown() {
        assert_eq!(receipt(&[]), Some(Receipt::ParentIdle));
        assert_eq!(
            receipt(&[reply("announce:v1:sibling", "Noted.", "stop")]),
            Some(Receipt::NotGiven)
        );
        assert_eq!(
            receipt(&[json!({"role": "assistant", "content": "Noted."})]),
            None
        );
    }

    #[test]
    fn the_gateways_answer_to_a_command_is_no_reply() {
        let notice =
            json!({"role": "assistant", "content": "Compacted.", "model": "gateway-injected"});
        assert_eq!(receipt(&[prompt(WAKE), notice]), Some(Receipt::Unanswered));
    }

    #[test]
    fn a_transcript_that_begins_after_the_child_ended_cannot_tell() {
        let mut turns = ParentTurns::default();
        let header = r#"{"type": "session", "timestamp": "2026-01-01T00:00:00Z"}"#;
        turns.add(&TranscriptEvent::decode(header).unwrap());
        let event =
            json!({"message": {"role": "user", "content": "Hello.", "timestamp": NOW}}).to_string();
        turns.add(&TranscriptEvent::decode(&event).unwrap());
        assert_eq!(turns.receipt(&announce("child").ended(HOUR)), None);
    }
}
