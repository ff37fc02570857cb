//! Finding the runs that the command line names.

use anyhow::{Context, Result, bail, ensure};

use super::{Exit, output};
use crate::model::{Lookup, Report};
use crate::monitor::Watched;
use crate::present::filter::Filter;
use crate::present::{cells, run_table};
use crate::support::shell;
use crate::support::text::{clip, line};

const CANDIDATES_SHOWN: usize = 20;

#[derive(Clone, Copy)]
pub struct Found<'a> {
    /// The run's source's position.
    pub source: usize,
    pub report: &'a Report,
    pub index: usize,
}

/// Refuses a filter that is ambiguous among these sources.
pub fn check_filter(watched: &[Watched], filter: &Filter) -> Result<()> {
    let sources: Vec<_> = watched
        .iter()
        .filter_map(|source| Some((source.address.to_string(), source.report.as_deref()?)))
        .collect();
    filter.ensure_groups_are_unambiguous(&sources)
}

/// Prints the sources that cannot be read. Fails if the selection could mean a run in one of them,
/// which is so unless every run is named by its full id.
pub fn ensure_unambiguous(watched: &[Watched], names: &[String], has_selector: bool) -> Result<()> {
    if output::print_read_failures(watched) == Exit::Fine {
        return Ok(());
    }
    let readable = watched.iter().filter(|source| source.report.is_some());
    let choices: String = readable
        .map(|source| format!("\n  {}", shell::join(source.address.flags())))
        .collect();
    ensure!(
        !choices.is_empty(),
        "nothing was done, because no source can be read"
    );
    ensure!(
        !has_selector && names.iter().all(|name| is_full_id(watched, name)),
        "nothing was done, because a source cannot be read and may hold a run that matches. \
         Give each run's full id, or name its source:{choices}"
    );
    Ok(())
}

fn is_full_id(watched: &[Watched], name: &str) -> bool {
    watched
        .iter()
        .filter_map(|source| source.report.as_deref())
        .any(|report| matches!(report.lookup(name), Lookup::Found { rank: 0, .. }))
}

/// The one run that `query` means, in any of the sources.
pub fn one<'a>(watched: &'a [Watched], query: &str) -> Result<Found<'a>> {
    ensure!(!query.trim().is_empty(), "the name of the run is empty");
    let mut matches = Vec::new();
    for (source, one) in watched.iter().enumerate() {
        let Some(report) = one.report.as_deref() else {
            continue;
        };
        if let Lookup::Found { rank, rows } = report.lookup(query) {
            for index in rows {
                matches.push((
                    rank,
                    Found {
                        source,
                        report,
                        index,
                    },
                ));
            }
        }
    }
    let best = matches.iter().map(|(rank, _)| *rank).min();
    matches.retain(|(rank, _)| Some(*rank) == best);
    let describe = |(_, found): &(u8, Found)| {
        let run = found.report.run(found.index);
        let verdict = run_table::verdict_word(found.report, found.index);
        let name = clip(run.name(), 40);
        let state = cells::execution(run).text;
        let source = &watched[found.source].address;
        format!(
            "\n  {}  {}  {state}  {}  {source}",
            line(&run.id),
            line(&name),
            verdict
        )
    };
    match matches.as_slice() {
        [] if watched
            .iter()
            .flat_map(|source| &source.report)
            .any(|report| !report.spawned_by(query).is_empty()) =>
        {
            bail!(
                "the store has no record of the parent {query:?}; `unstrand trace {}` shows its runs",
                shell::quote(query)
            )
        }
        [] => {
            bail!("no run has the id, id prefix or label {query:?}; `unstrand list` shows them all")
        }
        [(_, found)] => Ok(*found),
        many => {
            let candidates: String = many.iter().take(CANDIDATES_SHOWN).map(describe).collect();
            bail!(
                "{query:?} is ambiguous; it matches {} runs:{candidates}",
                many.len()
            )
        }
    }
}

/// Some rows of one source.
pub struct FoundRows<'a> {
    /// The rows' source's position.
    pub source: usize,
    pub report: &'a Report,
    pub rows: Vec<usize>,
}

/// The run that `query` means, or else the runs of a parent that has no row of its own.
pub fn tree<'a>(watched: &'a [Watched], query: &str) -> Result<FoundRows<'a>> {
    match one(watched, query) {
        Ok(found) => Ok(FoundRows {
            source: found.source,
            report: found.report,
            rows: vec![found.index],
        }),
        Err(error) => {
            in_one_source(watched, |report| report.spawned_by(query).to_vec())?.ok_or(error)
        }
    }
}

/// The members of every group with this id.
pub fn group<'a>(watched: &'a [Watched], id: &str) -> Result<FoundRows<'a>> {
    let members = |report: &Report| {
        let rows = 0..report.runs().len();
        rows.filter(|&row| report.run(row).group() == Some(id))
            .collect()
    };
    in_one_source(watched, members)?.with_context(|| format!("no run belongs to the group {id:?}"))
}

fn in_one_source<'a>(
    watched: &'a [Watched],
    rows_of: impl Fn(&Report) -> Vec<usize>,
) -> Result<Option<FoundRows<'a>>> {
    let mut found: Vec<FoundRows> = watched
        .iter()
        .enumerate()
        .filter_map(|(source, one)| {
            let report = one.report.as_deref()?;
            let rows = rows_of(report);
            (!rows.is_empty()).then_some(FoundRows {
                source,
                report,
                rows,
            })
        })
        .collect();
    let choices: String = found
        .iter()
        .map(|one| format!("\n  {}", shell::join(watched[one.source].address.flags())))
        .collect();
    ensure!(
        found.len() < 2,
        "several sources have such runs; name one:{choices}"
    );
    Ok(found.pop())
}
