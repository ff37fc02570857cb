//! The JSON that the engine stores.
//!
//! Each type here gives the stored names for one type of the state machine or the model. Those
//! types can then be renamed freely, and a new field does not compile until it is added here.
//! A new field needs a default, so that older rows can still be read.

use anyhow::{Context, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::state::inbox::{DeliveryPath, InboxEvent, InboxEventKind, InboxEventState};
use super::state::lifecycle::{TurnEnd, TurnExit};
use super::state::run::{
    EngineRun, ResultMode, ResultText, RunEnd, RunLimits, RunPhase, TokenUsage, TurnState,
};
use crate::model::admission::CollectedStatus;
use crate::model::detail::Stdout;
use crate::model::{Id, Outcome};
use crate::support::clock::Millis;

pub const DAMAGED: &str = "a row of the swarm's store is damaged";

pub fn encode_run(run: &EngineRun) -> Result<String> {
    let mut json = Vec::new();
    StoredRun::serialize(run, &mut serde_json::Serializer::new(&mut json))?;
    Ok(String::from_utf8(json)?)
}

pub fn decode_run(json: &str) -> Result<EngineRun> {
    StoredRun::deserialize(&mut serde_json::Deserializer::from_str(json)).context(DAMAGED)
}

pub fn encode_event(event: &InboxEvent) -> Result<String> {
    let mut json = Vec::new();
    StoredEvent::serialize(event, &mut serde_json::Serializer::new(&mut json))?;
    Ok(String::from_utf8(json)?)
}

pub fn decode_event(json: &str) -> Result<InboxEvent> {
    StoredEvent::deserialize(&mut serde_json::Deserializer::from_str(json)).context(DAMAGED)
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "EngineRun", rename_all = "camelCase")]
struct StoredRun {
    id: Id,
    number: i64,
    #[serde(rename = "lineage")]
    ancestors: Vec<Id>,
    label: Option<Box<str>>,
    #[serde(with = "StoredMode")]
    mode: ResultMode,
    #[serde(rename = "streams")]
    is_claude: bool,
    timeout: Option<Millis>,
    #[serde(with = "StoredLimits")]
    limits: RunLimits,
    created_at: Millis,
    started_at: Option<Millis>,
    #[serde(default, skip_serializing_if = "is_default")]
    started_uptime: Option<Millis>,
    turns: u32,
    starts: u32,
    crashes: u32,
    #[serde(with = "StoredPhase")]
    phase: RunPhase,
    #[serde(rename = "said", with = "StoredResult")]
    result: ResultText,
    #[serde(serialize_with = "wrap_in_list", deserialize_with = "unwrap_list")]
    structured: Option<Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    structured_json: Option<String>,
    usage: Option<TokenUsage>,
    #[serde(default, skip_serializing_if = "is_default")]
    retries: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    cost_before_retry: f64,
}

/// A structured result is stored in a list, so that a result of `null` differs from no result.
fn wrap_in_list<S: Serializer>(value: &Option<Value>, serializer: S) -> Result<S::Ok, S::Error> {
    value.as_ref().map(|value| [value]).serialize(serializer)
}

fn unwrap_list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    let list = Option::<[Value; 1]>::deserialize(deserializer)?;
    Ok(list.map(|[value]| value))
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ResultMode", rename_all = "lowercase")]
enum StoredMode {
    Collect {
        group: Option<Box<str>>,
        schema: Option<Value>,
    },
    Announce,
    Quiet,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "RunLimits")]
struct StoredLimits {
    depth: u32,
    children: u32,
    concurrent: u32,
    running: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "RunPhase", rename_all = "lowercase")]
enum StoredPhase {
    Queued,
    Running(#[serde(with = "StoredTurn")] TurnState),
    Paused { since: Millis },
    Finished(#[serde(with = "StoredRunEnd")] RunEnd),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "TurnState")]
struct StoredTurn {
    yielded: Option<String>,
    spawned: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "RunEnd", rename_all = "camelCase")]
struct StoredRunEnd {
    at: Millis,
    #[serde(with = "StoredOutcome")]
    outcome: Outcome,
    #[serde(with = "StoredStatus")]
    status: CollectedStatus,
    schema_error: Option<String>,
    path: Option<DeliveryPath>,
    unread: Vec<i64>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Outcome")]
enum StoredOutcome {
    Ok,
    Error(Option<Box<str>>),
    Timeout,
    Killed,
    Unknown,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "CollectedStatus", rename_all = "lowercase")]
enum StoredStatus {
    Done,
    Failed,
    Timeout,
    Killed,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ResultText")]
struct StoredResult {
    text: String,
    #[serde(rename = "cut")]
    truncated: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    stdout: Option<Stdout>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "InboxEvent")]
struct StoredEvent {
    number: i64,
    session: Id,
    kind: InboxEventKind,
    from: Option<Id>,
    digest: String,
    since: Millis,
    #[serde(with = "StoredEventState")]
    state: InboxEventState,
    attempts: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "InboxEventState", rename_all = "lowercase")]
enum StoredEventState {
    Held,
    Queued,
    Reading,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "TurnEnd")]
pub struct StoredTurnEnd {
    #[serde(with = "StoredExit")]
    exit: TurnExit,
    #[serde(rename = "said", with = "StoredResult")]
    result: ResultText,
    yielded: bool,
    read: Vec<i64>,
    usage: Option<TokenUsage>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "TurnExit", rename_all = "lowercase")]
enum StoredExit {
    #[serde(rename = "well")]
    Success,
    Failed(String),
    Crashed(String),
    #[serde(rename = "lost")]
    SupervisorLost,
    #[serde(rename = "never-began")]
    NeverStarted,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rows_of_the_first_release_are_read_and_written_back_unchanged() {
        let dump = include_str!("../../../tests/stored/1/swarm.sql");
        let json_values = |table: &str| -> Vec<&str> {
            let prefix = format!("INSERT INTO {table} ");
            let rows = dump.lines().filter(|line| line.starts_with(&prefix));
            rows.filter_map(|row| row.split('\'').find(|value| value.starts_with('{')))
                .collect()
        };
        assert_eq!(json_values("runs").len(), 3);
        for json in json_values("runs") {
            assert_eq!(encode_run(&decode_run(json).unwrap()).unwrap(), json);
        }
        let event = json_values("events")[0];
        assert_eq!(encode_event(&decode_event(event).unwrap()).unwrap(), event);
    }
}
