//! Finding the runs that the command line names.

use anyhow::{Result, bail, ensure};

use super::{Exit, output};
use crate::model::{Lookup, Report};
use crate::monitor::Watched;
use crate::present::cells;
use crate::present::filter::Filter;
use crate::support::shell;
use crate::support::text::{clip, line};

const CANDIDATES_SHOWN: usize = 20;

#[derive(Clone, Copy)]
pub struct Found<'a> {
    /// Its source's position.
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
        let verdict = found.report.rows[found.index].verdict;
        let name = clip(run.name(), 40);
        let state = cells::execution(run).text;
        let source = &watched[found.source].address;
        format!(
            "\n  {}  {}  {state}  {}  {source}",
            line(&run.id),
            line(&name),
            verdict.word()
        )
    };
    match matches.as_slice() {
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
