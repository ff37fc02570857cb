//! Changes fields of a run's JSON record, and leaves every other value as it was written.
//!
//! Decoding the record and encoding it again would lose data. For example, a Rust string cannot
//! hold half of a surrogate pair.

use std::fmt;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

const WRAPPER: &str = "parentCompletion";

/// A path is keys joined by dots, and starts inside the wrapper object, if the record has one.
#[derive(Clone)]
pub struct RawRecord {
    json: String,
    is_wrapped: bool,
}

impl RawRecord {
    pub fn parse(json: &str) -> Result<Self> {
        let members: RawObject =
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
        let found = self
            .keys(path)
            .into_iter()
            .try_fold(self.json(), |json, key| RawObject::of(json).get(key));
        found.filter(|&json| json != "null")
    }

    pub fn set(&mut self, path: &str, value: impl Serialize) {
        self.put(path, serde_json::to_string(&value).ok().as_deref());
    }

    /// Removing is not setting to null, because OpenClaw tells the two apart.
    pub fn remove(&mut self, paths: &[&str]) {
        paths.iter().for_each(|path| self.put(path, None));
    }

    /// Removes the `known` fields of the object at `path`, and then sets `fields` there. Fields
    /// that a newer release has added stay.
    pub fn reset(&mut self, path: &str, known: &[&str], fields: &Value) {
        let mut object = RawObject::of(self.get(path).unwrap_or("{}"));
        object.0.retain(|(key, _)| !known.contains(&unquoted(key)));
        let mut json = object.json();
        for (key, value) in fields.as_object().into_iter().flatten() {
            if let Some(changed) = with_field(&json, &[key], Some(&value.to_string())) {
                json = changed;
            }
        }
        self.put(path, Some(&json));
    }

    /// Sets a field to some JSON, or removes the field.
    pub fn put(&mut self, path: &str, json: Option<&str>) {
        if let Some(changed) = with_field(&self.json, &self.keys(path), json) {
            self.json = changed;
        }
    }

    fn keys<'a>(&self, path: &'a str) -> Vec<&'a str> {
        let wrapper = self.is_wrapped.then_some(WRAPPER);
        wrapper.into_iter().chain(path.split('.')).collect()
    }
}

/// The object with the field at `keys` set or removed, or `None` if that changes nothing.
fn with_field(object: &str, keys: &[&str], value: Option<&str>) -> Option<String> {
    let (key, deeper) = keys.split_first()?;
    let members = RawObject::of(object);
    let inner = match deeper {
        [] => value.map(str::to_owned),
        _ => Some(with_field(members.get(key).unwrap_or("{}"), deeper, value)?),
    };
    if inner.as_deref() == members.get(key) {
        return None;
    }
    let name = format!("\"{key}\"");
    let mut members = members.0;
    let position = members.iter().position(|(other, _)| *other == name);
    members.retain(|(other, _)| *other != name);
    if let Some(inner) = &inner {
        members.insert(position.unwrap_or(members.len()), (&name, inner));
    }
    Some(RawObject(members).json())
}

fn unquoted(key: &str) -> &str {
    key.get(1..key.len() - 1).unwrap_or_default()
}

/// An object's keys and values as they are written, in order.
#[derive(Default)]
struct RawObject<'a>(Vec<(&'a str, &'a str)>);

impl<'a> RawObject<'a> {
    /// JSON that is not an object counts as an empty object.
    fn of(json: &'a str) -> Self {
        serde_json::from_str(json).unwrap_or_default()
    }

    fn get(&self, key: &str) -> Option<&'a str> {
        let member = self.0.iter().rfind(|(other, _)| unquoted(other) == key);
        member.map(|(_, value)| *value)
    }

    fn json(&self) -> String {
        let members = self.0.iter().map(|(key, value)| format!("{key}:{value}"));
        format!("{{{}}}", members.collect::<Vec<_>>().join(","))
    }
}

impl<'a> Deserialize<'a> for RawObject<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'a> Visitor<'a> for RawObject<'a> {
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
