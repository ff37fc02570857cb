//! Decodes transcript events, OpenClaw's and Claude Code's alike.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::model::detail::{Usage, Utterance};
use crate::support::clock::{self, Millis};
use crate::support::js;
use crate::support::text::count;

/// Only the end of a transcript is read: this many events, or this many bytes.
pub const MAX_EVENTS: usize = 2000;
pub const MAX_BYTES: usize = 16 << 20;
/// An utterance is cut here for display. Answers are recovered from the whole of it.
const MAX_SHOWN_BYTES: usize = 16 << 10;

#[derive(Debug, PartialEq)]
pub struct Event {
    pub at: Option<Millis>,
    pub act: Act,
}

#[derive(Debug, PartialEq)]
pub enum Act {
    Heard(String),
    Said(String),
    Called { tool: String, arguments: Value },
    Got(String),
}

#[derive(Default)]
pub struct Transcript {
    /// Oldest first.
    pub events: Vec<Event>,
    pub usage: Option<Usage>,
    pub cli_backend: Option<String>,
    /// Its start was not read.
    pub is_partial: bool,
    pub undecodable: usize,
}

impl Transcript {
    /// Reads the end of a file that has an event on each line.
    pub fn of_file(path: &Path) -> Result<Self> {
        let read = || {
            ensure!(path.metadata()?.is_file(), "it is not a file");
            let (mut file, mut bytes) = (File::open(path)?, Vec::new());
            let skipped = file.metadata()?.len().saturating_sub(MAX_BYTES as u64);
            file.seek(SeekFrom::Start(skipped))?;
            file.take(MAX_BYTES as u64).read_to_end(&mut bytes)?;
            Ok(Self::of_lines(&bytes, skipped > 0))
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn of_lines(bytes: &[u8], starts_midway: bool) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let mut lines = text.lines();
        if starts_midway {
            lines.next();
        }
        let newest: Vec<&str> = lines.by_ref().rev().take(MAX_EVENTS).collect();
        let mut transcript = Self {
            is_partial: starts_midway || lines.next().is_some(),
            ..Self::default()
        };
        newest
            .into_iter()
            .rev()
            .for_each(|line| transcript.push(line));
        transcript
    }

    pub fn push(&mut self, json: &str) {
        let Ok(event) = serde_json::from_str::<Value>(&js::mend(json)) else {
            self.undecodable += usize::from(!json.trim().is_empty());
            return;
        };
        // Claude Code's own sub-agents and reminders.
        if event["isSidechain"] == true || event["isMeta"] == true {
            return;
        }
        let message = &event["message"];
        let written = event["timestamp"]
            .as_str()
            .and_then(|at| clock::parse_instant(at).ok());
        let at = written
            .or(message["timestamp"].as_i64())
            .map(|at| at.clamp(0, clock::END_OF_TIME));
        self.events
            .extend(acts(message).into_iter().map(|act| Event { at, act }));
        if message["api"] == "cli" {
            self.cli_backend = message["provider"].as_str().map(Into::into);
        }
        let usage = &message["usage"];
        if let (Some(input), Some(output)) = (usage["input"].as_u64(), usage["output"].as_u64()) {
            let total = self.usage.get_or_insert_default();
            total.input_tokens = total.input_tokens.saturating_add(input);
            total.output_tokens = total.output_tokens.saturating_add(output);
            total.cost_usd += usage["cost"]["total"].as_f64().unwrap_or(0.0);
        }
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        let partial = "only the end of its transcript was read, and the usage is for that part";
        let skipped = format!(
            "{} could not be decoded",
            count(self.undecodable, "transcript event")
        );
        [
            self.is_partial.then(|| partial.to_owned()),
            (self.undecodable > 0).then_some(skipped),
        ]
        .into_iter()
        .flatten()
    }
}

fn acts(message: &Value) -> Vec<Act> {
    let speech = match message["role"].as_str() {
        Some("user") => Act::Heard,
        Some("assistant") => Act::Said,
        Some("toolResult") => Act::Got,
        _ => return Vec::new(),
    };
    let text = Some(text_of(&message["content"])).filter(|text| !text.is_empty());
    let blocks = message["content"].as_array().into_iter().flatten();
    text.map(speech)
        .into_iter()
        .chain(blocks.filter_map(tool_act))
        .collect()
}

fn text_of(content: &Value) -> String {
    let blocks = content.as_array().into_iter().flatten();
    let texts = blocks
        .filter(|block| block["type"] == "text")
        .map(|block| &block["text"]);
    let texts: Vec<&str> = texts.chain([content]).filter_map(Value::as_str).collect();
    texts.join("\n")
}

fn tool_act(block: &Value) -> Option<Act> {
    match block["type"]
        .as_str()?
        .replace('_', "")
        .to_lowercase()
        .as_str()
    {
        "toolresult" => Some(Act::Got(text_of(&block["content"]))),
        "toolcall" | "tooluse" | "functioncall" => {
            let given = block.get("arguments").unwrap_or(&block["input"]);
            let encoded = given
                .as_str()
                .and_then(|json| serde_json::from_str(&js::mend(json)).ok());
            Some(Act::Called {
                tool: block["name"]
                    .as_str()?
                    .trim_start_matches("mcp__openclaw__")
                    .into(),
                arguments: encoded.unwrap_or_else(|| given.clone()),
            })
        }
        _ => None,
    }
}

impl Event {
    pub fn arguments_of(&self, wanted: &str) -> Option<&Value> {
        match &self.act {
            Act::Called { tool, arguments } if tool == wanted => Some(arguments),
            _ => None,
        }
    }

    pub fn utterance(&self) -> Utterance {
        let (role, text) = match &self.act {
            Act::Heard(text) => ("user", text),
            Act::Said(text) => ("assistant", text),
            Act::Called { tool, arguments } => ("call", &format!("{tool} {arguments}")),
            Act::Got(text) => ("result", text),
        };
        let (shown, rest) = text.split_at(text.floor_char_boundary(MAX_SHOWN_BYTES));
        Utterance {
            at: self.at,
            role: role.into(),
            text: match rest.len() {
                0 => shown.into(),
                more => format!("{shown} [and {}]", count(more, "more byte")),
            },
        }
    }
}
