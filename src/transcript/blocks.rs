//! The content of a message as model APIs write it: a string, or a list of typed blocks.

use serde_json::Value;

use super::event::{CallEvent, ResultEvent};
use super::stream::Wanted;
use crate::storage::decode::field::Field;
use crate::storage::decode::json_objects;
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
    blocks: Vec<(Field<'a>, StoredBlock<'a>)>,
}

impl StoredBlock<'_> {
    /// Providers spell a block's type in camelCase or in snake_case. `types` are in lower case.
    fn has_type(&self, types: &[&str]) -> bool {
        let kind = self.r#type.text().unwrap_or_default();
        types.contains(&kind.replace('_', "").to_lowercase().as_str())
    }

    fn is_text(&self) -> bool {
        self.has_type(&["text", "inputtext", "outputtext"])
    }
}

impl<'a> Content<'a> {
    pub fn new(whole: Field<'a>) -> Self {
        let items = whole.items().into_iter();
        Self {
            whole,
            blocks: items
                .filter_map(|item| Some((item, item.part()?)))
                .collect(),
        }
    }

    fn blocks(&self) -> impl Iterator<Item = &StoredBlock<'a>> {
        self.blocks.iter().map(|(_, block)| block)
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
        let other_blocks = self.blocks.iter().filter(|(_, block)| !block.is_text());
        ResultEvent {
            call_id: call_id.text().map(Into::into),
            text: self.text(),
            left_out: other_blocks.fold(0, |sum, (block, _)| hash((sum, block.json()))),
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
