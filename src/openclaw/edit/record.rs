//! Changes fields of a run's JSON record, and leaves every other value as it was written.
//!
//! Decoding and encoding again would not: half a surrogate pair has no Rust string.

use std::fmt;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

const WRAPPER: &str = "parentCompletion";

/// Paths are keys joined by dots, and start inside the wrapper where there is one.
#[derive(Clone)]
pub struct Record {
    json: String,
    is_wrapped: bool,
}

impl Record {
    pub fn parse(json: &str) -> Result<Self> {
        let members: Members =
            serde_json::from_str(json).context("its record is not a JSON object")?;
        Ok(Self {
            is_wrapped: members
                .get(WRAPPER)
                .is_some_and(|inner| inner.starts_with('{')),
            json: json.into(),
        })
    }

    pub fn json(&self) -> &str {
        &self.json
    }

    /// The JSON of a field that is present and not null.
    pub fn get(&self, path: &str) -> Option<&str> {
        let mut keys = self.keys(path).into_iter();
        let found = keys.try_fold(self.json(), |json, key| Members::of(json).get(key));
        found.filter(|&json| json != "null")
    }

    pub fn set(&mut self, path: &str, value: impl Serialize) {
        self.put(path, serde_json::to_string(&value).ok().as_deref());
    }

    /// OpenClaw tells an absent field from a null one.
    pub fn remove(&mut self, paths: &[&str]) {
        paths.iter().for_each(|path| self.put(path, None));
    }

    /// Sets a field to some JSON, or removes it.
    pub fn put(&mut self, path: &str, json: Option<&str>) {
        if let Some(changed) = with(&self.json, &self.keys(path), json) {
            self.json = changed;
        }
    }

    fn keys<'a>(&self, path: &'a str) -> Vec<&'a str> {
        let wrapper = self.is_wrapped.then_some(WRAPPER);
        wrapper.into_iter().chain(path.split('.')).collect()
    }
}

/// `None` where nothing changes.
fn with(object: &str, keys: &[&str], value: Option<&str>) -> Option<String> {
    let (key, deeper) = keys.split_first()?;
    let members = Members::of(object);
    let inner = match deeper {
        [] => value.map(str::to_owned),
        _ => Some(with(members.get(key).unwrap_or("{}"), deeper, value)?),
    };
    if inner.as_deref() == members.get(key) {
        return None;
    }
    let name = format!("\"{key}\"");
    let mut members = members.0;
    let place = members.iter().position(|(other, _)| *other == name);
    members.retain(|(other, _)| *other != name);
    if let Some(inner) = &inner {
        members.insert(place.unwrap_or(members.len()), (&name, inner));
    }
    let members: Vec<String> = members
        .iter()
        .map(|(key, value)| format!("{key}:{value}"))
        .collect();
    Some(format!("{{{}}}", members.join(",")))
}

/// An object's keys and values as they are written, in order.
#[derive(Default)]
struct Members<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Members<'a> {
    /// Anything but an object has none.
    fn of(json: &'a str) -> Self {
        serde_json::from_str(json).unwrap_or_default()
    }

    fn get(&self, key: &str) -> Option<&'a str> {
        let is_key = |written: &str| written.get(1..written.len() - 1) == Some(key);
        self.0
            .iter()
            .rfind(|(written, _)| is_key(written))
            .map(|(_, value)| *value)
    }
}

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            self.0.push((key.get(), value.get()));
        }
        Ok(self)
    }
}
