//! The format in which a run's text is stored and sent.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::mirror::{Format, format_enum, format_struct};
use crate::model::activity::Usage;
use crate::model::detail::{Answer, Chat, Detail, Origin, SessionRouting, TranscriptLine};
use crate::support::clock::Millis;

format_struct! {
    DetailV1 for Detail {
        task: String,
        result: Option<String>,
        model: Option<String>,
        cli_backend: Option<String>,
        schema: Option<Value>,
        answers: Vec<AnswerV1>,
        transcript: Vec<TranscriptLineV1>,
        #[serde(default)]
        usage: DetailUsageV1,
        raw: String,
        notes: Vec<String>,
        unread: bool,
        #[serde(default)]
        parent: SessionRoutingV1,
    }
}

/// Protocol 1 has no unknown numbers here. Unknown tokens are sent as no usage, and an unknown cost
/// as zero.
#[derive(Default, Serialize, Deserialize)]
pub struct DetailUsageV1(Option<KnownUsageV1>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct KnownUsageV1 {
    input_tokens: u64,
    output_tokens: u64,
    cost_usd: f64,
    #[serde(default)]
    tool_calls: Option<u64>,
}

impl Format<Usage> for DetailUsageV1 {
    fn encode(usage: &Usage) -> Self {
        let tokens = usage.input_tokens.zip(usage.output_tokens);
        Self(tokens.map(|(input_tokens, output_tokens)| KnownUsageV1 {
            input_tokens,
            output_tokens,
            cost_usd: usage.cost_usd.unwrap_or(0.0),
            tool_calls: usage.tool_calls,
        }))
    }

    fn decode(self) -> Usage {
        self.0.map_or_else(Usage::default, |known| Usage {
            tool_calls: known.tool_calls,
            input_tokens: Some(known.input_tokens),
            output_tokens: Some(known.output_tokens),
            cost_usd: (known.cost_usd > 0.0).then_some(known.cost_usd),
        })
    }
}

format_struct! {
    AnswerV1 for Answer {
        text: String,
        origin: OriginV1,
    }
}

format_enum! {
    #[serde(rename_all = "kebab-case")]
    OriginV1 for Origin {
        Operator,
        Record,
        StructuredOutput,
        YieldMessage,
        BeforeYield,
        LastText,
    }
}

format_struct! {
    TranscriptLineV1 for TranscriptLine {
        at: Option<Millis>,
        role: String,
        text: String,
    }
}

format_struct! {
    #[derive(Default)]
    SessionRoutingV1 for SessionRouting {
        agent: Option<String>,
        chat: Option<ChatV1>,
    }
}

format_struct! {
    ChatV1 for Chat {
        channel: String,
        to: String,
        account: Option<String>,
        thread: Option<String>,
    }
}
