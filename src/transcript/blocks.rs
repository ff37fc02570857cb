//! The content of a message as model APIs write it: a string, or a list of typed blocks.

use serde_json::Value;

use super::event::{CallEvent, ResultEvent};
use super::stream::Wanted;
use crate::storage::decode::field::Field;
use crate::storage::decode::json_objects;
use crate::storage::decode::nested::Nested;
use crate::support::hash::hash;
use crate::support::js;

json_objects! {
    StoredBlock {
        r#type text id name arguments input content
        #[serde(rename = "tool_use_id")] tool_use_id
        #[serde(rename = "is_error")] is_error
    }
}

/// A message's content, split once into its blocks.
pub struct Content<'a> {
    whole: Field<'a>,
    blocks: Vec<StoredBlock<'a>>,
}

impl StoredBlock<'_> {
    /// Providers spell a block's type in camelCase or in snake_case. `types` are in lower case.
    fn has_type(&self, types: &[&str]) -> bool {
        let kind = self.r#type.text().unwrap_or_default();
        let letters = kind.bytes().filter(|&letter| letter != b'_');
        let lower_case = letters.map(|letter| letter.to_ascii_lowercase());
        types.iter().any(|name| lower_case.clone().eq(name.bytes()))
    }

    fn is_text(&self) -> bool {
        self.has_type(&["text", "inputtext", "outputtext"])
    }
}

impl<'a> Content<'a> {
    pub fn new(whole: Field<'a>) -> Self {
        let items: Vec<Nested<StoredBlock>> = whole.items_as();
        Self {
            whole,
            blocks: items.into_iter().filter_map(|item| item.0).collect(),
        }
    }

    fn blocks(&self) -> impl Iterator<Item = &StoredBlock<'a>> {
        self.blocks.iter()
    }

    pub fn text(&self) -> String {
        if let Some(text) = self.whole.text() {
            return text.into();
        }
        let texts: Vec<_> = self
            .blocks()
            .filter(|block| block.is_text())
            .filter_map(|block| block.text.text())
            .collect();
        texts.join("\n")
    }

    pub fn calls(&self, wanted: Wanted) -> Vec<CallEvent> {
        self.blocks()
            .filter(|block| block.has_type(&["toolcall", "tooluse", "functioncall"]))
            .filter_map(|block| {
                Some(CallEvent {
                    id: block.id.text().map(Into::into),
                    tool: block.name.short_text()?.into(),
                    arguments: match wanted {
                        Wanted::Everything => compact_arguments(block.arguments.or(block.input)),
                        Wanted::Usage => String::new(),
                    },
                    ..CallEvent::default()
                })
            })
            .collect()
    }

    /// The results that are blocks of this content.
    pub fn results(&self) -> Vec<ResultEvent> {
        self.blocks()
            .filter(|block| block.has_type(&["toolresult"]))
            .map(|block| Self::new(block.content).to_result(block.tool_use_id, block.is_error))
            .collect()
    }

    /// This whole content as the result of a call.
    pub fn to_result(&self, call_id: Field, is_error: Field) -> ResultEvent {
        let mut other_blocks = Vec::new();
        if !self.blocks().all(StoredBlock::is_text) {
            other_blocks = self.whole.items();
            other_blocks.retain(|item| {
                item.part()
                    .is_some_and(|block: StoredBlock| !block.is_text())
            });
        }
        ResultEvent {
            call_id: call_id.text().map(Into::into),
            text: self.text(),
            left_out: other_blocks
                .iter()
                .fold(0, |sum, block| hash((sum, block.json()))),
            is_error: is_error.flag() == Some(true),
            ..ResultEvent::default()
        }
    }
}

/// Some providers store the arguments as a string that holds JSON. Arguments that are nested too
/// deeply to parse are returned as they are stored.
pub fn compact_arguments(arguments: Field) -> String {
    let text = arguments.text();
    let json = text.as_deref().unwrap_or(arguments.json());
    match serde_json::from_str::<Value>(&js::replace_lone_surrogates(json)) {
        Ok(value) => value.to_string(),
        Err(_) => json.into(),
    }
}
