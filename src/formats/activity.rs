//! What runs are doing, what they have cost, and their logs.

use super::mirror::{Format, format_enum, format_struct};
use crate::model::activity::{
    Activity, CallResult, Doing, LogCursor, LogPage, Repetition, ToolCall, Usage, UsageScope,
};
use crate::support::clock::Millis;

format_struct! {
    ActivityV1 for Activity {
        doing: Option<DoingV1>,
        since: Option<Millis>,
        last_active_at: Option<Millis>,
        last_progress_at: Option<Millis>,
        repetition: Option<RepetitionV1>,
    }
}

format_enum! {
    DoingV1 for Doing {
        Tool { name: Box<str> },
        Model,
        Approval { tool: Box<str>, command: Box<str>, expires_at: Option<Millis> },
    }
}

format_struct! {
    RepetitionV1 for Repetition {
        tool: Box<str>,
        count: u32,
        since: Millis,
    }
}

format_struct! {
    UsageV1 for Usage {
        tool_calls: Option<u64>,
        input_tokens: Option<u64>,
        output_tokens: Option<u64>,
        cost_usd: Option<f64>,
    }
}

format_enum! {
    UsageScopeV1 for UsageScope {
        Running,
        All,
    }
}

format_struct! {
    LogCursorV1 for LogCursor {
        number: u64,
        transcript: String,
        position: u64,
    }
}

format_struct! {
    LogPageV1 for LogPage {
        calls: Vec<ToolCallV1>,
        next: LogCursorV1,
        has_more: bool,
        notes: Vec<String>,
    }
}

format_struct! {
    ToolCallV1 for ToolCall {
        number: u64,
        at: Option<Millis>,
        tool: String,
        arguments: String,
        result: CallResultV1,
    }
}

format_enum! {
    CallResultV1 for CallResult {
        Open,
        Answered { at: Option<Millis>, text: String, is_error: bool },
        Interrupted,
    }
}
