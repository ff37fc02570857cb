//! The engine as a source for the monitor. Reading changes nothing and starts nothing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::backend::claude_session_id;
use super::reader::SwarmReader;
use super::settings::{Backend, CLAUDE_CLI};
use super::state::run::{EngineRun, run_id_of_session};
use super::turn_file::{self, EVENT_TEXT_BYTES, OutputKind, OutputLine, TurnLine};
use super::{Engine, output_file, rows, run_events, store};
use crate::model::activity::Usage;
use crate::model::detail::{Answer, Detail, Origin, TextDefect};
use crate::model::plan::Step;
use crate::model::{Id, Outcome, Report, Run, Snapshot};
use crate::runtimes::nested::NestedRuns;
use crate::runtimes::nested_rows::OwnerRecords;
use crate::runtimes::usual_claude_home;
use crate::source::{Address, Operator, Store};
use crate::support::clock::Millis;
use crate::support::home::Home;
use crate::transcript::Events;
use crate::transcript::activity::LifeSigns;

const TRANSCRIPT_TURNS: u32 = 5;

pub struct SwarmStore {
    address: Address,
    reader: Mutex<Option<SwarmReader>>,
    nested: NestedRuns,
}

impl SwarmStore {
    pub fn new(dir: &Path) -> Self {
        std::sync::LazyLock::force(&super::PROGRAM);
        Self {
            address: Address::local(super::RUNTIME_NAME, dir),
            reader: Mutex::default(),
            nested: NestedRuns::default(),
        }
    }

    /// Lists the sub-agents that Claude Code starts in this store's runs too.
    pub fn with_nested_runs(mut self, home: &Home) -> Self {
        self.nested = NestedRuns::new(home);
        self
    }

    /// The snapshot without nested runs.
    fn own_snapshot(&self) -> Result<Arc<Snapshot>> {
        self.with_reader(|reader| reader.snapshot(&self.address.dir))
    }

    /// After an error the reader is dropped, so the next call opens the store again.
    fn with_reader<T>(&self, read: impl FnOnce(&mut SwarmReader) -> Result<T>) -> Result<T> {
        let dir = &self.address.dir;
        let mut kept = self.reader.lock();
        let mut reader = match kept.take() {
            Some(reader) if !reader.store_was_replaced(dir) => reader,
            _ => SwarmReader::open(dir)?,
        };
        let value = read(&mut reader)
            .with_context(|| format!("cannot read the swarm in {}", dir.display()))?;
        *kept = Some(reader);
        Ok(value)
    }

    /// Reads a run without its result.
    fn read_summary(&self, id: &str) -> Result<EngineRun> {
        let summary = self.with_reader(|reader| store::summary(&reader.db, id))?;
        Ok(summary.context("the run is gone")?.run)
    }
}

/// Each id that the run's session of Claude Code may have. A retry has a new one, even if the run
/// was killed before its first start.
fn claude_session_ids(run: &Run) -> impl Iterator<Item = Id> {
    (0..=run.generation).map(|retries| claude_session_id(&run.id, retries).into())
}

/// Each of those ids, with the session of its run.
fn claude_sessions(snapshot: &Snapshot) -> impl Iterator<Item = (Id, Id)> {
    snapshot
        .runs
        .iter()
        .flat_map(|run| claude_session_ids(run).map(|id| (id, run.session.clone())))
}

/// The output of the run's last few turns, oldest first.
fn recent_output(dir: &Path, run: &EngineRun) -> impl Iterator<Item = OutputLine> {
    let first = run.starts.saturating_sub(TRANSCRIPT_TURNS) + 1;
    let lines = (first..=run.starts).flat_map(|start| turn_file::read(dir, &run.token_of(start)));
    lines.filter_map(|line| match line {
        TurnLine::Output(output) => Some(output),
        _ => None,
    })
}

/// The texts that an operator could admit as the run's answer, the most likely first.
fn answers(dir: &Path, run: &EngineRun) -> Vec<Answer> {
    let mut answers = Vec::new();
    let mut add = |text: String, origin| {
        if !text.trim().is_empty() {
            answers.push(Answer::new(text, origin));
        }
    };
    if let Some(value) = &run.structured {
        add(
            run.structured_json
                .clone()
                .unwrap_or_else(|| value.to_string()),
            Origin::StructuredOutput,
        );
    }
    let (result, origin) = match run.token() {
        Some(token) => (turn_file::read_end(dir, &token).result, Origin::LastText),
        None if run.end().is_some_and(|end| end.outcome == Outcome::Ok) => {
            (run.result.clone(), Origin::Record)
        }
        None => (run.result.clone(), Origin::LastText),
    };
    // Neither a part of the output nor a lesser text may be admitted in place of the whole.
    if result.truncated {
        return answers;
    }
    if was_cut_off(run) && !result.text.trim().is_empty() {
        answers.push(Answer {
            defect: Some(TextDefect::Cut),
            ..Answer::new(result.text, origin)
        });
        return answers;
    }
    add(result.text, origin);
    if let Some(message) = run.turn().and_then(|turn| turn.yielded.clone()) {
        add(message, Origin::YieldMessage);
    }
    answers
}

/// Whether a command was ended from outside, so that its output can stop in the middle.
fn was_cut_off(run: &EngineRun) -> bool {
    !run.is_claude
        && run.end().is_some_and(|end| match &end.outcome {
            Outcome::Ok | Outcome::Unknown => false,
            Outcome::Timeout | Outcome::Killed => true,
            Outcome::Error(error) => !error
                .as_ref()
                .is_some_and(|error| error.starts_with("exited")),
        })
}

impl Store for SwarmStore {
    fn address(&self) -> &Address {
        &self.address
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        Ok(self.nested.add_to(self.own_snapshot()?, |own| {
            let mut records = OwnerRecords::default();
            let homes = std::iter::once(usual_claude_home());
            records.add_claude_sessions(homes, || Ok(claude_sessions(own).collect()))?;
            Ok(records)
        }))
    }

    fn owned_sessions(&self) -> Result<Vec<Id>> {
        let own = self.own_snapshot()?;
        Ok(claude_sessions(&own).map(|(id, _)| id).collect())
    }

    fn folders_to_watch(&self) -> Vec<PathBuf> {
        let dir = &self.address.dir;
        let own = vec![dir.clone(), dir.join(turn_file::FOLDER)];
        [own, self.nested.folders_to_watch()].concat()
    }

    fn events(&self, run: &Run) -> Result<Option<Events<'_>>> {
        let own = || run_events::open(&self.address.dir, self.read_summary(&run.id)?);
        self.nested.events(run, own)
    }

    fn life_signs(&self, run: &Run) -> LifeSigns {
        let reader = self.reader.lock();
        LifeSigns {
            command: reader
                .as_ref()
                .and_then(|reader| reader.running_command(&run.id)),
            ..LifeSigns::default()
        }
    }

    fn summed_sessions(&self, run: &Run) -> Vec<Id> {
        claude_session_ids(run)
            .filter(|_| !run.is_nested())
            .collect()
    }

    fn is_command(&self, run: &Run) -> bool {
        self.read_summary(&run.id).is_ok_and(|run| !run.is_claude)
    }

    /// A command has no usage. The store keeps Claude's sums, also if its turn files are gone.
    fn complete_usage(&self, run: &Run, usage: &mut Usage) {
        if usage.tokens().is_some() {
            return;
        }
        match self.read_summary(&run.id) {
            Ok(run) if !run.is_claude => *usage = Usage::default(),
            Ok(EngineRun {
                usage: Some(stored),
                ..
            }) => {
                usage.input_tokens = Some(stored.input_tokens);
                usage.cache_read_tokens = Some(stored.cache_read_tokens);
                usage.cache_write_tokens = Some(stored.cache_write_tokens);
                usage.output_tokens = Some(stored.output_tokens);
                usage.cost_usd = (stored.cost_usd > 0.0).then_some(stored.cost_usd);
            }
            _ => {}
        }
    }

    fn detail(&self, run: &Run) -> Result<Detail> {
        if let Some(guest) = self.nested.guest_run(run) {
            return guest.store.detail(&guest.run);
        }
        let (run, spec) = self.with_reader(|reader| {
            let run = store::run(&reader.db, &run.id)?.context("the run is gone")?;
            let spec = store::spec(&reader.db, &run)?;
            Ok((run, spec))
        })?;
        let dir = &self.address.dir;
        let result = output_file::result_of(dir, &run);
        Ok(Detail {
            task: spec.task,
            result: run.is_finished().then_some(result.text),
            stdout: result.stdout,
            model: spec.model,
            cli_backend: matches!(spec.backend, Backend::ClaudeCli(_)).then(|| CLAUDE_CLI.into()),
            schema: run.schema().cloned(),
            answers: answers(dir, &run),
            raw: rows::encode_run(&run)?,
            ..Detail::default()
        })
    }

    fn operator(&self) -> Option<&dyn Operator> {
        Some(self)
    }

    /// The message is in the run's inbox until a turn that read it has ended. After that, the
    /// turn's file shows the start of it.
    fn has_message(&self, session: &str, text: &str, since: Millis) -> Result<bool> {
        let id = run_id_of_session(session).context("no run works in that session")?;
        let run = self.read_summary(id)?;
        // JSON can take six bytes for one, and the event has other fields before the message.
        let start = &text[..text.floor_char_boundary(EVENT_TEXT_BYTES / 8)];
        let quoted = serde_json::to_string(start)?;
        let escaped = &quoted[1..quoted.len() - 1];

        let is_in_inbox = self.with_reader(|reader| {
            for event in store::events_for(&reader.db, &run.root(), session)? {
                let text = store::event_text(&reader.db, event.number)?;
                if text.is_some_and(|text| text.contains(escaped)) {
                    return Ok(true);
                }
            }
            Ok(false)
        })?;
        let was_given = |output: OutputLine| {
            output.kind == OutputKind::User
                && output.at >= Some(since)
                && output.text.contains(escaped)
        };
        Ok(is_in_inbox || recent_output(&self.address.dir, &run).any(was_given))
    }
}

impl Operator for SwarmStore {
    fn perform(
        &self,
        step: &Step,
        report: &Report,
        before: &mut dyn FnMut(&str) -> Result<()>,
        _: &dyn Fn() -> bool,
    ) -> Result<()> {
        let outcomes = self.perform_all(std::slice::from_ref(step), report, before)?;
        outcomes.into_iter().collect()
    }

    fn perform_all(
        &self,
        steps: &[Step],
        _: &Report,
        before: &mut dyn FnMut(&str) -> Result<()>,
    ) -> Result<Vec<Result<()>>> {
        let engine = Engine::open(&self.address.dir)?;
        let intents: Vec<_> = steps.iter().map(|step| &step.intent).collect();
        let actions = BTreeSet::from_iter(intents.iter().map(|intent| intent.action.word()));
        before(&format!(
            "{} in the engine",
            Vec::from_iter(actions).join(" and ")
        ))?;
        engine.carry_out(&intents)
    }
}
