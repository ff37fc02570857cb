//! What each running run is doing. It reads the end of a transcript once, and then only what is new.

use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use foldhash::{HashMap, HashSet};

use super::audit::{AuditTail, AuditedCalls, PendingApproval};
use super::calls::CallTracker;
use crate::model::activity::{Activity, Cause, Doing};
use crate::model::{Context, Execution, Gateway, Id, Run};
use crate::runtimes::openclaw::files::{SessionOwner, StateFiles, TranscriptPlace};
use crate::runtimes::openclaw::transcript::Transcript;
use crate::storage::stamp::is_content_error;
use crate::support::clock::Millis;

/// The first read covers this many of the newest events, and more only while all their calls are
/// identical.
const TAIL_EVENTS: [usize; 4] = [12, 96, 768, 4096];

type ActivityTable = HashMap<Id, Result<Activity, Cause>>;

#[derive(Default)]
pub struct LiveActivity {
    runs: HashMap<SessionOwner, Vec<FollowedRun>>,
    audit: AuditTail,
    /// The version of the state database that `audit` was read at, for the present runs.
    audit_version: Option<u64>,
    /// The last table, and the state of the gateway that it was made for.
    table: Arc<ActivityTable>,
    made_for: Option<GatewayLife>,
}

#[derive(Clone, Copy, PartialEq)]
struct GatewayLife {
    is_down: bool,
    booted_at: Option<Millis>,
}

struct FollowedRun {
    run: Arc<Run>,
    /// The version of its agent's store when it was read. `None` if it must be read every time.
    version: Option<u64>,
    /// A transcript in a file grows without a change of that version.
    is_in_file: bool,
    tail: Result<TranscriptTail, Cause>,
}

#[derive(Default)]
struct TranscriptTail {
    transcript_id: String,
    position: u64,
    tracker: CallTracker,
}

impl LiveActivity {
    /// Chooses the runs to follow. Those that were followed before keep their place.
    pub fn follow(&mut self, runs: &[Arc<Run>]) {
        let earlier = self.runs.drain().flat_map(|(_, runs)| runs);
        let mut earlier: HashMap<Id, FollowedRun> = earlier
            .map(|followed| (followed.run.session.clone(), followed))
            .collect();
        let mut running: Vec<&Arc<Run>> = (runs.iter())
            .filter(|run| matches!(run.execution, Execution::Running { .. }))
            .collect();
        // Of two generations that both say running, the newer one is read last, and so it counts.
        running.sort_by_key(|run| run.recency());
        for run in running {
            let Some(owner) = SessionOwner::of(&run.session) else {
                continue;
            };
            let run = Arc::clone(run);
            let followed = match earlier.remove(&run.session) {
                Some(followed) => FollowedRun { run, ..followed },
                None => FollowedRun {
                    run,
                    version: None,
                    is_in_file: false,
                    tail: Ok(TranscriptTail::default()),
                },
            };
            self.runs.entry(owner).or_default().push(followed);
        }
        self.audit_version = None;
        self.made_for = None;
    }

    /// The agents that have a running run.
    pub fn owners(&self) -> impl Iterator<Item = &SessionOwner> {
        self.runs.keys()
    }

    /// Returns the same `Arc` while nothing has changed.
    pub fn read(&mut self, files: &StateFiles, context: &Context) -> Arc<ActivityTable> {
        let mut has_changed = self.read_audit(files);
        for (owner, runs) in &mut self.runs {
            let version = files.sessions_version(owner).ok();
            for followed in runs {
                has_changed |= followed.refresh(files, version);
            }
        }
        let gateway = GatewayLife {
            is_down: context.gateway == Gateway::Down,
            booted_at: context.booted_at,
        };
        if has_changed || self.made_for != Some(gateway) {
            self.made_for = Some(gateway);
            let entry = |followed: &FollowedRun| {
                let activity = followed.activity(&self.audit, gateway);
                (followed.run.id.clone(), activity)
            };
            let table: ActivityTable = self.runs.values().flatten().map(entry).collect();
            if table != *self.table {
                self.table = Arc::new(table);
            }
        }
        Arc::clone(&self.table)
    }

    /// Returns whether anything was read. Before 2026.6 there is no state database.
    fn read_audit(&mut self, files: &StateFiles) -> bool {
        if self.runs.is_empty() {
            return false;
        }
        let version = files.state_version().ok();
        if version.is_none() || version == self.audit_version {
            return false;
        }
        let runs = self.runs.values().flatten();
        let sessions: HashSet<&Id> = runs.map(|followed| &followed.run.session).collect();
        let read = files.read_state(|connection| self.audit.refresh(connection, &sessions));
        if let Err(error) = read {
            tracing::debug!("the audit rows cannot be read, so only transcripts count: {error:#}");
            self.audit = AuditTail::default();
        }
        self.audit_version = version;
        true
    }
}

impl FollowedRun {
    /// Returns whether anything may have changed.
    fn refresh(&mut self, files: &StateFiles, version: Option<u64>) -> bool {
        if version.is_some() && version == self.version && !self.is_in_file {
            return false;
        }
        self.version = version;
        self.read_new_events(files).unwrap_or_else(|error| {
            if !is_content_error(&error) {
                self.version = None;
            }
            self.tail = Err(format!("{error:#}").into());
            true
        })
    }

    fn read_new_events(&mut self, files: &StateFiles) -> Result<bool> {
        let entry = files.session(&self.run.session)?;
        let place = entry.and_then(|entry| entry.transcript);
        self.is_in_file = matches!(place, Some(TranscriptPlace::File(_)));
        let transcript = Transcript::open(files, &self.run.session, place.as_ref())?;
        let transcript = transcript.context("its transcript is missing")?;
        match &mut self.tail {
            Ok(tail) if tail.transcript_id == transcript.id && tail.position <= transcript.end => {
                let before = tail.position;
                tail.advance(&transcript)?;
                Ok(tail.position != before)
            }
            _ => {
                self.tail = Ok(TranscriptTail::first_look(&transcript)?);
                Ok(true)
            }
        }
    }

    fn activity(&self, audit: &AuditTail, gateway: GatewayLife) -> Result<Activity, Cause> {
        let tracker = &self.tail.as_ref().map_err(Cause::clone)?.tracker;
        if let Some(fault) = tracker.fault {
            return Err(fault.to_string().into());
        }
        let no_calls = AuditedCalls::default();
        let audited = audit.calls.get(&self.run.session).unwrap_or(&no_calls);
        let approvals = audit.approvals.get(&self.run.session);
        let started_at = self.run.started_at();
        // These signs of life do not say whether the run only repeats itself.
        let streamed_at = self.run.task().map(|task| task.last_event_at);
        let other_signs_at = audited.last_at.max(streamed_at);
        let repetition = tracker.repetition().cloned();

        let mut activity = Activity {
            last_active_at: started_at.max(tracker.last_event_at).max(other_signs_at),
            last_progress_at: started_at.max(tracker.last_progress_at),
            ..Activity::default()
        };
        if repetition.is_none() {
            activity.last_progress_at = activity.last_progress_at.max(other_signs_at);
        }
        activity.repetition = repetition;
        if !gateway.is_down && activity.last_active_at >= gateway.booted_at {
            // A call that a crash or an earlier turn left open is never closed.
            let earliest = started_at.max(gateway.booted_at).unwrap_or(0);
            let approvals = approvals.map_or(&[][..], Vec::as_slice);
            let (doing, since) = doing(tracker, audited, approvals, earliest);
            activity.doing = Some(doing);
            activity.since = Some(since);
        }
        Ok(activity)
    }
}

/// What a live run is doing, and since when. Nothing that began before `earliest` counts.
fn doing(
    tracker: &CallTracker,
    audited: &AuditedCalls,
    approvals: &[PendingApproval],
    earliest: Millis,
) -> (Doing, Millis) {
    if let Some(approval) = (approvals.iter()).find(|approval| approval.created_at >= earliest) {
        let doing = Doing::Approval {
            tool: approval.tool.clone(),
            command: approval.command.clone(),
            expires_at: approval.expires_at,
        };
        return (doing, approval.created_at);
    }
    let last_message_at = tracker.last_message_at.unwrap_or(0).max(earliest);
    let in_transcript = tracker.open.iter().map(|call| (&call.tool, call.at));
    // An audit row that is older than the last message is only waiting for its finish row.
    let in_audit = audited.open.iter().rev().map(|(tool, at)| (tool, *at));
    let in_audit = in_audit.filter(|&(_, at)| at > last_message_at);
    match in_transcript
        .chain(in_audit)
        .find(|&(_, at)| at >= earliest)
    {
        Some((tool, at)) => {
            let name = tool.as_str().into();
            (Doing::Tool { name }, at)
        }
        None => {
            let last_call_at = audited.last_at.unwrap_or(0);
            (Doing::Model, last_message_at.max(last_call_at))
        }
    }
}

impl TranscriptTail {
    fn first_look(transcript: &Transcript) -> Result<Self> {
        let mut tail = Self::default();
        let mut previous_start = None;
        for events in TAIL_EVENTS {
            let start = transcript.tail_start(events)?;
            if previous_start.replace(start) == Some(start) {
                continue;
            }
            tail = Self {
                transcript_id: transcript.id.clone(),
                position: start,
                tracker: CallTracker::default(),
            };
            tail.advance(transcript)?;
            if start == 0 || tail.tracker.has_enough || tail.tracker.fault.is_some() {
                return Ok(tail);
            }
        }
        tail.tracker.last_message_at.context(
            "the end of its transcript holds no message that is within the limit of 16 MiB",
        )?;
        Ok(tail)
    }

    fn advance(&mut self, transcript: &Transcript) -> Result<()> {
        self.position = transcript.read(self.position, &mut |_, event| {
            self.tracker.add(event);
            ControlFlow::Continue(())
        })?;
        Ok(())
    }
}
