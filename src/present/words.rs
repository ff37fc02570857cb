//! Short forms of texts, times and sizes.

use unicode_width::UnicodeWidthStr;

use super::facts::{Phrase, Tone};
use crate::model::Run;
use crate::support::clock::{DAY, HOUR, MINUTE, Millis, SECOND};
use crate::support::text::{self, span};

/// A run's name, shortened so that measuring its width is cheap.
pub fn name(run: &Run) -> String {
    match run.name() {
        key if run.is_session() && *key == *run.id => session(key),
        name => excerpt(name, 120),
    }
}

/// The last folder of the run's working directory.
pub fn project(run: &Run) -> Option<String> {
    let path = run.project()?.trim_end_matches('/');
    Some(excerpt(path.rsplit('/').next()?, 40))
}

/// The start of a text, filled with spaces to exactly this many columns.
pub fn padded(text: &str, columns: usize) -> String {
    let start = excerpt(text, columns);
    let spaces = " ".repeat(columns.saturating_sub(start.width()));
    start + &spaces
}

/// The start of a text, on one line.
pub fn excerpt(whole: &str, columns: usize) -> String {
    let start = &whole[..whole.floor_char_boundary(columns * 8)];
    text::clip(&text::line(start.trim()), columns).into_owned()
}

/// A duration that changes while it is shown, and so has no tenths of a second.
pub fn ticking(millis: Millis) -> String {
    match millis.max(0) / SECOND {
        seconds @ ..10 => format!("{seconds}s"),
        _ => span(millis),
    }
}

/// A duration with two units, such as `1m06s` or `2h15m`, for comparing runs.
pub fn exact(millis: Millis) -> String {
    match millis {
        ..MINUTE => span(millis),
        MINUTE..HOUR => format!("{}m{:02}s", millis / MINUTE, millis % MINUTE / SECOND),
        HOUR..DAY => format!("{}h{:02}m", millis / HOUR, millis % HOUR / MINUTE),
        _ => span(millis),
    }
}

/// The time until `at`, such as `in 42s` or `3m late`.
pub fn countdown(at: Option<Millis>, now: Millis) -> Phrase {
    match at {
        None => Tone::Quiet.of("-"),
        Some(at) if at >= now => Tone::Waiting.of(format!("in {}", ticking(at - now))),
        Some(at) => Tone::Warning.of(format!("{} late", ticking(now - at))),
    }
}

/// A number that is dimmed if it is zero.
pub fn number(number: usize, tone: Tone) -> Phrase {
    let tone = if number == 0 { Tone::Quiet } else { tone };
    tone.of(number.to_string())
}

/// A count such as `3 queued`, or an empty phrase for zero.
pub fn counted(number: usize, word: &str, tone: Tone) -> Phrase {
    match number {
        0 => Phrase::default(),
        _ => tone.of(format!("{number} {word}")),
    }
}

/// A session key without the common prefix, so `agent:main:cli` becomes `main:cli`.
pub fn session(key: &str) -> String {
    excerpt(key.strip_prefix("agent:").unwrap_or(key), 120)
}

pub fn size(bytes: u64) -> String {
    match bytes {
        ..1024 => format!("{bytes} B"),
        1024..0x10_0000 => format!("{} KiB", bytes >> 10),
        _ => format!("{} MiB", bytes >> 20),
    }
}

/// Shortens a path from the left, because its end is what distinguishes it from other paths.
pub fn tail(path: &str, columns: usize) -> String {
    match path.chars().count().saturating_sub(columns) {
        0 => path.to_owned(),
        _ if columns < 2 => String::new(),
        over => {
            let end: String = path.chars().skip(over + 1).collect();
            format!("…{}", &end[end.find('/').unwrap_or(0)..])
        }
    }
}

/// A bar of `cells` characters that is filled to `share`, from 0 to 1.
pub fn meter(share: f64, cells: usize) -> String {
    let filled = (share.clamp(0.0, 1.0) * cells as f64).round() as usize;
    "━".repeat(filled) + &"╌".repeat(cells - filled)
}

/// One character for each value, as high as its share of the greatest.
pub fn sparkline(values: &[f64]) -> String {
    const STEPS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let greatest = values.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    values
        .iter()
        .map(|value| STEPS[(value / greatest * 7.0).ceil() as usize])
        .collect()
}
