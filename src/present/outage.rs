//! Says which runs a gateway's stop or restart has cut off. The sentences quote labels, so they are
//! not yet safe for a terminal.

use crate::model::Report;
use crate::support::clock::{self, MINUTE, Millis};
use crate::support::text::{clip, count};

/// How many runs a sentence names.
const NAMED_RUNS: usize = 5;

/// A restart heads the output of commands for this long. Its runs stay marked after that.
const RESTART_IS_NEWS_FOR: Millis = 15 * MINUTE;

/// The rows that say running while their gateway is down.
fn cut_off_rows(report: &Report) -> Vec<usize> {
    let rows = 0..report.runs().len();
    rows.filter(|&index| report.rows[index].cut_off_at.is_some())
        .collect()
}

/// The sentence for a gateway that is down with runs in flight, or for a recent restart that cut runs off.
pub fn sentence(report: &Report) -> Option<String> {
    if let Some(restart) = &report.restart {
        let time = clock::time_of_day(restart.at);
        return Some(format!(
            "The restart at {time} cut off {}.",
            list_runs(report, &restart.rows)
        ));
    }
    if report.counts.cut_off == 0 {
        return None;
    }
    let cause = match report.gateway_life.last_stop {
        Some(stop) if stop.has_crashed => "The gateway died",
        _ => "The gateway is down",
    };
    Some(format!(
        "{cause}, and cut off {}.",
        list_runs(report, &cut_off_rows(report))
    ))
}

/// Like [`sentence`], but not for a restart that is old news.
pub fn current_sentence(report: &Report) -> Option<String> {
    match &report.restart {
        Some(restart) if report.at - restart.at > RESTART_IS_NEWS_FOR => None,
        _ => sentence(report),
    }
}

fn list_runs(report: &Report, rows: &[usize]) -> String {
    let named = rows.iter().take(NAMED_RUNS);
    let names: Vec<_> = named
        .map(|&index| clip(report.run(index).public_name(), 30))
        .collect();
    let listed = format!("{}: {}", count(rows.len(), "run"), names.join(", "));
    match rows.len() - names.len() {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}
