//! A field of a record that JavaScript wrote. One of the wrong type reads as absent.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde_json::value::RawValue;

use crate::support::clock::{END_OF_TIME, Millis};
use crate::support::js;

/// Labels and error messages are kept in memory up to this many bytes.
pub const MAX_SHORT_TEXT: usize = 1024;

/// A JSON value that is parsed only when it is asked for, so its size and depth do not matter.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(transparent)]
pub struct Field<'a>(#[serde(borrow)] Option<&'a RawValue>);

pub fn object<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    if !json.trim_start().starts_with('{') {
        return Err("it is not a JSON object".into());
    }
    serde_json::from_str(json).map_err(|error| format!("it is not valid JSON ({error})"))
}

pub fn shorten(text: &str) -> Box<str> {
    text[..text.floor_char_boundary(MAX_SHORT_TEXT)].into()
}

impl<'a> Field<'a> {
    pub fn json(self) -> &'a str {
        self.0.map_or("null", RawValue::get)
    }

    pub fn is_set(self) -> bool {
        self.0.is_some()
    }

    pub fn or(self, other: Self) -> Self {
        Self(self.0.or(other.0))
    }

    pub fn flag(self) -> Option<bool> {
        self.json().parse().ok()
    }

    pub fn number(self) -> Option<f64> {
        // Nearly every number is a count or a time, and an integer is parsed much faster.
        let json = self.0?.get();
        (json.parse().map(|whole: i64| whole as f64))
            .or_else(|_| json.parse())
            .ok()
    }

    pub fn count(self) -> u32 {
        self.number().unwrap_or(0.0) as u32
    }

    pub fn time(self) -> Option<Millis> {
        Some((self.number()? as Millis).clamp(0, END_OF_TIME))
    }

    /// A time that is written as text, such as `2027-01-01T05:11:50.427Z`.
    pub fn iso_time(self) -> Option<Millis> {
        let at: jiff::Timestamp = self.text()?.parse().ok()?;
        Some(at.as_millisecond().clamp(0, END_OF_TIME))
    }

    /// A cost. Runtimes write zero for a model that has no price, so zero is absent too.
    pub fn dollars(self) -> Option<f64> {
        Some(self.number().filter(|cost| *cost > 0.0)?.min(1e12))
    }

    /// An empty string is absent too.
    pub fn text(self) -> Option<Cow<'a, str>> {
        let inside = self.json().strip_prefix('"')?.strip_suffix('"')?;
        match inside {
            "" => None,
            _ if inside.contains('\\') => {
                serde_json::from_str(&js::replace_lone_surrogates(self.json())).ok()
            }
            _ => Some(inside.into()),
        }
    }

    pub fn short_text(self) -> Option<Box<str>> {
        Some(shorten(&self.text()?))
    }

    pub fn is(self, word: &str) -> bool {
        self.text().is_some_and(|text| text == word)
    }

    /// Reads a string as the name of an enum variant.
    pub fn variant<T: for<'any> Deserialize<'any>>(self) -> Option<T> {
        let word = self.text()?;
        T::deserialize(IntoDeserializer::<serde::de::value::Error>::into_deserializer(&*word)).ok()
    }

    /// Reads a nested object.
    pub fn part<T: Deserialize<'a>>(self) -> Option<T> {
        object(self.0?.get()).ok()
    }

    /// The items of an array. Any other value has none.
    pub fn items(self) -> Vec<Self> {
        self.items_as()
    }

    pub fn items_as<T: Deserialize<'a>>(self) -> Vec<T> {
        // An error is slow to make, because it quotes the value.
        let array = Some(self.json()).filter(|json| json.starts_with('['));
        let items = array.and_then(|json| serde_json::from_str(json).ok());
        items.unwrap_or_default()
    }
}
