//! The legend on the help page: what each word on the screen means.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::styled;
use super::text_page::TextPage;
use crate::model::Code;
use crate::present::facts::Tone;
use crate::present::state_words::StateWord;
use crate::tui::theme::Theme;

pub const COLUMN_WIDTH: usize = 52;
const WORD_WIDTH: usize = 13;

/// A word with its tone and its meaning.
type LegendEntry = (&'static str, Tone, &'static str);

const ACTIVITY: [LegendEntry; 12] = [
    ("model", Tone::Active, "it waits for the model's answer"),
    ("exec", Tone::Active, "a call of this tool is open"),
    (
        "read ×12",
        Tone::Warning,
        "the same call and result, 12 times",
    ),
    ("LAST", Tone::Quiet, "the time since it last moved"),
    ("PENDING", Tone::Quiet, "the unfinished runs under it"),
    ("$0.10", Tone::Quiet, "its cost, with the runs under it"),
    (
        "$0.10+",
        Tone::Quiet,
        "some of the cost is unknown; - if all",
    ),
    ("~$0.10", Tone::Quiet, "an estimate at API prices"),
    ("A MIN", Tone::Quiet, "what it has spent in the last minute"),
    ("~40s left", Tone::Quiet, "when a group is likely to end"),
    ("* 46s", Tone::Quiet, "on its swarm's critical path"),
    ("1 stuck", Tone::Bad, "a group's run stopped with no record"),
];

const HEADER: [LegendEntry; 5] = [
    (
        "starting",
        Tone::Waiting,
        "the gateway is up, but not ready",
    ),
    ("fresh", Tone::Quiet, "the monitor follows the store"),
    ("STALE", Tone::Bad, "the store cannot be read now"),
    ("FROZEN", Tone::Warning, "you have paused the monitor"),
    (
        "settled",
        Tone::Quiet,
        "a run that is over and needs nothing",
    ),
];

const INBOX_KINDS: [LegendEntry; 6] = [
    ("completion", Tone::Quiet, "a child's result"),
    ("lease", Tone::Quiet, "a result that a turn is reading"),
    ("wake", Tone::Quiet, "a promise to wake the parent"),
    ("queued turn", Tone::Quiet, "a turn that has not started"),
    ("input", Tone::Quiet, "a message that no turn has read"),
    ("event", Tone::Quiet, "a message in the engine's inbox"),
];

/// One block of lines for each part of the screen.
pub fn sections(theme: &Theme) -> Vec<Vec<Line<'static>>> {
    let mut sections = Vec::new();
    for words in StateWord::ALL.chunk_by(|one, next| one.column() == next.column()) {
        let column = words[0].column();
        let title = format!("{}: {}", <&str>::from(column), column.question());
        let entries = words
            .iter()
            .map(|word| (word.text(), word.tone(), word.meaning()));
        sections.push(section(theme, title, entries));
    }
    sections.push(section(theme, "Activity and cost".into(), ACTIVITY));
    sections.push(section(theme, "The header and the list".into(), HEADER));
    sections.push(section(theme, "KIND in the Inbox view".into(), INBOX_KINDS));
    sections
}

fn section(
    theme: &Theme,
    title: String,
    entries: impl IntoIterator<Item = LegendEntry>,
) -> Vec<Line<'static>> {
    let mut lines = vec![styled(title, Style::new().bold().underlined()).into()];
    for (word, tone, meaning) in entries {
        lines.push(
            vec![
                styled(format!("{word:WORD_WIDTH$}"), theme.tone(tone)),
                Span::raw(meaning),
            ]
            .into(),
        );
    }
    lines
}

/// Writes the codes of the findings. Their meanings are too long for columns.
pub fn codes(text_page: &mut TextPage) {
    text_page.gap();
    text_page.line(styled("Findings", Style::new().bold().underlined()));
    let width = Code::ALL
        .iter()
        .map(|code| code.name().len())
        .max()
        .unwrap_or(0)
        + 2;
    for code in Code::ALL {
        let name = text_page
            .theme
            .muted_text(format!("{:width$}", code.name()));
        text_page.indented(
            name,
            &format!("{}: {}", code.plain_cause().label(), code.meaning()),
            Style::new(),
        );
    }
}
