//! Gives children's results to their parent in a message of our own.

use super::messages::{self, TURN_RISK};
use crate::model::detail::{Chat, SessionRouting};
use crate::model::plan::{Call, Change, Effect, PlanTarget, RouteOption, touch};
use crate::model::{Id, Run};
use crate::runtimes::openclaw::relations;

/// `parent` is the run that works in `session`. A top-level session has none.
pub(super) fn option(
    target: &PlanTarget,
    session: &Id,
    parent: Option<usize>,
    children: &[usize],
) -> Result<RouteOption<Call>, String> {
    let report = target.report;
    let mut results: Vec<(&Run, Option<String>)> = Vec::new();
    let mut routing = SessionRouting::default();
    for &child in children {
        let run = report.run(child);
        let mut result = None;
        if target.prefers_calls {
            let detail = (target.details)(run)?;
            result = detail.result;
            if child == target.index && parent.is_none() {
                routing = detail.parent;
            }
        }
        results.push((run, result));
    }

    let mut risks = vec![format!("{TURN_RISK} It may see a result twice.")];
    risks.extend(routing.chat.as_ref().map(chat_risk));
    let mut texts = results.iter().filter_map(|(_, result)| result.as_deref());
    if texts.any(looks_masked) {
        risks.push("A result may be masked: OpenClaw replaces what looks like a secret with `***` before it stores a text.".into());
    }
    let stays_pending = |&child: &usize| {
        report.rows[child].pending && !relations::takes_delivery_calls(report, child)
    };
    if parent.is_some() && children.iter().any(stays_pending) {
        risks.push("No call closes the child's row. If its lead goes on waiting for it, that is `cleanup-stuck`, which takes an edit; staging avoids it.".into());
    }

    let reply_to_chat = routing.chat.is_some();
    let mut operations = vec![Call::Send {
        session: session.clone(),
        message: messages::results(&results, reply_to_chat),
        routing,
    }];
    // A suspended delivery would go on counting as pending for every ancestor.
    for &child in children {
        if relations::takes_delivery_calls(report, child)
            && let Some(task) = report.run(child).task()
        {
            let task_id = task.id.clone();
            operations.push(Call::DismissDelivery { task_id });
        }
    }

    let mut touches: Vec<_> = results
        .iter()
        .map(|(run, _)| touch(run, Change::Relayed))
        .collect();
    let effect = match parent.map(|parent| report.run(parent)) {
        Some(parent) if parent.ending().is_some() => {
            touches.push(touch(parent, Change::Resumed));
            if parent.is_finished() {
                let name = parent.name();
                risks.push(format!(
                    "{name} has finished; it runs again, and reports again."
                ));
            }
            Effect::Resumed {
                id: parent.id.clone(),
                run_id: parent.run_id.clone(),
            }
        }
        _ => {
            let first = results.first().map_or(target.run, |(run, _)| run);
            Effect::MessageReceived {
                session: session.clone(),
                text: first.id.to_string(),
                reply_to_chat,
            }
        }
    };
    Ok(RouteOption {
        operations,
        touches,
        risks,
        effect,
    })
}

fn chat_risk(chat: &Chat) -> String {
    let Chat { channel, to, .. } = chat;
    format!("The parent's reply is sent to the chat {to} on {channel}, where a person reads it.")
}

/// OpenClaw masks a short secret as `***`, and keeps both ends of a long one around `…`.
pub(super) fn looks_masked(text: &str) -> bool {
    let is_inside_a_word = |(position, ellipsis): (usize, &str)| {
        let is_word_character = |character: char| character.is_ascii_graphic();
        text[..position].ends_with(is_word_character)
            && text[position + ellipsis.len()..].starts_with(char::is_alphanumeric)
    };
    text.contains("***")
        || text.contains("REDACTED")
        || text.match_indices('…').any(is_inside_a_word)
}
