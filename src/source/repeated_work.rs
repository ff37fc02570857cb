//! Finds work that is spawned again and again, by one parent or down a line of descendants. Each
//! spawn looks new in its parent's transcript, so the runs are compared with each other.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use crate::model::Run;
use crate::model::activity::{AnswerDigest, HandedDown, RepeatedWork};
use crate::model::outcome_rules::SERIES;
use crate::support::clock::{MINUTE, Millis};
use crate::support::noise;

/// After a longer pause, the same work comes from a schedule.
const LONGEST_PAUSE: Millis = MINUTE;
/// Numbered parts of one job can all get a shorter answer, such as "Done."
const DISTINCT_ANSWER_BYTES: usize = 32;

type Answered<'a> = (&'a Run, AnswerDigest);

/// The last run of each series, with the series.
pub fn find<'a>(runs: impl Iterator<Item = Answered<'a>>) -> Vec<(&'a Run, RepeatedWork)> {
    let mut runs = Vec::from_iter(runs);
    runs.sort_unstable_by_key(|(run, _)| (&run.requester, run.created_at));
    let series = runs
        .chunk_by(is_repeated_by)
        .filter(|series| series.len() > 1);
    let last_with_series = |series: &[Answered<'a>]| {
        let repeats = RepeatedWork {
            count: series.len() as u32,
            since: series[0].0.created_at,
        };
        (series[series.len() - 1].0, repeats)
    };
    series.map(last_with_series).collect()
}

fn is_repeated_by((run, answer): &Answered, (next, next_answer): &Answered) -> bool {
    let without_digits = |run: &Run| run.name().replace(char::is_numeric, "");
    run.requester == next.requester
        && answer == next_answer
        && (0..=LONGEST_PAUSE).contains(&(next.created_at - run.last_moment()))
        // Some runtimes refuse a name that was used before, so the model numbers its tries.
        && (run.label == next.label
            || (answer.bytes >= DISTINCT_ANSWER_BYTES && without_digits(run) == without_digits(next)))
}

/// The first run of each line, given the runs whose last call failed, each with its error.
pub fn find_handed_down<'a>(
    runs: impl Iterator<Item = (&'a Run, &'a str)>,
) -> Vec<(&'a Run, HandedDown)> {
    let with_kind = |(run, error)| (run, error, noise::kind_of_error(error));
    let mut runs: Vec<(&Run, &str, String)> = runs.map(with_kind).collect();
    // A child is newer than its parent, so the line below a run is known when its turn comes.
    runs.sort_unstable_by_key(|(run, ..)| Reverse(run.created_at));
    let sessions = HashSet::from_iter(runs.iter().map(|(run, _, kind)| (&run.session, kind)));
    let mut below = HashMap::<_, u32>::default();
    let mut lines = Vec::new();
    for &(run, error, ref kind) in &runs {
        let count = 1 + below.get(&(&run.session, kind)).unwrap_or(&0);
        let parent = (&run.requester, kind);
        if sessions.contains(&parent) {
            let longest = below.entry(parent).or_default();
            *longest = count.max(*longest);
        } else if count as usize >= SERIES {
            let error = error.into();
            lines.push((run, HandedDown { count, error }));
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::clock::SECOND;
    use crate::testing::*;

    /// The length of the series of three runs that are spawned `pause` after each other's ends.
    fn series(labels: [&str; 3], bytes: usize, hashes: [u64; 3], pause: Millis) -> Option<u32> {
        let runs = Vec::from_iter(labels.iter().zip([3, 2, 1]).map(|(label, place)| {
            let mut run = announce(label).settled(place * 10 * MINUTE);
            run.created_at = run.last_moment() - 10 * MINUTE + pause;
            run
        }));
        let answers = hashes.map(|hash| AnswerDigest { hash, bytes });
        let found = find(runs.iter().zip(answers));
        found.first().map(|(_, repeats)| repeats.count)
    }

    #[test]
    fn only_the_same_error_in_three_generations_is_handed_down() {
        let line = |parents: [&str; 3], errors: [&str; 3]| {
            let runs = Vec::from_iter(["a", "b", "c"].iter().zip(parents).zip(0..).map(
                |((id, parent), created_at)| Run {
                    created_at,
                    ..announce(id).under(parent)
                },
            ));
            let found = find_handed_down(runs.iter().zip(errors));
            Vec::from_iter(
                found
                    .iter()
                    .map(|(run, repeats)| (run.id.to_string(), repeats.count)),
            )
        };
        assert_eq!(line(["top", "a", "b"], ["denied"; 3]), [("a".into(), 3)]);
        assert_eq!(line(["top", "a", "a"], ["denied"; 3]), []);
        assert_eq!(line(["top", "a", "b"], ["denied", "gone", "denied"]), []);
    }

    #[test]
    fn only_the_same_work_with_the_same_answer_in_a_row_is_a_series() {
        let (same, numbered) = (["review"; 3], ["part_1", "part_2", "part_3"]);
        assert_eq!(series(same, 5, [1; 3], SECOND), Some(3));
        assert_eq!(series(numbered, 50, [1; 3], SECOND), Some(3));
        assert_eq!(series(numbered, 5, [1; 3], SECOND), None);
        assert_eq!(series(["a", "b", "c"], 50, [1; 3], SECOND), None);
        assert_eq!(series(same, 50, [1, 2, 3], SECOND), None);
        assert_eq!(series(same, 50, [1; 3], -SECOND), None);
        assert_eq!(series(same, 50, [1; 3], 5 * MINUTE), None);
    }
}
