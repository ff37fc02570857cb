//! The formats in which requests and plans are stored and sent.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::detail::{AnswerV1, SessionRoutingV1};
use super::mirror::{Format, format_enum, format_struct};
use crate::model::Id;
use crate::model::admission::{Collected, CollectedStatus};
use crate::model::plan::{
    Action, AgentMessage, Call, Change, Edit, Effect, Intent, NextStep, Plan, Refusal, Request,
    Route, Step, StopCall, Touch,
};
use crate::support::clock::Millis;

format_struct! {
    RequestV1 for Request {
        intents: Vec<IntentV1>,
        stage: bool,
    }
}

format_struct! {
    #[serde(rename_all = "camelCase")]
    IntentV1 for Intent {
        action: ActionV1,
        id: Id,
        run_id: Id,
        answer: Option<AnswerV1>,
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<String>,
    }
}

format_enum! {
    #[serde(rename_all = "lowercase")]
    ActionV1 for Action {
        Admit,
        Kill,
        Redeliver,
        Resume,
        Dismiss,
        Retry,
        Send,
    }
}

format_struct! {
    PlanV1 for Plan {
        steps: Vec<StepV1>,
        refusals: Vec<RefusalV1>,
    }
}

format_struct! {
    StepV1 for Step {
        intent: IntentV1,
        label: String,
        route: RouteV1,
        touches: Vec<TouchV1>,
        calls: Vec<CallV1>,
        edits: Vec<EditV1>,
        candidates: Vec<AnswerV1>,
        risks: Vec<String>,
        effect: EffectV1,
        #[serde(default)]
        next: Vec<NextStepV1>,
    }
}

format_struct! {
    NextStepV1 for NextStep {
        action: ActionV1,
        id: Id,
        label: String,
        why: String,
    }
}

format_struct! {
    #[serde(rename_all = "camelCase")]
    RefusalV1 for Refusal {
        intent: IntentV1,
        label: String,
        why: String,
        needs_answer: bool,
    }
}

format_enum! {
    #[serde(rename_all = "lowercase")]
    RouteV1 for Route {
        Rpc,
        Edit,
        Staged,
        #[serde(rename = "engine")]
        Direct,
    }
}

format_struct! {
    TouchV1 for Touch {
        id: Id,
        label: String,
        change: ChangeV1,
    }
}

/// Any words are valid, so a new kind of change needs no new protocol.
#[derive(Serialize, Deserialize)]
pub struct ChangeV1(String);

impl Format<Change> for ChangeV1 {
    fn encode(change: &Change) -> Self {
        Self(change.to_string())
    }

    fn decode(self) -> Change {
        self.0.into()
    }
}

format_enum! {
    #[serde(tag = "call", rename_all = "kebab-case", rename_all_fields = "camelCase")]
    CallV1 for Call {
        Send {
            session: Id,
            message: AgentMessage,
            #[serde(default)]
            routing: SessionRoutingV1,
        },
        Steer {
            session: Id,
            message: AgentMessage,
            #[serde(default)]
            routing: SessionRoutingV1,
        },
        Inject {
            session: Id,
            message: AgentMessage,
            controller: Id,
            controller_agent: Option<String>,
        },
        Interrupt { session: Id, message: AgentMessage },
        Stop(stop: StopCallV1),
        SendAndAbort { session: Id, task_id: Option<Box<str>>, message: AgentMessage },
        RetryDelivery { task_id: Box<str> },
        DismissDelivery { task_id: Box<str> },
        #[serde(rename = "engine")]
        Direct,
    }
}

format_struct! {
    #[serde(rename_all = "camelCase")]
    StopCallV1 for StopCall {
        session: Id,
        run_id: Id,
        task_id: Option<Box<str>>,
        #[serde(default)]
        queued: bool,
        controller: Option<Id>,
        controller_agent: Option<String>,
        fallback_message: Option<AgentMessage>,
    }
}

format_enum! {
    #[serde(tag = "edit", rename_all = "kebab-case", rename_all_fields = "camelCase")]
    EditV1 for Edit {
        Admit { id: Id, text: String, record: Option<CollectedV1> },
        Kill { id: Id },
        Redrive { id: Id },
        Retire { id: Id },
        AcceptFailure { id: Id },
        CloseTasks { id: Id },
        Delete { id: Id },
    }
}

format_struct! {
    CollectedV1 for Collected {
        status: CollectedStatusV1,
        structured: Option<Value>,
        schema_error: Option<String>,
    }
}

format_enum! {
    #[serde(rename_all = "snake_case")]
    CollectedStatusV1 for CollectedStatus {
        Done,
        Failed,
        Timeout,
        Killed,
    }
}

format_enum! {
    #[serde(tag = "effect", rename_all = "kebab-case", rename_all_fields = "camelCase")]
    EffectV1 for Effect {
        Admitted {
            id: Id,
            #[serde(default)]
            parent_not_waiting: bool,
        },
        Stopped { ids: Vec<Id> },
        Resumed { id: Id, run_id: Id },
        Retried { id: Id, failed_at: Millis },
        Delivered { id: Id },
        #[serde(rename = "hurried")]
        ParentRevived { id: Id, parent: Id, run_id: Id },
        #[serde(rename = "heard")]
        MessageReceived {
            session: Id,
            text: String,
            #[serde(default)]
            reply_to_chat: bool,
        },
        Idle { session: Id },
        Redriven { ids: Vec<Id> },
        Settled { id: Id },
        Retired { id: Id },
    }
}
