//! The list of the fields that a bundle may hold.
//!
//! Each value is built anew, and never cloned whole. A field that is not named here gets its
//! default, so a new field of the model stays out. Every string goes through [`Pseudonyms`].

use std::sync::Arc;

use foldhash::HashSet;

use super::pseudonyms::Pseudonyms;
use crate::model::activity::{
    Activities, Activity, CallResult, Doing, LogPage, Repetition, ToolCall,
};
use crate::model::detail::{Answer, Detail, TranscriptLine};
use crate::model::plan::{Intent, Touch};
use crate::model::{
    Attempts, Collector, Completion, Context, Delivery, Ending, Execution, Flaw, Gateway, Id,
    Input, Outcome, Record, Role, Run, Session, Snapshot, Task, Wake,
};
use crate::source::Address;
use crate::source::entry::{Attribution, Entry, LoggedStep, RunResult, TreatedFinding};

// A struct ends in `..default()` even if it lists every field, so that a new field stays out.
#[allow(clippy::needless_update)]
impl Pseudonyms {
    /// The snapshot with only these runs, and only what concerns them.
    pub fn snapshot(&mut self, runs: &[&Run], context: &Context) -> Snapshot {
        Snapshot {
            runs: runs.iter().map(|run| Arc::new(self.run(run))).collect(),
            context: self.context(context, runs),
        }
    }

    fn optional_error(&mut self, error: &Option<Box<str>>) -> Option<Box<str>> {
        error.as_deref().map(|error| self.error(error).into())
    }

    fn run(&mut self, run: &Run) -> Run {
        Run {
            id: self.id(&run.id),
            run_id: self.id(&run.run_id),
            generation: run.generation,
            label: run.label.as_deref().map(|label| self.label(label).into()),
            session: self.session(&run.session),
            requester: self.session(&run.requester),
            controller: run.controller.as_deref().map(|key| self.session(key)),
            created_at: run.created_at,
            session_started_at: run.session_started_at,
            timeout: run.timeout,
            role: self.role(&run.role),
            execution: self.execution(&run.execution),
            completion: self.completion(&run.completion),
            delivery: self.delivery(&run.delivery),
            wake: run.wake.as_deref().map(|wake| Box::new(self.wake(wake))),
            kill: run.kill,
            cleaned_at: run.cleaned_at,
            held_by_turn: run.held_by_turn,
            tasks: run.tasks.iter().map(|task| self.task(task)).collect(),
            flaw: run.flaw.as_deref().map(|flaw| Box::new(self.flaw(flaw))),
            ..Run::default()
        }
    }

    fn role(&mut self, role: &Role) -> Role {
        match role {
            Role::Collector(collector) => Role::Collector(Box::new(Collector {
                wait_id: self.id(&collector.wait_id),
                group: collector
                    .group
                    .as_deref()
                    .map(|it| self.replace("group", it).into()),
                has_schema: collector.has_schema,
                ..Collector::default()
            })),
            Role::Announce => Role::Announce,
            Role::Quiet | Role::Session { .. } => role.clone(),
        }
    }

    fn execution(&mut self, execution: &Execution) -> Execution {
        match *execution {
            Execution::Queued => Execution::Queued,
            Execution::Idle { since } => Execution::Idle { since },
            Execution::Running { started_at } => Execution::Running { started_at },
            Execution::Interrupted { started_at } => Execution::Interrupted { started_at },
            Execution::Yielded(ref ending) => Execution::Yielded(self.ending(ending)),
            Execution::Ended(ref ending) => Execution::Ended(self.ending(ending)),
            Execution::Unknown => Execution::Unknown,
        }
    }

    fn ending(&mut self, ending: &Ending) -> Ending {
        Ending {
            started_at: ending.started_at,
            ended_at: ending.ended_at,
            outcome: match &ending.outcome {
                Outcome::Ok => Outcome::Ok,
                Outcome::Error(error) => Outcome::Error(self.optional_error(error)),
                Outcome::Timeout => Outcome::Timeout,
                Outcome::Killed => Outcome::Killed,
                Outcome::Unknown => Outcome::Unknown,
            },
        }
    }

    fn completion(&mut self, completion: &Completion) -> Completion {
        let record = completion.record.as_deref().map(|record| Record {
            status: self.word(&record.status).into(),
            schema_error: self.optional_error(&record.schema_error),
        });
        Completion {
            captured_at: completion.captured_at,
            result_bytes: completion.result_bytes,
            record: record.map(Box::new),
            recoverable: completion.recoverable,
            ..Completion::default()
        }
    }

    fn delivery(&mut self, delivery: &Delivery) -> Delivery {
        let attempts = delivery.attempts.as_deref().map(|attempts| Attempts {
            count: attempts.count,
            window_started_at: attempts.window_started_at,
            last_at: attempts.last_at,
            next_at: attempts.next_at,
            deadline_at: attempts.deadline_at,
            last_error: self.optional_error(&attempts.last_error),
            suspended_at: attempts.suspended_at,
            suspended_reason: self.optional_error(&attempts.suspended_reason),
            queue_id: attempts.queue_id.as_deref().map(|id| (*self.id(id)).into()),
            leased_at: attempts.leased_at,
            ..Attempts::default()
        });
        Delivery {
            status: delivery.status,
            disposition: delivery.disposition,
            generation: delivery.generation,
            delivered_at: delivery.delivered_at,
            attempts: attempts.map(Box::new),
            ..Delivery::default()
        }
    }

    fn wake(&mut self, wake: &Wake) -> Wake {
        Wake {
            dispatching: wake.dispatching,
            attempts: wake.attempts,
            next_at: wake.next_at,
            batch: wake.batch.iter().map(|id| self.id(id)).collect(),
            last_error: self.optional_error(&wake.last_error),
            ..Wake::default()
        }
    }

    fn task(&mut self, task: &Task) -> Task {
        Task {
            id: (*self.id(&task.id)).into(),
            status: self.word(&task.status).into(),
            primary: task.primary,
            delivery_failed: task.delivery_failed,
            impossible_times: task.impossible_times,
            last_event_at: task.last_event_at,
        }
    }

    fn flaw(&mut self, flaw: &Flaw) -> Flaw {
        match flaw {
            Flaw::Unreadable(why) => Flaw::Unreadable(self.error(why)),
            Flaw::Oversize(limit) => Flaw::Oversize(*limit),
            Flaw::Unloadable(why) => Flaw::Unloadable(self.error(why)),
            Flaw::TaskOnly => Flaw::TaskOnly,
        }
    }

    fn context(&mut self, context: &Context, runs: &[&Run]) -> Context {
        let mut copy = Context {
            release: context.release.as_deref().map(|it| self.release(it)),
            // The names of the runtime and its features come from our own code, so they are not
            // private.
            runtime: context.runtime.clone(),
            features: context.features.clone(),
            gateway: match context.gateway {
                Gateway::Up { since, .. } => Gateway::Up { pid: None, since },
                Gateway::Down => Gateway::Down,
                Gateway::Unknown(ref why) => Gateway::Unknown(self.error(why)),
                Gateway::NotNeeded => Gateway::NotNeeded,
            },
            booted_at: context.booted_at,
            readiness: context.readiness,
            last_stop: context.last_stop,
            announce_timeout: context.announce_timeout,
            edits_refused: context.edits_refused.as_deref().map(|why| self.error(why)),
            ledger: context.ledger,
            slots: context.slots,
            thresholds: context.thresholds,
            warnings: context
                .warnings
                .iter()
                .map(|it| self.replace("warning", it))
                .collect(),
            wal_bytes: context.wal_bytes,
            activities: self.activities(&context.activities, runs),
            ..Context::default()
        };
        let run_ids: HashSet<&Id> = runs.iter().map(|run| &run.run_id).collect();
        let sessions: HashSet<&Id> = runs
            .iter()
            .flat_map(|run| [&run.session, &run.requester])
            .collect();
        for id in context.relayed.iter().filter(|id| run_ids.contains(id)) {
            copy.relayed.push(self.id(id));
        }
        for id in context.killed.iter().filter(|id| run_ids.contains(id)) {
            copy.killed.push(self.id(id));
        }
        for (id, &receipt) in context
            .receipts
            .iter()
            .filter(|(id, _)| run_ids.contains(id))
        {
            copy.receipts.insert(self.id(id), receipt);
        }
        for input in context
            .inputs
            .iter()
            .filter(|it| sessions.contains(&it.session))
        {
            copy.inputs.push(self.input(input));
        }
        for (key, session) in context
            .sessions
            .iter()
            .filter(|(key, _)| sessions.contains(key))
        {
            let session = Session {
                running: session.running,
                active_at: session.active_at,
                wedged: session.wedged,
                ..Session::default()
            };
            copy.sessions.insert(self.session(key), session);
        }
        for (key, &cron_run) in context
            .ended_cron_runs
            .iter()
            .filter(|(key, _)| sessions.contains(key))
        {
            copy.ended_cron_runs.insert(self.session(key), cron_run);
        }
        copy
    }

    fn input(&mut self, input: &Input) -> Input {
        Input {
            id: self.id(&input.id),
            session: self.session(&input.session),
            kind: input.kind,
            from: input.from.as_deref().map(|id| self.id(id)),
            state: self.word(&input.state),
            since: input.since,
            attempts: input.attempts,
            next_at: input.next_at,
            last_error: input.last_error.as_deref().map(|it| self.error(it)),
        }
    }

    fn activities(&mut self, activities: &Activities, runs: &[&Run]) -> Activities {
        let mut copy = Activities::default();
        for run in runs {
            if let Some(activity) = activities.running.get(&run.id) {
                let activity = match activity {
                    Ok(activity) => Ok(self.activity(activity)),
                    Err(cause) => Err(self.error(cause).into()),
                };
                Arc::make_mut(&mut copy.running).insert(self.id(&run.id), activity);
            }
            if let Some(usage) = activities.usage.get(&run.id) {
                let usage = usage.clone().map_err(|cause| self.error(&cause).into());
                Arc::make_mut(&mut copy.usage).insert(self.id(&run.id), usage);
            }
        }
        copy
    }

    fn activity(&mut self, activity: &Activity) -> Activity {
        let doing = activity.doing.as_ref().map(|doing| match doing {
            Doing::Tool { name, detail } => Doing::Tool {
                detail: detail.as_deref().map(|text| self.text(text).into()),
                name: self.tool(name).into(),
            },
            Doing::Model => Doing::Model,
            Doing::Approval {
                tool,
                command,
                expires_at,
            } => Doing::Approval {
                tool: self.tool(tool).into(),
                command: self.text(command).into(),
                expires_at: *expires_at,
            },
        });
        let repetition = activity.repetition.as_ref().map(|repetition| Repetition {
            tool: self.tool(&repetition.tool).into(),
            count: repetition.count,
            since: repetition.since,
            pattern: repetition.pattern,
            waits_for_children: repetition.waits_for_children,
            over_at: repetition.over_at,
            ..Repetition::default()
        });
        Activity {
            doing,
            since: activity.since,
            last_active_at: activity.last_active_at,
            last_progress_at: activity.last_progress_at,
            repetition,
            waits_for_children: activity.waits_for_children,
            ..Activity::default()
        }
    }

    /// The raw record stays out even with `--include-text`, because it can hold anything.
    pub fn detail(&mut self, detail: &Detail) -> Detail {
        let transcript = detail
            .transcript
            .iter()
            .map(|transcript_line| TranscriptLine {
                at: transcript_line.at,
                role: self.word(&transcript_line.role),
                text: self.text(&transcript_line.text),
            });
        Detail {
            transcript: transcript.collect(),
            task: self.text(&detail.task),
            result: detail.result.as_deref().map(|text| self.text(text)),
            model: detail
                .model
                .as_deref()
                .map(|name| self.replace("model", name)),
            cli_backend: detail.cli_backend.as_deref().map(|name| self.word(name)),
            schema: detail.schema.as_ref().map(|schema| {
                let text = self.text(&schema.to_string());
                serde_json::from_str(&text).unwrap_or(text.into())
            }),
            answers: detail.answers.iter().map(|it| self.answer(it)).collect(),
            notes: detail.notes.iter().map(|note| self.error(note)).collect(),
            usage: detail.usage,
            unread: detail.unread,
            ..Detail::default()
        }
    }

    fn answer(&mut self, answer: &Answer) -> Answer {
        Answer {
            text: self.text(&answer.text),
            origin: answer.origin,
        }
    }

    pub fn log(&mut self, calls: &[ToolCall]) -> LogPage {
        let calls = calls.iter().map(|call| ToolCall {
            number: call.number,
            at: call.at,
            tool: self.tool(&call.tool),
            arguments: self.text(&call.arguments),
            result: match call.result {
                CallResult::Open => CallResult::Open,
                CallResult::Answered {
                    at,
                    ref text,
                    is_error,
                    exit_code,
                } => CallResult::Answered {
                    at,
                    text: self.text(text),
                    is_error,
                    exit_code,
                },
                CallResult::Interrupted => CallResult::Interrupted,
            },
        });
        LogPage {
            calls: calls.collect(),
            ..LogPage::default()
        }
    }

    /// The entry with only the results that concern the runs `ids`. `None` if there are none.
    pub fn entry(&mut self, entry: &Entry, ids: &HashSet<&Id>) -> Option<Entry> {
        let concerns = |result: &&RunResult| {
            ids.contains(&result.intent.id) || result.touches.iter().any(|it| ids.contains(&it.id))
        };
        let results = entry.results.iter().filter(concerns);
        let results: Vec<_> = results.map(|result| self.result(result)).collect();
        if results.is_empty() {
            return None;
        }
        let by = Attribution {
            who: self.replace("user", &entry.by.who),
            reason: entry.by.reason.as_deref().map(|reason| self.text(reason)),
        };
        let log = entry.log.iter().map(|step| LoggedStep {
            at: step.at,
            what: self.replace("step", &step.what),
        });
        Some(Entry {
            at: entry.at,
            sorts_at: entry.sorts_at,
            results,
            log: log.collect(),
            undoes: entry.undoes.clone(),
            undone_by: entry.undone_by.clone(),
            ..Entry::new(&entry.id, entry.kind, &placeholder_address(), &by)
        })
    }

    fn result(&mut self, result: &RunResult) -> RunResult {
        let intent = &result.intent;
        let touches = result.touches.iter().map(|touch| Touch {
            id: self.id(&touch.id),
            label: self.label(&touch.label),
            change: touch.change,
        });
        RunResult {
            touches: touches.collect(),
            intent: Intent {
                action: intent.action,
                id: self.id(&intent.id),
                run_id: self.id(&intent.run_id),
                answer: intent.answer.as_ref().map(|answer| self.answer(answer)),
                message: intent.message.as_deref().map(|text| self.text(text)),
                scope: intent.scope,
            },
            label: self.label(&result.label),
            finding: result.finding.as_ref().map(|finding| TreatedFinding {
                code: finding.code.clone(),
                id: self.id(&finding.id),
                since: finding.since,
            }),
            route: result.route,
            status: result.status,
            seen: self.text(&result.seen),
            warnings: result
                .warnings
                .iter()
                .map(|it| self.replace("warning", it))
                .collect(),
            tell_parent_by: result.tell_parent_by,
        }
    }
}

/// The address that replaces a source's path and host everywhere in a bundle.
pub fn placeholder_address() -> Address {
    Address {
        runtime: Address::BUNDLE.into(),
        dir: "bundle".into(),
        host: None,
    }
}
