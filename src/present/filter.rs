//! The filter: terms that must all hold, such as `review is:stranded !is:collector`.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use crate::model::{Code, Execution, Report, Run, Verdict};

pub const MAX_CHARS: usize = 200;
/// A shorter word, such as `db`, would be found in random ids by chance.
const MIN_PART_OF_ID: usize = 6;

type StateTest = fn(&Report, usize) -> bool;

const STATES: [(&str, StateTest); 19] = [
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
    ("failed", |report, row| report.run(row).has_failed()),
    ("killed", |report, row| report.run(row).is_killed()),
    ("silent", |report, row| {
        report.rows[row].code == Some(Code::Silent)
    }),
    ("looping", |report, row| {
        report.rows[row].code == Some(Code::Looping)
    }),
    ("approval", |report, row| {
        report.rows[row].code == Some(Code::NeedsApproval)
    }),
    ("cut-off", |report, row| {
        report.rows[row].cut_off_at.is_some()
    }),
    ("abandoned", |report, row| report.rows[row].abandoned),
    ("session", |report, row| report.run(row).is_session()),
    ("owed", |report, row| report.is_owed(row)),
    ("pending", |report, row| report.rows[row].pending),
    ("settled", |report, row| report.rows[row].settled),
    ("collector", |report, row| {
        report.run(row).collector().is_some()
    }),
];

/// A set of the states that `is:` names. The monitor keeps one for each run, so that a key press
/// does not test the states again.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct States(u32);

impl States {
    pub fn of(report: &Report, row: usize) -> Self {
        Self::select(|_, test| test(report, row))
    }

    /// The states whose names start with this text. There is at least one.
    fn starting_with(start: &str) -> Result<Self> {
        match Self::select(|name, _| name.starts_with(start)) {
            Self(0) => bail!("is: takes {}", STATES.map(|(name, _)| name).join(" ")),
            states => Ok(states),
        }
    }

    fn select(is_member: impl Fn(&str, StateTest) -> bool) -> Self {
        let mut bits = 0;
        for (name, test) in STATES {
            bits = bits << 1 | u32::from(is_member(name, test));
        }
        Self(bits)
    }
}

/// Appends the text that a run is found by, in lower case. The first line is its group. The rest
/// has its codes, its label, its error, its project, and each part of an id that is a name.
pub fn write_words(report: &Report, row: usize, words: &mut String) {
    let run = report.run(row);
    if let Some(group) = run.group() {
        words.push_str(&group.to_lowercase().replace('\n', " "));
    }
    words.push('\n');
    let start = words.len();
    for id in [&run.id, &run.requester] {
        words.extend([without_random_end(id), " "]);
    }
    for code in report.codes_of(row) {
        words.extend([code.name(), " "]);
    }
    words[start..].make_ascii_lowercase();
    let project = super::words::project(run);
    for text in [run.label.as_deref(), run.error(), project.as_deref()]
        .into_iter()
        .flatten()
    {
        words.extend([&text.to_lowercase(), " "]);
    }
}

fn without_random_end(id: &str) -> &str {
    match digits_at_end(id) {
        Some(end) if end.len() > 2 * MIN_PART_OF_ID => &id[..id.len() - end.len()],
        _ => id,
    }
}

/// The text after the last colon, if that has only the characters of a random id.
fn digits_at_end(text: &str) -> Option<&str> {
    let end = text.rsplit(':').next()?;
    let is_digit = |byte: u8| byte.is_ascii_hexdigit() || b"-_".contains(&byte);
    end.bytes().all(is_digit).then_some(end)
}

fn is_part_of_id(part: &str, run: &Run) -> bool {
    let ids = [&run.id, &run.run_id, &run.requester];
    ids.iter().any(|id| id.contains(part))
}

#[derive(Clone, Debug, PartialEq)]
enum Term {
    Text(String),
    /// Text that can also be a part of a random id, which the words leave out.
    TextOrId(String),
    AnyOf(States),
    /// The whole first line of the words, so that a remedy for one group reaches no other.
    Group(String),
    Source(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    /// Each term, and whether it must hold or must not.
    terms: Vec<(Term, bool)>,
}

impl Filter {
    /// Reads a command's filter. An empty or ambiguous term is refused, because an unset shell
    /// variable would otherwise select runs that nobody meant.
    pub fn parse(text: &str) -> Result<Self> {
        let filter = Self::parse_while_typing(text)?;
        for word in text.to_lowercase().split_whitespace() {
            let term = word.strip_prefix('!').unwrap_or(word);
            ensure!(!is_unfinished(term), "{word:?} has no value");
            ensure!(
                term.chars().any(|letter| !letter.is_ascii_punctuation()),
                "{word:?} has no letter or digit"
            );
            if let Some(start) = term.strip_prefix("is:") {
                let mut names = STATES.map(|(name, _)| name).to_vec();
                names.retain(|name| name.starts_with(start));
                ensure!(
                    names.len() == 1,
                    "{word:?} is ambiguous; it could be {}",
                    names.join(" or ")
                );
            }
        }
        ensure!(!filter.is_empty(), "it has no words");
        Ok(filter)
    }

    /// Reads the monitor's prompt. There, a term such as `is:` or `!` filters nothing yet.
    pub fn parse_while_typing(text: &str) -> Result<Self> {
        ensure!(
            text.chars().count() <= MAX_CHARS,
            "a filter holds at most {MAX_CHARS} characters"
        );
        let mut terms = Vec::new();
        for word in text.to_lowercase().split_whitespace() {
            let wanted = !word.starts_with('!');
            let word = word.strip_prefix('!').unwrap_or(word);
            if is_unfinished(word) {
                continue;
            }
            let term = match word.split_once(':') {
                Some(("is", start)) => Term::AnyOf(States::starting_with(start)?),
                Some(("on", source)) => Term::Source(source.to_owned()),
                Some(("group", group)) => Term::Group(format!("{group}\n")),
                _ if word.len() >= MIN_PART_OF_ID && digits_at_end(word).is_some() => {
                    Term::TextOrId(word.to_owned())
                }
                _ => Term::Text(word.to_owned()),
            };
            terms.push((term, wanted));
        }
        Ok(Self { terms })
    }

    /// A filter ignores case, so one `group:` term can name two groups. A command refuses that.
    pub fn ensure_groups_are_unambiguous(&self, sources: &[(String, &Report)]) -> Result<()> {
        for (term, _) in &self.terms {
            let Term::Group(line) = term else {
                continue;
            };
            let groups: BTreeSet<&str> = sources
                .iter()
                .filter(|(name, _)| self.admits_source(name))
                .flat_map(|(_, report)| &report.rows)
                .filter_map(|row| row.run.group())
                .filter(|group| group.to_lowercase() == line.trim_end())
                .collect();
            ensure!(
                groups.len() <= 1,
                "\"group:{}\" is ambiguous, because a filter ignores case: it matches {groups:?}. \
                 `kill` and `retry` take an exact name with --group",
                line.trim_end()
            );
        }
        Ok(())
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
        self.admits(report.run(row), &words, States::of(report, row))
    }

    /// Like [`Self::admits_row`], for a caller that keeps each run's words and states.
    pub fn admits(&self, run: &Run, words: &str, states: States) -> bool {
        self.terms.iter().all(|(term, wanted)| match term {
            Term::Text(part) => words.contains(part) == *wanted,
            Term::TextOrId(part) => (words.contains(part) || is_part_of_id(part, run)) == *wanted,
            Term::AnyOf(any) => (any.0 & states.0 != 0) == *wanted,
            Term::Group(line) => words.starts_with(line) == *wanted,
            Term::Source(_) => true,
        })
    }
}

fn is_unfinished(term: &str) -> bool {
    matches!(term, "" | "is:" | "on:" | "group:")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::{Outcome, Run};
    use crate::support::clock::MINUTE;
    use crate::testing::*;

    fn failed(name: &str, error: &str) -> Run {
        let mut run = announce(name).settled(MINUTE);
        if let Execution::Ended(ending) = &mut run.execution {
            ending.outcome = Outcome::Error(Some(error.into()));
        }
        run
    }

    fn matching(filter: &str) -> Vec<String> {
        let runs = [
            collector("stuck").yielded(MINUTE),
            announce("busy"),
            announce("old").settled(MINUTE),
            failed("red", "Rate LIMIT reached"),
        ];
        let report = report(up(), runs);
        let filter = Filter::parse_while_typing(filter).unwrap();
        let rows = (0..report.runs().len()).filter(|&row| filter.admits_row(&report, row));
        rows.map(|row| report.run(row).name().to_owned()).collect()
    }

    #[test]
    fn every_term_must_hold() {
        assert_eq!(matching("U"), ["stuck", "busy"]);
        assert_eq!(matching("u is:run"), ["busy"]);
        assert_eq!(matching("collector-yielded"), ["stuck"]);
        assert_eq!(matching("is:stranded"), ["stuck"]);
        assert_eq!(matching("!is:collector !bus"), ["old", "red"]);
        assert_eq!(matching("is: ! on: group:").len(), 4);
    }

    #[test]
    fn a_failure_is_found_by_its_error_and_a_group_by_its_whole_id() {
        assert_eq!(matching("limit"), ["red"]);
        assert_eq!(matching("is:failed"), ["red"]);
        assert_eq!(matching("group:G"), ["stuck"]);
        assert!(matching("group:stuck").is_empty());
    }

    #[test]
    fn a_short_word_is_not_found_in_a_random_id_and_punctuation_is_refused() {
        let run = Run {
            id: "35d4ad9d-0fdb-4b84-a0d0-62e5a783a7d0".into(),
            requester: "agent:ops:subagent:58214914-06db-4080-a101-d0686612f40b".into(),
            ..announce("web")
        };
        let report = report(up(), [run]);
        let admits = |text| Filter::parse(text).unwrap().admits_row(&report, 0);
        assert!(!admits("db"));
        for text in ["web", "ops", "35d4ad", "a783a7d0", "subagent:58214914"] {
            assert!(admits(text), "{text}");
        }
        assert!(Filter::parse("-").is_err());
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
            term in "[^!\\s:]{1,4}|is:(s|r|ok|owed|coll)", words in ".{0,30}", states: u32
        ) {
            let admits = |text: &str| Filter::parse_while_typing(text).unwrap().admits(&Run::default(), &words, States(states));
            prop_assert_ne!(admits(&term), admits(&format!("!{term}")));
        }

        #[test]
        fn another_term_never_widens_the_filter(
            one in "(!|is:|on:|.| ){0,8}", other in "(!|is:|on:|.| ){0,8}", words in ".{0,30}", states: u32
        ) {
            if let Ok(both) = Filter::parse_while_typing(&format!("{one} {other}")) {
                let first = Filter::parse_while_typing(&one).unwrap();
                prop_assert!(first.admits(&Run::default(), &words, States(states)) || !both.admits(&Run::default(), &words, States(states)));
            }
        }
    }
}
