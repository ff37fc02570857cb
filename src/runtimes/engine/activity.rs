//! Works out from the turn files what each running run is doing, and what each Claude run has used.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::state::run::{EngineRun, TokenUsage};
use super::turn_file::{OutputKind, OutputLine, TurnLine, TurnLines};
use crate::model::Id;
use crate::model::activity::{Activities, Activity, Cause, Doing, Repetition, Usage, UsageScope};
use crate::support::clock::Millis;

/// One snapshot spends at most this long counting the calls of old turns. The next one goes on.
const COUNTING_TIME: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct ActivityReader {
    /// The key is the token of a running turn.
    running_turns: HashMap<String, TurnActivity>,
    /// The key is the token of a turn that has ended. The value is `None` if its file is missing.
    calls_of_ended_turns: HashMap<String, Option<u64>>,
    latest: Activities,
}

/// What the lines of one turn's file have shown so far.
#[derive(Default)]
struct TurnActivity {
    position: u64,
    open_calls: Vec<OpenTurnCall>,
    /// When the model was last given something to answer.
    model_since: Option<Millis>,
    last_active_at: Option<Millis>,
    last_progress_at: Option<Millis>,
    /// The fingerprints of the last answered call and of its result.
    last_answer: Option<(String, String)>,
    /// The identical answered calls at the end of the turn. There may be only one.
    identical_calls: Option<Repetition>,
    tool_calls: u64,
    usage: Option<TokenUsage>,
}

struct OpenTurnCall {
    id: Option<String>,
    tool: Box<str>,
    fingerprint: String,
    at: Millis,
}

impl ActivityReader {
    /// `lost` has the tokens of the running turns whose supervisor has died.
    pub fn read<'a>(
        &mut self,
        dir: &Path,
        runs: impl Iterator<Item = &'a EngineRun> + Clone,
        lost: &[String],
        scope: Option<UsageScope>,
    ) -> Activities {
        let running = self.read_running_turns(dir, runs.clone(), lost);
        if running != *self.latest.running {
            self.latest.running = Arc::new(running);
        }
        if let Some(scope) = scope {
            let wanted = runs.filter(|run| scope == UsageScope::All || run.turn().is_some());
            let (usage, is_complete) = self.sum_usage(dir, wanted);
            if usage != *self.latest.usage {
                self.latest.usage = Arc::new(usage);
            }
            self.latest.summing = (!is_complete).then_some(scope);
        }
        self.latest.clone()
    }

    fn read_running_turns<'a>(
        &mut self,
        dir: &Path,
        runs: impl Iterator<Item = &'a EngineRun>,
        lost: &[String],
    ) -> HashMap<Id, Result<Activity, Cause>> {
        let mut earlier_turns = std::mem::take(&mut self.running_turns);
        let mut activities = HashMap::default();
        for run in runs {
            let Some(token) = run.token() else {
                continue;
            };
            let mut turn = earlier_turns.remove(&token).unwrap_or_default();
            let activity = match turn.read_new_lines(dir, &token) {
                Ok(()) if run.can_be_steered => Ok(turn.claude_activity(lost.contains(&token))),
                Ok(()) => Ok(turn.command_activity()),
                Err(error) => Err(format!("cannot read the turn's file: {error}").into()),
            };
            activities.insert(run.id.clone(), activity);
            self.running_turns.insert(token, turn);
        }
        activities
    }

    /// Also returns whether there was time to sum every run. A command has no usage.
    fn sum_usage<'a>(
        &mut self,
        dir: &Path,
        runs: impl Iterator<Item = &'a EngineRun>,
    ) -> (HashMap<Id, Result<Usage, Cause>>, bool) {
        let mut time_left = COUNTING_TIME;
        let mut earlier_counts = std::mem::take(&mut self.calls_of_ended_turns);
        let mut sums = HashMap::default();
        let mut is_complete = true;
        'runs: for run in runs.filter(|run| run.can_be_steered) {
            let mut tool_calls = Some(0);
            let mut tokens = run.usage;
            for token in (1..=run.starts).map(|start| run.token_of(start)) {
                if let Some(turn) = self.running_turns.get(&token) {
                    tool_calls = tool_calls.map(|sum| sum + turn.tool_calls);
                    tokens = run.usage_with(turn.usage);
                    continue;
                }
                let calls = match earlier_counts.remove(&token) {
                    Some(calls) => calls,
                    None if time_left.is_zero() => {
                        is_complete = false;
                        continue 'runs;
                    }
                    None => {
                        let started = Instant::now();
                        let calls = count_calls(dir, &token);
                        time_left = time_left.saturating_sub(started.elapsed());
                        calls
                    }
                };
                tool_calls = tool_calls.zip(calls).map(|(sum, calls)| sum + calls);
                self.calls_of_ended_turns.insert(token, calls);
            }
            sums.insert(run.id.clone(), Ok(to_usage(tool_calls, tokens)));
        }
        (sums, is_complete)
    }
}

fn count_calls(dir: &Path, token: &str) -> Option<u64> {
    let mut turn = TurnActivity::default();
    turn.read_new_lines(dir, token).ok()?;
    Some(turn.tool_calls)
}

fn to_usage(tool_calls: Option<u64>, tokens: Option<TokenUsage>) -> Usage {
    let cost = tokens.map(|tokens| tokens.cost_usd);
    Usage {
        tool_calls,
        input_tokens: tokens.map(|tokens| tokens.input_tokens),
        output_tokens: tokens.map(|tokens| tokens.output_tokens),
        // Zero means that Claude Code has not reported a cost.
        cost_usd: cost.filter(|cost| *cost > 0.0),
    }
}

impl TurnActivity {
    fn read_new_lines(&mut self, dir: &Path, token: &str) -> std::io::Result<()> {
        let mut lines = TurnLines::open(dir, token, self.position)?;
        for line in &mut lines {
            match line {
                TurnLine::Output(output) => self.add_output(output),
                TurnLine::Usage(usage) => self.usage = Some(usage),
                _ => {}
            }
        }
        self.position = lines.position;
        // Until there is output, the file was last written when the child started.
        if self.last_active_at.is_none() {
            self.last_active_at = lines.modified_at();
            self.last_progress_at = self.last_active_at;
            self.model_since = self.last_active_at;
        }
        Ok(())
    }

    fn add_output(&mut self, output: OutputLine) {
        let Some(at) = output.at else {
            return;
        };
        self.last_active_at = Some(at);
        self.model_since.get_or_insert(at);
        let is_progress = match output.kind {
            OutputKind::Call => self.open_call(output, at),
            OutputKind::Result => self.answer_call(output, at),
            OutputKind::System | OutputKind::Stderr => false,
            OutputKind::Stdout | OutputKind::Assistant | OutputKind::User => true,
        };
        if is_progress || self.last_progress_at.is_none() {
            self.last_progress_at = Some(at);
        }
    }

    /// Returns whether the call differs from the last answered one.
    fn open_call(&mut self, call: OutputLine, at: Millis) -> bool {
        self.tool_calls += 1;
        let tool = call.tool_and_arguments().0.into();
        let fingerprint = call.digest.unwrap_or(call.text);
        let is_new = (self.last_answer.as_ref()).is_none_or(|(last, _)| *last != fingerprint);
        self.open_calls.push(OpenTurnCall {
            id: call.call_id,
            tool,
            fingerprint,
            at,
        });
        is_new
    }

    /// Returns whether the call, or its result, differs from the last answered one.
    fn answer_call(&mut self, result: OutputLine, at: Millis) -> bool {
        let mut open_calls = self.open_calls.iter();
        let Some(index) = open_calls.position(|call| call.id == result.call_id) else {
            return false;
        };
        let call = self.open_calls.remove(index);
        self.model_since = Some(at);
        let answer = Some((call.fingerprint, result.digest.unwrap_or(result.text)));
        if answer == self.last_answer
            && let Some(identical) = &mut self.identical_calls
        {
            identical.count += 1;
            return false;
        }
        self.last_answer = answer;
        self.identical_calls = Some(Repetition {
            tool: call.tool,
            count: 1,
            since: call.at,
        });
        true
    }

    fn claude_activity(&self, is_lost: bool) -> Activity {
        let mut activity = Activity {
            last_active_at: self.last_active_at,
            last_progress_at: self.last_progress_at,
            repetition: self.identical_calls.clone().filter(|calls| calls.count > 1),
            ..Activity::default()
        };
        if is_lost {
            return activity;
        }
        if let Some(call) = self.open_calls.first() {
            let name = call.tool.clone();
            activity.doing = Some(Doing::Tool { name });
            activity.since = Some(call.at);
        } else {
            activity.doing = Some(Doing::Model);
            activity.since = self.model_since;
        }
        activity
    }

    /// A command can work for hours without printing, so its silence says nothing about progress.
    fn command_activity(&self) -> Activity {
        Activity {
            last_active_at: self.last_active_at,
            ..Activity::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtimes::engine::state::run::{RunPhase, TurnState};
    use crate::runtimes::engine::turn_file::TurnFile;

    fn running_claude_run() -> EngineRun {
        EngineRun {
            id: "run".into(),
            can_be_steered: true,
            starts: 1,
            phase: RunPhase::Running(TurnState::default()),
            ..EngineRun::default()
        }
    }

    #[test]
    fn calls_repeat_only_if_their_whole_results_are_the_same() {
        let dir = tempfile::tempdir().unwrap();
        let mut file = TurnFile::create(dir.path(), "run.1").unwrap();
        let runs = [running_claude_run()];
        let mut reader = ActivityReader::default();
        let mut repetitions_after = |result_end: &str| {
            let result = "x".repeat(20_000) + result_end;
            file.record_tool(OutputKind::Call, "id", "Read {}", false);
            file.record_tool(OutputKind::Result, "id", &result, false);
            let activities = reader.read(dir.path(), runs.iter(), &[], None);
            let activity = activities.running["run"].clone().unwrap();
            assert_eq!(activity.doing, Some(Doing::Model));
            activity.repetition.map(|repetition| repetition.count)
        };
        let counts = ["a", "b", "b", "b", "c"].map(&mut repetitions_after);
        assert_eq!(counts, [None, None, Some(2), Some(3), None]);
    }

    #[test]
    fn a_missing_turn_file_makes_the_activity_and_the_number_of_calls_unknown() {
        let dir = tempfile::tempdir().unwrap();
        let ended = EngineRun {
            id: "ended".into(),
            phase: RunPhase::Paused { since: 0 },
            ..running_claude_run()
        };
        let runs = [running_claude_run(), ended];
        let activities =
            ActivityReader::default().read(dir.path(), runs.iter(), &[], Some(UsageScope::All));
        assert!(activities.running["run"].is_err());
        assert_eq!(activities.usage["ended"], Ok(Usage::default()));
    }
}
