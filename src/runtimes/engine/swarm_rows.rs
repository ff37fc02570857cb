//! Loads the part of a swarm that one transition needs, and saves what the transition changed.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use rusqlite::{Connection, params};

use super::format::IS_BACKLOG;
use super::retention::ReportedResult;
use super::rows;
use super::spec::RunSpec;
use super::state::inbox::{CAPACITY, InboxEvent, Inboxes};
use super::state::lifecycle::Swarm;
use super::state::run::{EngineRun, RunPhase, run_id_of_session};
use super::store::{self, RunSummary};
use crate::model::Outcome;
use crate::support::clock::Millis;

/// A run gets a row in `summaries` when its own row is longer than this.
const LONG_ROW_BYTES: usize = 4096;

/// What to load in addition to the live runs, the head of each queue and the inboxes.
#[derive(Clone, Copy, Default)]
pub struct LoadScope<'a> {
    pub runs: &'a [&'a str],
    pub whole_queues: bool,
    /// An outside parent that never reads can have any number of held events. Without this, only
    /// as many are loaded as could enter its inbox.
    pub whole_backlog: bool,
}

impl<'a> LoadScope<'a> {
    pub fn with_runs(ids: &'a [&'a str]) -> Self {
        Self {
            runs: ids,
            ..Self::default()
        }
    }

    pub fn and_whole_queues(self) -> Self {
        Self {
            whole_queues: true,
            ..self
        }
    }
}

pub fn load(
    db: &Connection,
    root: &str,
    scope: LoadScope,
    now: Millis,
    uptime: Millis,
) -> Result<Swarm> {
    let live = "SELECT job FROM runs WHERE root = ? AND live";
    let mut runs = store::query(db, live, [root], store::decode_run)?;
    runs.extend(load_queues(db, root, scope)?);
    for id in scope.runs {
        runs.extend(store::run(db, id)?.filter(|run| *run.root() == *root));
    }
    load_ancestors(db, &mut runs)?;
    runs.sort_by_key(|run| run.number);
    runs.dedup_by_key(|run| run.number);
    Ok(Swarm {
        now,
        uptime,
        runs,
        inboxes: Inboxes {
            events: load_events(db, root, scope)?,
            last_number: store::counters(db)?.event,
            new_texts: Vec::new(),
        },
        ..Swarm::default()
    })
}

/// A retried run waits in its queue, and the children of its earlier attempt still announce to it.
fn load_ancestors(db: &Connection, runs: &mut Vec<EngineRun>) -> Result<()> {
    let sessions = runs.iter().flat_map(|run| &run.ancestors);
    let mut missing: HashSet<&str> = sessions
        .filter_map(|session| run_id_of_session(session))
        .collect();
    for run in runs.iter() {
        missing.remove(&*run.id);
    }
    let mut ancestors = Vec::new();
    for id in missing {
        if !store::has_ended(db, id)? {
            ancestors.extend(store::run(db, id)?);
        }
    }
    runs.extend(ancestors);
    Ok(())
}

fn load_queues(db: &Connection, root: &str, scope: LoadScope) -> Result<Vec<EngineRun>> {
    let mut next_queue =
        db.prepare_cached("SELECT min(lane) FROM runs WHERE root = ? AND lane > ?")?;
    let mut queue =
        db.prepare_cached("SELECT job FROM runs WHERE root = ? AND lane = ? ORDER BY number")?;
    let mut runs = Vec::new();
    let mut key = String::new();
    while let Some(next_key) = next_queue.query_row([root, &key], |row| row.get(0))? {
        key = next_key;
        for (position, run) in (1..).zip(queue.query_and_then([root, &key], store::decode_run)?) {
            let run = run?;
            let could_fill_every_slot = position >= run.limits.concurrent;
            runs.push(run);
            if could_fill_every_slot && !scope.whole_queues {
                break;
            }
        }
    }
    Ok(runs)
}

fn load_events(db: &Connection, root: &str, scope: LoadScope) -> Result<Vec<InboxEvent>> {
    let sql =
        format!("SELECT event FROM events WHERE root = ? AND {IS_BACKLOG} = ? ORDER BY number");
    let mut statement = db.prepare_cached(&sql)?;
    let others = statement.query_and_then(params![root, false], store::decode_event)?;
    let mut events = others.collect::<Result<Vec<_>>>()?;
    let backlog_limit = if scope.whole_backlog {
        usize::MAX
    } else {
        CAPACITY
    };
    let backlog = statement.query_and_then(params![root, true], store::decode_event)?;
    for event in backlog.take(backlog_limit) {
        events.push(event?);
    }
    events.sort_by_key(|event| event.number);
    Ok(events)
}

/// Writes what differs. A transition adds runs only at the end, so the two lists line up.
pub fn save(db: &Connection, root: &str, before: &Swarm, after: &Swarm) -> Result<()> {
    if before.runs == after.runs && before.inboxes == after.inboxes {
        return Ok(());
    }
    let revision = store::counters(db)?.revision + 1;
    for (index, run) in after.runs.iter().enumerate() {
        if before.runs.get(index) != Some(run) {
            save_run(db, root, run, revision)?;
        }
    }
    save_events(db, root, &before.inboxes, &after.inboxes)?;
    let newest_run = after.runs.last().map_or(0, |run| run.number);
    db.prepare_cached("UPDATE counters SET revision = ?, run = max(run, ?), event = ?")?
        .execute([revision, newest_run, after.inboxes.last_number])?;
    Ok(())
}

fn save_run(db: &Connection, root: &str, run: &EngineRun, revision: i64) -> Result<()> {
    // Unlike REPLACE, this leaves the index of ids alone, so each commit writes one page less.
    let upsert = "INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
        ON CONFLICT (number) DO UPDATE
        SET lane = ?4, live = ?5, token = ?6, deadline = ?7, ended_at = ?8, revision = ?9, job = ?10";
    // A retried run waits like a new one, so that not every transition has to load it.
    let waits_for_first_start =
        run.phase == RunPhase::Queued && run.started_at.is_none() && run.turns == 0;
    let json = rows::encode_run(run)?;
    db.prepare_cached(upsert)?.execute(params![
        run.number,
        &*run.id,
        root,
        waits_for_first_start.then(|| run.queue_key()),
        !waits_for_first_start && !run.is_finished(),
        run.token(),
        run.deadline(),
        run.end().map(|end| end.at),
        revision,
        json,
    ])?;
    let was_killed = run.end().is_some_and(|end| end.outcome == Outcome::Killed);
    if was_killed && run.result.is_blank() && run.structured.is_none() {
        // Whoever killed the run knows all that there is to read.
        ReportedResult::new(run, true).save(db)?;
    }
    let has_result = !run.result.text.is_empty() || run.structured.is_some();
    if has_result && json.len() > LONG_ROW_BYTES {
        let summary = rows::encode_run(&RunSummary::of(run.clone()).run)?;
        let result_bytes = run.result.bytes();
        db.prepare_cached("REPLACE INTO summaries VALUES (?, ?, ?, ?)")?
            .execute(params![run.number, revision, result_bytes, summary])?;
    }
    Ok(())
}

fn save_events(db: &Connection, root: &str, before: &Inboxes, after: &Inboxes) -> Result<()> {
    let numbered = before.events.iter().map(|event| (event.number, event));
    let mut removed: HashMap<i64, &InboxEvent> = numbered.collect();
    for event in &after.events {
        if removed.remove(&event.number) == Some(event) {
            continue;
        }
        let json = rows::encode_event(event)?;
        let mut new_texts = after.new_texts.iter();
        if let Some((_, text)) = new_texts.find(|(number, _)| *number == event.number) {
            db.prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?)")?
                .execute(params![event.number, root, json, text])?;
        } else {
            db.prepare_cached("UPDATE events SET event = ? WHERE number = ?")?
                .execute(params![json, event.number])?;
        }
    }
    for (number, event) in removed {
        // A result leaves an inbox only when it was read.
        if let Some(id) = &event.from
            && let Some(RunSummary { run, .. }) = store::summary(db, id)?
        {
            ReportedResult::new(&run, !run.result.truncated).save(db)?;
        }
        db.prepare_cached("DELETE FROM events WHERE number = ?")?
            .execute([number])?;
    }
    Ok(())
}

pub fn save_spec(db: &Connection, number: i64, spec: &RunSpec) -> Result<()> {
    let mut statement = db.prepare_cached("INSERT INTO briefs VALUES (?, ?)")?;
    statement.execute(params![number, serde_json::to_string(spec)?])?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::runtimes::engine::format;
    use crate::runtimes::engine::state::lifecycle::TurnEnd;
    use crate::runtimes::engine::state::lifecycle::histories::{self, LIMITS, ROOT};
    use crate::runtimes::engine::state::run::ResultMode;

    /// Makes one stored transition, and returns the state after it.
    fn change(db: &Connection, apply: impl FnOnce(&mut Swarm)) -> Swarm {
        let before = load(db, ROOT, LoadScope::default(), 0, 0).unwrap();
        let mut swarm = before.clone();
        apply(&mut swarm);
        swarm.advance();
        save(db, ROOT, &before, &swarm).unwrap();
        swarm
    }

    fn add_finished_run(db: &Connection, number: i64, mode: ResultMode, result: &str) -> Swarm {
        let run = EngineRun {
            id: format!("run-{number}").into(),
            number,
            ancestors: vec![ROOT.into()],
            mode,
            limits: LIMITS,
            ..EngineRun::default()
        };
        let token = run.token_of(1);
        change(db, |swarm| swarm.spawn(run, None, 0).unwrap());
        let end = TurnEnd {
            result: result.into(),
            ..TurnEnd::default()
        };
        change(db, |swarm| swarm.end_turn(&token, end))
    }

    #[test]
    fn a_list_does_not_read_a_long_result_unless_its_summary_is_out_of_date() {
        let db = format::in_memory();
        add_finished_run(&db, 1, ResultMode::Quiet, &"x".repeat(100_000));
        db.execute("UPDATE runs SET job = 'unreadable'", [])
            .unwrap();
        let listed = store::summaries_under(&db, ROOT, 0).unwrap();
        assert_eq!(listed[0].to_model().completion.result_bytes, 100_000);

        db.execute("UPDATE runs SET revision = revision + 1", [])
            .unwrap();
        assert!(store::summaries_under(&db, ROOT, 0).is_err());
    }

    #[test]
    fn a_transition_loads_only_the_start_of_a_long_backlog() {
        let db = format::in_memory();
        for number in 1..=100 {
            let swarm = add_finished_run(&db, number, ResultMode::Announce, "result");
            assert!(swarm.inboxes.events.len() <= 2 * CAPACITY + 1);
        }
        assert_eq!(store::all_events(&db).unwrap().len(), 100);
    }

    proptest! {
        #![proptest_config(histories::config(24))]

        #[test]
        fn a_transition_on_the_loaded_part_does_the_same_as_on_the_whole_swarm(
            history in histories::histories(),
        ) {
            let db = format::in_memory();
            let mut whole = Swarm::default();
            for step in &history {
                let chosen = step.choose_run(&whole);
                let id = chosen.run.as_ref().map(|run| &*run.id);
                let scope = LoadScope {
                    runs: id.as_slice(),
                    whole_queues: chosen.needs_whole_queues(),
                    whole_backlog: false,
                };
                let before = load(&db, ROOT, scope, whole.now, whole.uptime).unwrap();
                let mut part = before.clone();
                chosen.apply(&mut part);
                chosen.apply(&mut whole);
                prop_assert_eq!(part.advance(), whole.advance());
                save(&db, ROOT, &before, &part).unwrap();
            }
            let all_runs = "SELECT job FROM runs ORDER BY number";
            let stored = store::query(&db, all_runs, [], store::decode_run).unwrap();
            prop_assert_eq!(stored, whole.runs);
            prop_assert_eq!(store::all_events(&db).unwrap(), whole.inboxes.events);
        }
    }
}
