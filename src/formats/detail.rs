//! A run's text.

use serde_json::Value;

use super::mirror::{Format, format_enum, format_struct};
use crate::model::detail::{Answer, Chat, Detail, Origin, SessionRouting, Usage, Utterance};
use crate::support::clock::Millis;

format_struct! {
    DetailV1 for Detail {
        task: String,
        result: Option<String>,
        model: Option<String>,
        cli_backend: Option<String>,
        schema: Option<Value>,
        answers: Vec<AnswerV1>,
        transcript: Vec<UtteranceV1>,
        usage: Option<DetailUsageV1>,
        raw: String,
        notes: Vec<String>,
        unread: bool,
        #[serde(default)]
        parent: SessionRoutingV1,
    }
}

format_struct! {
    #[serde(rename_all = "camelCase")]
    DetailUsageV1 for Usage {
        input_tokens: u64,
        output_tokens: u64,
        cost_usd: f64,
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
    UtteranceV1 for Utterance {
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
