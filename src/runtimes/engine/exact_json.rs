//! Keeps the digits of a structured result. A `Value` holds 64 bits of a number, and rounds the rest.

use regex::{Captures, regex};
use serde::ser::{Error, SerializeMap};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Number, Value};

use crate::support::text;

/// Returns valid JSON on one line, if parsing it would change a number.
pub fn if_rounded(json: &str) -> Option<String> {
    let tokens = regex!(r#"(?<string>"(?:[^"\\]|\\.)*")|(?<number>-?[0-9][0-9.eE+-]*)|\s+"#);
    let mut numbers = tokens
        .captures_iter(json)
        .filter_map(|token| token.name("number"));
    numbers
        .any(|number| is_rounded(number.as_str()))
        .then(|| tokens.replace_all(json, compact_token).into())
}

fn is_rounded(written: &str) -> bool {
    let parsed = written.parse::<Number>().map(|number| number.to_string());
    let is_long_integer =
        !written.contains(['.', 'e', 'E']) && parsed.as_ref().is_ok_and(|parsed| parsed != written);
    is_long_integer
        || parsed.is_ok_and(|parsed| significant_digits(&parsed) != significant_digits(written))
}

fn significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['-', '.'], "").trim_matches('0').into()
}

/// Strings are escaped as in all our JSON, so that they are safe for a terminal.
fn compact_token(token: &Captures) -> String {
    let Some(string) = token.name("string") else {
        return token[0].trim().into();
    };
    let mut escaped = Vec::new();
    _ = text::write_json_line(
        &mut escaped,
        &string.as_str().parse::<Value>().unwrap_or_default(),
    );
    String::from_utf8_lossy(&escaped).trim_end().into()
}

/// The reply without each `structured` whose digits only its `structuredJson` can hold.
pub fn without_rounded(mut reply: Value) -> Value {
    let completed = reply.get_mut("completed").and_then(Value::as_array_mut);
    for fields in completed
        .into_iter()
        .flatten()
        .filter_map(Value::as_object_mut)
    {
        if fields.contains_key("structuredJson") {
            fields.shift_remove("structured");
        }
    }
    reply
}

/// Serializes a reply or a completion, with each `structured` as its `structuredJson` has it.
pub struct WithExactNumbers<'a>(pub &'a Value);

impl Serialize for WithExactNumbers<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = match self.0 {
            Value::Array(items) => return serializer.collect_seq(items.iter().map(Self)),
            Value::Object(fields) => fields,
            other => return other.serialize(serializer),
        };
        let mut map = serializer.serialize_map(None)?;
        for (name, value) in fields {
            match (name.as_str(), self.0["structuredJson"].as_str()) {
                ("structured", Some(json)) => {
                    let exact: &RawValue = serde_json::from_str(json).map_err(S::Error::custom)?;
                    map.serialize_entry(name, exact)?;
                }
                ("completed", _) => map.serialize_entry(name, &Self(value))?,
                _ => map.serialize_entry(name, value)?,
            }
        }
        map.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_json_that_would_lose_digits_is_kept_as_text() {
        assert_eq!(
            if_rounded(r#"[1, -2.50, 1e3, 0.1, 18446744073709551615, "123456789012345678901234"]"#),
            None
        );
        for number in [
            "123456789012345678901234",
            "100000000000000000000",
            "0.12345678901234567890123",
            "1e-999",
        ] {
            let json = format!("{{\n \"a b\u{9b}\": {number} }}");
            assert_eq!(
                if_rounded(&json),
                Some(format!(r#"{{"a b\u009b":{number}}}"#))
            );
        }
    }
}
