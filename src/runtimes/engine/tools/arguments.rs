//! Reads a call's arguments into the struct of its tool. Every error names the field.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::support::text::clip;

/// The limit for all the arguments of one `unstrand call`, as JSON.
pub const MAX_ARGUMENT_BYTES: u64 = 4 << 20;
pub const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 512;
const DEFAULT_WAIT_SECONDS: f64 = 30.0;
const MAX_WAIT_SECONDS: f64 = 86_400.0;
/// An error can quote the value that was wrong, so it is cut at this width.
const MAX_ERROR_COLUMNS: usize = 500;

/// A field that is `null` counts as absent, because some models fill in every field.
pub fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T> {
    let mut fields = into_fields(arguments)?;
    fields.retain(|_, value| !value.is_null());
    parse_fields(fields)
}

pub fn into_fields(arguments: Value) -> Result<Map<String, Value>> {
    match arguments {
        Value::Object(fields) => Ok(fields),
        Value::Null => Ok(Map::new()),
        _ => bail!("the arguments must be a JSON object"),
    }
}

pub fn parse_fields<T: DeserializeOwned>(fields: Map<String, Value>) -> Result<T> {
    serde_path_to_error::deserialize(Value::Object(fields))
        .map_err(|error| anyhow!("{}", clip(&error.to_string(), MAX_ERROR_COLUMNS)))
}

/// Reads a long text. A blank text counts as absent.
pub fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let text = String::deserialize(deserializer)?;
    if text.len() > MAX_TEXT_BYTES {
        let limit = MAX_TEXT_BYTES >> 20;
        return Err(Error::custom(format!(
            "it is over the limit of {limit} MiB"
        )));
    }
    Ok((!text.trim().is_empty()).then_some(text))
}

pub fn required_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    text(deserializer)?.ok_or_else(|| Error::custom("it must not be blank"))
}

/// Reads a short text. A blank text counts as absent.
pub fn name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let name = text(deserializer)?;
    if let Some(name) = &name {
        check_name(name).map_err(Error::custom)?;
    }
    Ok(name)
}

/// A name must be able to become a child's argument or environment variable.
pub fn check_name(name: &str) -> Result<()> {
    if name.len() > MAX_NAME_BYTES || name.contains('\0') {
        bail!("it must be at most {MAX_NAME_BYTES} bytes, with no NUL");
    }
    Ok(())
}

pub fn non_negative<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    let number = f64::deserialize(deserializer)?;
    if number < 0.0 {
        return Err(Error::custom("it must not be negative"));
    }
    // This turns -0.0 into 0.0.
    Ok(Some(number.abs()))
}

/// Turns a `timeoutSeconds` argument into the time to wait.
pub fn wait_timeout(seconds: Option<f64>) -> Duration {
    let seconds = seconds.unwrap_or(DEFAULT_WAIT_SECONDS);
    Duration::from_secs_f64(seconds.min(MAX_WAIT_SECONDS))
}
