//! The filter: words that must all hold, such as `review is:stranded !is:collector`.

use anyhow::{Result, bail, ensure};

use crate::model::{Execution, Outcome, Report, Verdict};

pub const MAX_CHARS: usize = 200;

type Test = fn(&Report, usize) -> bool;

const STATES: [(&str, Test); 13] = [
    ("stranded", |report, row| {
        report.rows[row].verdict == Verdict::Stranded
    }),
    ("suspect", |report, row| {
        report.rows[row].verdict == Verdict::Suspect
    }),
    ("ok", |report, row| report.rows[row].verdict == Verdict::Ok),
    ("running", |report, row| {
        matches!(report.run(row).execution, Execution::Running { .. })
    }),
    ("queued", |report, row| {
        report.run(row).execution == Execution::Queued
    }),
    ("yielded", |report, row| report.run(row).is_yielded()),
    ("ended", |report, row| report.run(row).is_finished()),
    ("failed", |report, row| {
        let outcome = report.run(row).ending().map(|ending| &ending.outcome);
        matches!(outcome, Some(Outcome::Error(_) | Outcome::Timeout))
    }),
    ("killed", |report, row| report.run(row).is_killed()),
    ("owed", |report, row| report.is_owed(row)),
    ("pending", |report, row| report.rows[row].pending),
    ("settled", |report, row| report.rows[row].settled),
    ("collector", |report, row| {
        report.run(row).collector().is_some()
    }),
];

/// A set of the states that `is:` names. It is worked out once a report, not once a key.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct States(u16);

impl States {
    pub fn of(report: &Report, row: usize) -> Self {
        Self::such_that(|(_, holds)| holds(report, row))
    }

    fn such_that(holds: impl Fn(&(&str, Test)) -> bool) -> Self {
        Self(
            STATES
                .iter()
                .fold(0, |set, state| set << 1 | u16::from(holds(state))),
        )
    }
}

/// Appends the lower-cased text that a run is found by: its ids, requester, codes and label.
pub fn write_words(report: &Report, row: usize, words: &mut String) {
    let (run, start) = (report.run(row), words.len());
    let codes = report.codes_of(row).map(|code| -> &str { code.name() });
    let resumed_as = Some(&*run.run_id).filter(|_| run.run_id != run.id);
    for word in [&*run.id, &run.requester]
        .into_iter()
        .chain(resumed_as)
        .chain(codes)
    {
        words.extend([word, " "]);
    }
    words[start..].make_ascii_lowercase();
    words.push_str(&run.label.as_deref().unwrap_or_default().to_lowercase());
}

#[derive(Clone, Debug, PartialEq)]
enum Term {
    Text(String),
    AnyOf(States),
    Source(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    /// Each term, and whether it must hold or must not.
    terms: Vec<(Term, bool)>,
}

impl Filter {
    /// A term that is still being typed, such as `is:` or `!`, filters nothing.
    pub fn parse(text: &str) -> Result<Self> {
        ensure!(
            text.chars().count() <= MAX_CHARS,
            "a filter holds at most {MAX_CHARS} characters"
        );
        let mut terms = Vec::new();
        for word in text.to_lowercase().split_whitespace() {
            let (word, wanted) = word
                .strip_prefix('!')
                .map_or((word, true), |rest| (rest, false));
            let term = match word.split_once(':') {
                Some(("is" | "on", "")) => continue,
                None if word.is_empty() => continue,
                Some(("is", start)) => match States::such_that(|(name, _)| name.starts_with(start))
                {
                    States(0) => bail!("is: takes {}", STATES.map(|(name, _)| name).join(" ")),
                    states => Term::AnyOf(states),
                },
                Some(("on", source)) => Term::Source(source.to_owned()),
                _ => Term::Text(word.to_owned()),
            };
            terms.push((term, wanted));
        }
        Ok(Self { terms })
    }

    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    pub fn admits_source(&self, name: &str) -> bool {
        self.terms.iter().all(|(term, wanted)| match term {
            Term::Source(part) => name.to_lowercase().contains(part) == *wanted,
            _ => true,
        })
    }

    pub fn admits_row(&self, report: &Report, row: usize) -> bool {
        let mut words = String::new();
        write_words(report, row, &mut words);
        self.admits(&words, States::of(report, row))
    }

    /// As `admits_row`, for a caller that keeps each run's words and states.
    pub fn admits(&self, words: &str, states: States) -> bool {
        self.terms.iter().all(|(term, wanted)| match term {
            Term::Text(part) => words.contains(part) == *wanted,
            Term::AnyOf(any) => (any.0 & states.0 != 0) == *wanted,
            Term::Source(_) => true,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::support::clock::MINUTE;
    use crate::testing::*;

    fn matching(filter: &str) -> Vec<String> {
        let runs = [
            collector("stuck").yielded(MINUTE),
            announce("busy"),
            announce("old").settled(MINUTE),
        ];
        let (report, filter) = (report(up(), runs), Filter::parse(filter).unwrap());
        let rows = (0..3).filter(|&row| filter.admits_row(&report, row));
        rows.map(|row| report.run(row).name().to_owned()).collect()
    }

    #[test]
    fn every_term_must_hold() {
        assert_eq!(matching("U"), ["stuck", "busy"]);
        assert_eq!(matching("u is:run"), ["busy"]);
        assert_eq!(matching("collector-yielded"), ["stuck"]);
        assert_eq!(matching("is:stranded"), ["stuck"]);
        assert_eq!(matching("!is:collector !bus"), ["old"]);
        assert_eq!(matching("is: ! on:").len(), 3);
    }

    #[test]
    fn a_source_is_named_by_any_part() {
        let filter = Filter::parse("on:EU !on:eu-2").unwrap();
        assert_eq!(
            ["eu-1:/x", "eu-2:/x", "us:/x"].map(|name| filter.admits_source(name)),
            [true, false, false]
        );
    }

    #[test]
    fn an_unknown_state_lists_the_known_ones() {
        assert!(
            Filter::parse("is:lost")
                .unwrap_err()
                .to_string()
                .contains("stranded suspect")
        );
        assert!(
            Filter::parse(&"a".repeat(201))
                .unwrap_err()
                .to_string()
                .contains("at most 200")
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn negating_a_term_gives_the_other_runs(
            term in "[^!\\s:]{1,4}|is:(s|r|ok|owed|coll)", words in ".{0,30}", states: u16
        ) {
            let admits = |text: &str| Filter::parse(text).unwrap().admits(&words, States(states));
            prop_assert_ne!(admits(&term), admits(&format!("!{term}")));
        }

        #[test]
        fn another_term_never_widens_the_filter(
            one in "(!|is:|on:|.| ){0,8}", other in "(!|is:|on:|.| ){0,8}", words in ".{0,30}", states: u16
        ) {
            if let Ok(both) = Filter::parse(&format!("{one} {other}")) {
                let first = Filter::parse(&one).unwrap();
                prop_assert!(first.admits(&words, States(states)) || !both.admits(&words, States(states)));
            }
        }
    }
}
