//! A call's arguments. Every error names its field, and a field that nobody took is an error.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::support::text::clip;

pub const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 512;
const DEFAULT_WAIT_SECONDS: f64 = 30.0;
const MAX_WAIT_SECONDS: f64 = 86_400.0;

pub struct Fields(Map<String, Value>);

impl Fields {
    pub fn new(arguments: Value) -> Result<Self> {
        match arguments {
            Value::Object(fields) => Ok(Self(fields)),
            Value::Null => Ok(Self(Map::new())),
            _ => bail!("the arguments must be a JSON object"),
        }
    }

    pub fn raw(&mut self, name: &str) -> Option<Value> {
        self.0.shift_remove(name)
    }

    /// `null` reads as absent.
    pub fn take<T: DeserializeOwned>(&mut self, name: &str, kind: &str) -> Result<Option<T>> {
        let value = serde_json::from_value(self.raw(name).unwrap_or_default());
        value.ok().with_context(|| format!("{name} must be {kind}"))
    }

    pub fn flag(&mut self, name: &str) -> Result<Option<bool>> {
        self.take(name, "true or false")
    }

    /// A blank text reads as absent.
    pub fn text(&mut self, name: &str) -> Result<Option<String>> {
        let text = self.take::<String>(name, "a string")?;
        let fits = text
            .as_ref()
            .is_none_or(|text| text.len() <= MAX_TEXT_BYTES);
        ensure!(
            fits,
            "{name} is over the limit of {} MiB",
            MAX_TEXT_BYTES >> 20
        );
        Ok(text.filter(|text| !text.trim().is_empty()))
    }

    /// A short text, which may become an argument or a variable.
    pub fn name(&mut self, name: &str) -> Result<Option<String>> {
        let text = self.text(name)?;
        let fits = text
            .as_ref()
            .is_none_or(|it| it.len() <= MAX_NAME_BYTES && !it.contains('\0'));
        ensure!(
            fits,
            "{name} must be at most {MAX_NAME_BYTES} bytes, with no NUL"
        );
        Ok(text)
    }

    pub fn number(&mut self, name: &str) -> Result<Option<f64>> {
        let number = self.take::<f64>(name, "a number")?;
        ensure!(
            number.is_none_or(|number| number >= 0.0),
            "{name} must not be negative"
        );
        Ok(number)
    }

    pub fn timeout(&mut self) -> Result<Duration> {
        let seconds = self
            .number("timeoutSeconds")?
            .unwrap_or(DEFAULT_WAIT_SECONDS);
        Ok(Duration::from_secs_f64(seconds.min(MAX_WAIT_SECONDS).abs()))
    }

    /// Takes an option of OpenClaw's for which the engine has one behaviour.
    pub fn only(&mut self, name: &str, honoured: Value) -> Result<()> {
        let given = self.raw(name).filter(|given| !given.is_null());
        ensure!(
            given.is_none_or(|given| given == honoured),
            "{name} can only be {honoured} in this engine"
        );
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        match self.0.iter().find(|(_, value)| !value.is_null()) {
            Some((name, _)) => bail!(
                "{} is not an argument that this tool supports",
                clip(name, 80)
            ),
            None => Ok(()),
        }
    }
}
