//! `sessions_yield` ends the turn of a run. For an outside parent, it waits for the inbox instead.

use std::fs::File;
use std::time::{Duration, Instant};

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::arguments::{self, wait_timeout};
use super::reply::{InboxReceipt, ReplyReceipt, ToolReply};
use super::request::{POLL_INTERVAL, ToolRequest};
use crate::model::Id;
use crate::runtimes::engine::state::run::ResultMode;
use crate::runtimes::engine::swarm_rows::LoadScope;
use crate::runtimes::engine::{Engine, store};
use crate::support::files::open_private;

/// How long to wait for another reader of the same inbox. That reader only has to write its reply.
const OTHER_READER_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct YieldArguments {
    /// What you are waiting for.
    #[serde(default, deserialize_with = "arguments::text")]
    message: Option<String>,
    /// OpenClaw also accepts the message under this name.
    #[serde(default, deserialize_with = "arguments::text")]
    #[schemars(skip)]
    acknowledgment: Option<String>,
    /// The longest to wait; 30 by default.
    #[serde(default, deserialize_with = "arguments::non_negative")]
    #[schemars(range(min = 0))]
    timeout_seconds: Option<f64>,
}

impl Engine {
    /// Removes the events that an outside parent has now been given.
    pub(super) fn acknowledge_inbox(&self, receipt: InboxReceipt) -> Result<()> {
        if let Some((number, parts_read)) = &receipt.unfinished {
            parts_read.add_one(*number);
        }
        self.change(&receipt.session, LoadScope::default(), |swarm| {
            swarm
                .inboxes
                .acknowledge(&receipt.session, &receipt.finished);
            Ok(())
        })
    }
}

pub fn call(request: &ToolRequest, arguments: YieldArguments) -> Result<ToolReply> {
    let Some(token) = request.client.caller.token() else {
        return wait_for_inbox(request, wait_timeout(arguments.timeout_seconds));
    };
    let message = arguments.message.or(arguments.acknowledgment);
    request
        .engine
        .change(&request.root, LoadScope::default(), |swarm| {
            let yielded = swarm.yield_turn(token, message.as_deref().unwrap_or(""));
            yielded.map_err(anyhow::Error::msg)
        })?;
    let message = message.as_deref().unwrap_or("Turn yielded.");
    let body = json!({"status": "yielded", "message": message});
    Ok(ToolReply::ending_turn(body))
}

fn wait_for_inbox(request: &ToolRequest, timeout: Duration) -> Result<ToolReply> {
    let db = &request.engine.db;
    let lock = request.block_until(timeout, || lock_inbox_if_not_empty(request))?;
    // A child that ends just now must be either pending or in the inbox.
    let transaction = db.unchecked_transaction()?;
    let events = store::events_for(db, &request.root, &request.session)?;
    let mut pending = pending_announcements(request)?;
    drop(transaction);
    if lock.is_none() {
        pending.extend(events.iter().filter_map(|event| event.from.clone()));
    }
    let (held, ready): (Vec<_>, Vec<_>) = events.iter().partition(|event| event.is_held());
    let body = json!({
        "status": "yielded",
        "timedOut": lock.is_none(),
        "inbox": [],
        "held": held.len(),
        "pending": pending,
    });
    let mut reply = ToolReply::from(body);
    let Some(lock) = lock else {
        return Ok(reply);
    };

    let mut receipt = InboxReceipt {
        session: request.session.clone(),
        finished: Vec::new(),
        unfinished: None,
        _lock: lock,
    };
    let numbers = ready.iter().map(|event| event.number);
    let room = request
        .limit
        .map_or(usize::MAX, |limit| limit.room_in(&reply.body));
    reply.body["inbox"] = Value::Array(read_events(request, numbers, room, &mut receipt)?);
    let unread = ready.len() - receipt.finished.len();
    if unread > 0 {
        reply.body["unread"] = unread.into();
        reply.body["note"] =
            "Your inbox does not fit in one reply. Call sessions_yield again for the rest.".into();
    }
    reply.receipt = Some(ReplyReceipt::Inbox(receipt));
    Ok(reply)
}

/// The caller's unfinished children whose results will come to its inbox.
fn pending_announcements(request: &ToolRequest) -> Result<Vec<Id>> {
    let unfinished = store::summaries_under(&request.engine.db, &request.root, i64::MAX)?;
    let runs = unfinished.into_iter().map(|summary| summary.run);
    let announcing =
        runs.filter(|run| run.mode == ResultMode::Announce && run.parent() == &*request.session);
    Ok(announcing.map(|run| run.id).collect())
}

fn lock_inbox_if_not_empty(request: &ToolRequest) -> Result<Option<File>> {
    let is_empty = || {
        let events = store::events_for(&request.engine.db, &request.root, &request.session);
        events.map(|events| events.is_empty())
    };
    if is_empty()? {
        return Ok(None);
    }
    let name = hex::encode(Sha256::digest(request.session.as_bytes()));
    let lock = open_private(&request.engine.dir.join("readers").join(name))?;
    let deadline = Instant::now() + OTHER_READER_TIMEOUT;
    while lock.try_lock().is_err() {
        if Instant::now() >= deadline {
            return Ok(None);
        }
        std::thread::sleep(POLL_INTERVAL / 5);
    }
    // The other reader may have taken everything.
    Ok((!is_empty()?).then_some(lock))
}

/// Reads the events, and notes them in the receipt. A client that needs parts is given as many
/// whole events as fit in `room`, or else the next part of the first event.
fn read_events(
    request: &ToolRequest,
    numbers: impl Iterator<Item = i64>,
    mut room: usize,
    receipt: &mut InboxReceipt,
) -> Result<Vec<Value>> {
    let mut inbox = Vec::new();
    for number in numbers {
        let Some(text) = store::event_text(&request.engine.db, number)? else {
            continue;
        };
        let event = serde_json::from_str(&text)?;
        if let Some(limit) = request.limit
            && (text.len() >= room || limit.parts_read.of_event(number) > 0)
        {
            if !inbox.is_empty() {
                break;
            }
            let mut parts = limit.split(event).into_iter();
            inbox.extend(parts.nth(limit.parts_read.of_event(number)));
            if parts.next().is_some() {
                receipt.unfinished = Some((number, limit.parts_read.clone()));
            } else {
                receipt.finished.push(number);
            }
            break;
        }
        room = room.saturating_sub(text.len() + 1);
        inbox.push(event);
        receipt.finished.push(number);
    }
    Ok(inbox)
}
