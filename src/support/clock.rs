//! Time as Unix milliseconds, and a clock that `--at` can stop.

use jiff::{Timestamp, civil, tz::TimeZone};

/// An instant since the Unix epoch, or a span, in milliseconds.
pub type Millis = i64;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;
/// The end of the year 9998. Decoders clamp to it, so sums of times cannot overflow.
pub const END_OF_TIME: Millis = 253_370_764_799_000;
const MAX_SPAN_DAYS: i64 = 3650;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Clock {
    #[default]
    System,
    Fixed(Millis),
}

impl Clock {
    pub fn now(self) -> Millis {
        match self {
            Self::System => now(),
            Self::Fixed(at) => at,
        }
    }
}

pub fn now() -> Millis {
    Timestamp::now().as_millisecond()
}

/// Reads the argument of `--at`.
pub fn parse_instant(text: &str) -> Result<Millis, String> {
    let at = instant_from(text.trim(), now(), &TimeZone::system());
    at.filter(|at| (0..=END_OF_TIME).contains(at))
        .ok_or_else(|| {
            "expected a time ago like 1h, a local time like '2026-12-25 14:02:11', RFC 3339 or Unix milliseconds".into()
        })
}

fn instant_from(text: &str, now: Millis, zone: &TimeZone) -> Option<Millis> {
    if let Ok(millis) = text.parse() {
        // Ten digits are Unix seconds, which would mean January 1970 here.
        return (text.len() != 10).then_some(millis);
    }
    if let Ok(time) = text.parse::<Timestamp>() {
        return Some(time.as_millisecond());
    }
    if text.contains(':') {
        return local_instant(text, now, zone);
    }
    if let Some(date) = date_from(text) {
        return Some(zone.to_timestamp(date.into()).ok()?.as_millisecond());
    }
    if let Some(ahead) = text.strip_prefix('+') {
        return Some(now + ahead.parse::<Span>().ok()?.0);
    }
    let ago: Span = text.trim_end_matches(" ago").parse().ok()?;
    Some(now - ago.0)
}

/// `str::parse` would also accept an hour after the date, and ignore it.
fn date_from(text: &str) -> Option<civil::Date> {
    civil::Date::strptime("%Y-%m-%d", text).ok()
}

/// A time of day without a date means the last time that the clock showed it.
fn local_instant(text: &str, now: Millis, zone: &TimeZone) -> Option<Millis> {
    let (date, time) = text.rsplit_once([' ', 'T']).unwrap_or(("", text));
    let time = civil::Time::strptime("%H:%M", time)
        .or_else(|_| civil::Time::strptime("%H:%M:%S%.f", time))
        .ok()?;
    let time = match date.trim() {
        "" => {
            let now = zone.to_datetime(Timestamp::from_millisecond(now).ok()?);
            if time <= now.time() {
                now.date().to_datetime(time)
            } else {
                now.date().yesterday().ok()?.to_datetime(time)
            }
        }
        date => date_from(date)?.to_datetime(time),
    };
    Some(zone.to_timestamp(time).ok()?.as_millisecond())
}

/// The argument of `--since`: a length of time before now, or a time.
#[derive(Clone, Copy)]
pub enum Since {
    Ago(Span),
    At(Millis),
}

impl std::str::FromStr for Since {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        // Unix milliseconds have had 13 digits since 2001.
        let number = text.parse::<Millis>().ok();
        if text.starts_with('+')
            || number.is_some_and(|millis| (1..1_000_000_000_000).contains(&millis))
        {
            return Err("expected a time ago like 5m or 7d, or a date like 2026-12-25".into());
        }
        match text.parse() {
            Ok(span) if number.is_none() => Ok(Self::Ago(span)),
            _ => parse_instant(text).map(Self::At),
        }
    }
}

impl Since {
    pub fn time(self, now: Millis) -> Millis {
        match self {
            Self::Ago(span) => now - span.0,
            Self::At(time) => time,
        }
    }
}

/// The local date at this time, and the time when the next day begins.
pub fn local_day(at: Millis) -> Option<(civil::Date, Millis)> {
    let zone = TimeZone::system();
    let date = zone
        .to_datetime(Timestamp::from_millisecond(at).ok()?)
        .date();
    let next_day = zone.to_timestamp(date.tomorrow().ok()?.into()).ok()?;
    Some((date, next_day.as_millisecond()))
}

/// A length of time as people write it: `90s`, `1h 30m`, `2 days`, or a number of seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Millis);

impl Span {
    /// Reads a span that people think of in hours or days. There `90` seldom means 90 seconds.
    pub fn parse_long(text: &str) -> Result<Self, String> {
        match text.trim().parse::<f64>() {
            Ok(number) if number > 0.0 && number <= MAX_SPAN_DAYS as f64 => Err(format!(
                "{number} has no unit; write {number}d, {number}h or {number}s"
            )),
            _ => text.parse(),
        }
    }

    pub fn duration(self) -> std::time::Duration {
        std::time::Duration::from_millis(self.0.unsigned_abs())
    }
}

impl std::str::FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let written = || {
            let span = text.trim().parse::<jiff::Span>().ok()?;
            let exact = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours());
            Millis::try_from(exact.ok()?.as_millis()).ok()
        };
        let seconds = text.trim().parse::<u32>().ok();
        (seconds.map(|seconds| Millis::from(seconds) * SECOND))
            // `13:00:00` is a time of day, although it would parse as 13 hours.
            .or_else(|| written().filter(|_| !text.contains(':')))
            .filter(|span| (0..=MAX_SPAN_DAYS * DAY).contains(span))
            .map(Self)
            .ok_or_else(|| "expected a length of time, like 90s, 15m, 2h or 1d".into())
    }
}

impl<'de> serde::Deserialize<'de> for Span {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = match serde_json::Value::deserialize(from)? {
            serde_json::Value::String(text) => text,
            seconds => format!("{seconds}s"),
        };
        text.parse().map_err(serde::de::Error::custom)
    }
}

/// For a setting that is read by [`Span::parse_long`].
pub fn long_span<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Span, D::Error> {
    let text = match serde::Deserialize::deserialize(from)? {
        serde_json::Value::String(text) => text,
        number => number.to_string(),
    };
    Span::parse_long(&text).map_err(serde::de::Error::custom)
}

/// `14:02:11`, in the local zone.
pub fn time_of_day(at: Millis) -> String {
    local(at, "%H:%M:%S")
}

/// `2026-12-25 14:02:11`, in the local zone.
pub fn date_time(at: Millis) -> String {
    local(at, "%Y-%m-%d %H:%M:%S")
}

fn local(at: Millis, format: &str) -> String {
    Timestamp::from_millisecond(at).map_or_else(
        |_| at.to_string(),
        |time| {
            time.to_zoned_datetime(TimeZone::system())
                .strftime(format)
                .to_string()
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_is_read_as_people_write_it() {
        let spans = ["90", "90s", "1m 30s", "1.5 minutes"].map(str::parse);
        assert_eq!(spans.to_vec(), vec![Ok(Span(90 * SECOND)); 4]);
        assert_eq!("2d".parse(), Ok(Span(2 * DAY)));
        for bad in ["", "soon", "-5s", "1 month", "99999d"] {
            assert!(bad.parse::<Span>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_long_span_needs_a_unit_where_the_number_could_be_days() {
        for unclear in ["1", "90", " 365", "1.5"] {
            assert!(Span::parse_long(unclear).unwrap_err().contains("no unit"));
        }
        assert_eq!(Span::parse_long("90s"), Ok(Span(90 * SECOND)));
        assert_eq!(Span::parse_long("7776000"), Ok(Span(90 * DAY)));
    }

    #[test]
    fn an_instant_is_also_a_time_ago_or_a_local_time_as_we_print_it() {
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let now = DAY + 10 * HOUR;
        for (text, expected) in [
            ("1h", now - HOUR),
            ("90m ago", now - 90 * MINUTE),
            ("+2h", now + 2 * HOUR),
            ("1970-01-01 05:00:01", 3 * HOUR + SECOND),
            ("11:00:00", now - HOUR),
            ("13:00", now + HOUR - DAY),
            ("8:00", now - 4 * HOUR),
            ("1970-01-01 5:00", 3 * HOUR),
            ("1970-01-01T05:00:00.250", 3 * HOUR + 250),
            ("1970-01-02", DAY - 2 * HOUR),
        ] {
            assert_eq!(instant_from(text, now, &zone), Some(expected), "{text}");
        }
    }

    #[test]
    fn since_takes_a_time_of_day_as_it_is_printed_and_a_date() {
        let since = |text: &str| text.parse::<Since>().unwrap().time(now());
        assert_eq!(time_of_day(since("13:00:00")), "13:00:00");
        for (text, time) in [
            ("2026-12-25", "2026-12-25 00:00:00"),
            ("2026-12-25 08:00", "2026-12-25 08:00:00"),
            ("2026-12-25T08:00:09", "2026-12-25 08:00:09"),
        ] {
            assert_eq!(date_time(since(text)), time);
        }
        assert_eq!(since("1970-01-01T02:00:01+02:00"), 1000);
        for unclear in ["+1h", " +1h", "2026", "5", "2026-12-25 14", "2026-12-25T14"] {
            assert!(unclear.parse::<Since>().is_err(), "{unclear}");
        }
    }

    #[test]
    fn an_instant_is_milliseconds_or_rfc_3339() {
        assert_eq!(parse_instant("1798214832325"), Ok(1_798_214_832_325));
        assert_eq!(parse_instant("1970-01-01T01:00:01+01:00"), Ok(1000));
        for bad in ["yesterday", "-5", "9223372036854775807", "1798214832"] {
            assert!(parse_instant(bad).is_err(), "{bad}");
        }
    }
}
