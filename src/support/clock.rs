//! Time as Unix milliseconds, and a clock that `--at` can stop.

use jiff::{Timestamp, tz::TimeZone};

/// An instant since the Unix epoch, or a span, in milliseconds.
pub type Millis = i64;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;
/// The end of the year 9998. Decoders clamp to it, so sums of times cannot overflow.
pub const END_OF_TIME: Millis = 253_370_764_799_000;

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

/// Reads Unix milliseconds or RFC 3339.
pub fn parse_instant(text: &str) -> Result<Millis, String> {
    text.parse::<Millis>()
        .ok()
        .or_else(|| Some(text.parse::<Timestamp>().ok()?.as_millisecond()))
        .filter(|at| (0..=END_OF_TIME).contains(at))
        .ok_or_else(|| "expected Unix milliseconds or RFC 3339, like 2026-12-25T14:02:11Z".into())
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
    fn an_instant_is_milliseconds_or_rfc_3339() {
        assert_eq!(parse_instant("1798214832325"), Ok(1_798_214_832_325));
        assert_eq!(parse_instant("1970-01-01T01:00:01+01:00"), Ok(1000));
        for bad in ["yesterday", "-5", "9223372036854775807", "2026-12-25"] {
            assert!(parse_instant(bad).is_err(), "{bad}");
        }
    }
}
