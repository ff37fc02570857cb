//! Makes a plan's calls, and asks our questions, with the gateway's methods.
//!
//! Most refusals come inside a reply that says `ok`. A success proves nothing, so the caller waits
//! for the step's effect.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::client::{GatewayClient, GatewayRefusal, Scope};
use crate::model::detail::{Chat, SessionRouting};
use crate::model::plan::native::openclaw::{GatewayCall, StopCall};
use crate::model::plan::{AgentMessage, CallError, MAX_ANSWER_BYTES};
use crate::runtimes::openclaw::CANCEL_REASON;

/// The id of a turn whose reply goes to a chat starts with this, so that any operator recognises it.
const CHAT_TURN_PREFIX: &str = "unstrand-chat-";
/// A side question starts a run that has no tools and adds nothing to the transcript. When the run
/// ends, OpenClaw takes the transcript's last reply as the result.
const SIDE_QUESTION: &str = "/btw Reply with the word OK.";

/// Journals a request. The request is sent only if this succeeds.
pub type Before<'a> = &'a mut dyn FnMut(&str) -> Result<()>;

/// Makes the calls of one step, in order. An error with a known outcome is a [`CallError`].
pub fn perform(
    client: &mut GatewayClient,
    calls: &[GatewayCall],
    before: Before,
    keep_waiting: &dyn Fn() -> bool,
) -> Result<()> {
    let mut step = StepCalls {
        client,
        before,
        keep_waiting,
        has_acted: false,
    };
    for call in calls {
        if let Err(error) = step.perform(call) {
            let changed_nothing = !step.has_acted && error.is::<GatewayRefusal>();
            if changed_nothing {
                bail!(CallError::Declined(format!("{error:#}")));
            }
            return Err(error);
        }
        step.has_acted = true;
    }
    Ok(())
}

/// Aborts a turn, whichever device has started it.
pub fn abort(client: &mut GatewayClient, before: Before, params: Value) -> Result<Value> {
    let reply = client.call("sessions.abort", params.clone());
    if !reply.as_ref().is_err_and(is_unauthorized) {
        return reply;
    }
    before("sessions.abort again with operator.admin, because another device started the turn")?;
    client
        .with_scope(Scope::Admin)?
        .call("sessions.abort", params)
}

/// Aborts a turn that the gateway itself has started in the session, as for an announcement.
pub fn abort_own_turn(client: &mut GatewayClient, session: &str) -> Result<()> {
    match client.call("sessions.abort", json!({"key": session})) {
        // The only turn is that of a spawn, which belongs to another device. A cancel ends that turn.
        Err(error) if is_unauthorized(&error) => Ok(()),
        reply => reply.map(drop),
    }
}

fn is_unauthorized(error: &anyhow::Error) -> bool {
    let refusal = error.downcast_ref::<GatewayRefusal>();
    refusal.is_some_and(|refusal| refusal.message == "unauthorized")
}

/// The calls of one step while they are being made.
struct StepCalls<'a> {
    client: &'a mut GatewayClient,
    before: Before<'a>,
    keep_waiting: &'a dyn Fn() -> bool,
    /// The gateway has accepted a request of this step.
    has_acted: bool,
}

/// How a request to cancel a run ended.
enum Cancellation {
    Accepted,
    /// This gateway has no such call for the run.
    Unavailable,
    Declined(String),
}

impl StepCalls<'_> {
    fn perform(&mut self, call: &GatewayCall) -> Result<()> {
        match call {
            GatewayCall::Send {
                session,
                message,
                routing,
            } => match &routing.chat {
                Some(chat) => self.send_with_reply_to_chat(session, message, routing, chat),
                None if routing.queued => self.queue_turn(session, message, routing),
                None => self.start_turn("sessions.send", session, message, routing),
            },
            GatewayCall::Steer {
                session,
                message,
                routing,
            } => match routing.chat {
                Some(_) => self.steer_with_reply_to_chat(session, message, routing),
                None => self.start_turn("sessions.steer", session, message, routing),
            },
            GatewayCall::Inject {
                session,
                message,
                controller,
                controller_agent,
            } => self.inject(session, message, controller, controller_agent.as_deref()),
            GatewayCall::Interrupt {
                session,
                work_session,
                ..
            } => {
                let session = work_session.as_ref().unwrap_or(session);
                (self.before)(&format!("sessions.abort {session}"))?;
                // If the turn has just ended by itself, the result is still delivered.
                abort(self.client, self.before, json!({"key": session})).map(drop)
            }
            GatewayCall::RecordAnswer {
                session,
                text,
                fallback,
            } => self.record_answer(session, text, fallback.as_deref()),
            GatewayCall::Stop(stop) => self.stop(stop),
            GatewayCall::SendAndAbort {
                session,
                task_id,
                message,
            } => {
                // This records our reason in the task. The kill works without it.
                self.cancel_task(task_id.as_deref())?;
                self.send_and_abort(session, message)
            }
            GatewayCall::RetryDelivery { task_id } => self.change_delivery("tasks.retry", task_id),
            // After a message with the result, this call only tidies the child's row.
            GatewayCall::DismissDelivery { .. }
                if self.has_acted && !self.client.offers("tasks.dismiss") =>
            {
                Ok(())
            }
            GatewayCall::DismissDelivery { task_id } => {
                self.change_delivery("tasks.dismiss", task_id)
            }
            GatewayCall::ForgetAnswer { .. } | GatewayCall::KeepStopped { .. } => {
                bail!("this call is not one request to a gateway")
            }
        }
    }

    /// The error for a request that the gateway turned down inside a reply.
    fn declined(&self, why: String) -> anyhow::Error {
        if self.has_acted {
            anyhow::Error::msg(why)
        } else {
            CallError::Declined(why).into()
        }
    }

    /// Journals the start of a turn. The idempotency key that it returns becomes the turn's run id.
    fn journal_turn(&mut self, method: &str, session: &str) -> Result<String> {
        let run_id = uuid::Uuid::new_v4().to_string();
        (self.before)(&format!("{method} to {session} as run {run_id}"))?;
        Ok(run_id)
    }

    fn start_turn(
        &mut self,
        method: &str,
        session: &str,
        message: &AgentMessage,
        routing: &SessionRouting,
    ) -> Result<()> {
        let run_id = self.journal_turn(method, session)?;
        let params = json!({
            "key": session,
            "agentId": routing.agent,
            "message": message,
            "idempotencyKey": run_id,
        });
        self.client.call(method, without_nulls(params)).map(drop)
    }

    /// `sessions.send` loses a message to an agent CLI that is in a turn. `agent` waits for its end.
    fn queue_turn(
        &mut self,
        session: &str,
        message: &AgentMessage,
        routing: &SessionRouting,
    ) -> Result<()> {
        let run_id = self.journal_turn("agent", session)?;
        let params = turn_params(session, message, routing, &run_id);
        self.client.call("agent", without_nulls(params)).map(drop)
    }

    fn record_answer(
        &mut self,
        session: &str,
        text: &str,
        fallback: Option<&GatewayCall>,
    ) -> Result<()> {
        if !self.add_to_transcript(session, text)? {
            let why = "the gateway does not store this answer unchanged; admit it with --stage";
            return self.perform(fallback.ok_or_else(|| self.declined(why.into()))?);
        }
        let routing = SessionRouting::default();
        self.start_turn("sessions.send", session, &SIDE_QUESTION.into(), &routing)
    }

    /// Adds the text as a reply of the session. Returns whether the gateway stored it unchanged.
    fn add_to_transcript(&mut self, session: &str, text: &str) -> Result<bool> {
        // The gateway may grant this scope only after a person has approved it.
        let Ok(mut admin) = self.client.with_scope(Scope::Admin) else {
            return Ok(false);
        };
        (self.before)(&format!("chat.inject the answer into {session}"))?;
        match admin.call(
            "chat.inject",
            json!({"sessionKey": session, "message": text}),
        ) {
            Err(error) if error.is::<GatewayRefusal>() => return Ok(false),
            injected => injected?,
        };
        let params = json!({"sessionKey": session, "limit": 1, "maxChars": MAX_ANSWER_BYTES});
        let history = admin.call("chat.history", params)?;
        // The history of a session on `claude-cli` ignores the limit.
        let newest = history["messages"].as_array().and_then(|all| all.last());
        let stored = newest.and_then(|message| message["content"][0]["text"].as_str());
        Ok(stored.map(str::trim) == Some(text.trim()))
    }

    /// A second message would make the parent answer in its chat twice.
    fn ensure_not_answering(&mut self, session: &str, routing: &SessionRouting) -> Result<()> {
        let params = json!({"sessionKey": session, "agentId": routing.agent, "limit": 1});
        let history = match self.client.call("chat.history", without_nulls(params)) {
            Err(error) if error.is::<GatewayRefusal>() => return Ok(()),
            history => history?,
        };
        let turn = history["inFlightRun"]["runId"].as_str();
        if turn.is_some_and(|turn| turn.starts_with(CHAT_TURN_PREFIX)) {
            let why = "the parent is still answering the message of an earlier remedy; wait for its reply in the chat";
            return Err(self.declined(why.into()));
        }
        Ok(())
    }

    /// `sessions.send` keeps the reply inside the gateway. `agent` sends it, and reports whether it could.
    fn send_with_reply_to_chat(
        &mut self,
        session: &str,
        message: &AgentMessage,
        routing: &SessionRouting,
        chat: &Chat,
    ) -> Result<()> {
        self.ensure_not_answering(session, routing)?;
        let run_id = format!("{CHAT_TURN_PREFIX}{}", uuid::Uuid::new_v4());
        (self.before)(&format!("agent to {session} as run {run_id}"))?;
        let mut params = turn_params(session, message, routing, &run_id);
        params["deliver"] = true.into();
        // The parent gets the message even if its chat cannot be reached.
        params["bestEffortDeliver"] = true.into();
        params["channel"] = json!(chat.channel);
        params["to"] = json!(chat.to);
        params["accountId"] = json!(chat.account);
        params["threadId"] = json!(chat.thread);
        self.client.call("agent", without_nulls(params))?;
        self.has_acted = true;
        let problem = match self.client.second_reply("agent", self.keep_waiting) {
            Ok(Some(reply)) => self.chat_problem(&reply["result"]["deliveryStatus"]),
            Ok(None) => bail!(CallError::Unfinished(format!(
                "the gateway took the message, and the parent's turn has not ended. Its reply goes to the chat {} on {} when it does, so look there before you run this again",
                chat.to, chat.channel
            ))),
            Err(error) => Some(format!("{error:#}")),
        };
        match problem {
            None => Ok(()),
            Some(why) => bail!(CallError::Failed(format!(
                "the gateway took the message, but no reply was seen to reach the chat {} on {}: {why}. Run the remedy again to send it once more",
                chat.to, chat.channel
            ))),
        }
    }

    fn chat_problem(&self, delivery: &Value) -> Option<String> {
        match delivery["status"].as_str() {
            Some("sent") => None,
            Some("suppressed") => Some("the parent's reply was empty or silent".into()),
            Some(_) if delivery["errorMessage"].is_string() => {
                Some(self.client.safe_text(&delivery["errorMessage"]))
            }
            Some(_) => Some(self.client.safe_text(&delivery["reason"])),
            None => Some("the gateway did not report a delivery".into()),
        }
    }

    /// This is what `sessions.steer` does, except that the reply goes to the session's chat.
    fn steer_with_reply_to_chat(
        &mut self,
        session: &str,
        message: &AgentMessage,
        routing: &SessionRouting,
    ) -> Result<()> {
        let run_id = self.journal_turn("chat.send", session)?;
        let mut params = turn_params(session, message, routing, &run_id);
        params["queueMode"] = "interrupt".into();
        params["deliver"] = true.into();
        self.client
            .call("chat.send", without_nulls(params))
            .map(drop)
    }

    /// `sessions.steer` would fail the run, and `sessions.send` would wait for the end of its turn.
    fn inject(
        &mut self,
        session: &str,
        message: &AgentMessage,
        controller: &str,
        agent: Option<&str>,
    ) -> Result<()> {
        (self.before)(&format!("tools.invoke sessions_send, to steer {session}"))?;
        let args = json!({"sessionKey": session, "message": message, "mode": "steer"});
        let reply = invoke_tool(self.client, "sessions_send", controller, agent, args)?;
        let details = &reply["output"]["details"];
        if details["targetDisposition"] == "steered" {
            return Ok(());
        }
        if reply["error"]["code"] == "not_found" {
            return Err(self.declined(
                "the gateway's config forbids the only safe call: add \"sessions_send\" to gateway.tools.allow, and let the parent's own tool policy allow it".into(),
            ));
        }
        let why = self.tool_error(&reply);
        if details["sentBeforeError"] == true || details["status"] == "accepted" {
            bail!("the gateway took the message, but did not steer the run with it: {why}");
        }
        Err(self.declined(format!("the run did not take the message: {why}")))
    }

    fn tool_error(&self, reply: &Value) -> String {
        let details = &reply["output"]["details"];
        let places = [
            &reply["error"]["message"],
            &details["error"],
            &details["reason"],
        ];
        let words = places.into_iter().find(|words| words.is_string());
        self.client.safe_text(words.unwrap_or(&Value::Null))
    }

    /// A cancel misses a run that was resumed under a new id, and an abort misses one that is not executing.
    fn stop(&mut self, stop: &StopCall) -> Result<()> {
        let cancellation = match self.cancel_task(stop.task_id.as_deref())? {
            Cancellation::Unavailable => self.cancel_by_tool(stop)?,
            answered => answered,
        };
        let cancel_problem = match cancellation {
            Cancellation::Accepted => return Ok(()),
            Cancellation::Unavailable => "has no call that cancels it".to_owned(),
            Cancellation::Declined(why) => format!("would not cancel it ({why})"),
        };
        let StopCall {
            session, run_id, ..
        } = stop;
        let work_session = stop.work_session.as_ref().unwrap_or(session);
        (self.before)(&format!("sessions.abort {work_session}, run {run_id}"))?;
        let reply = abort(
            self.client,
            self.before,
            json!({"key": work_session, "runId": run_id}),
        )?;
        if !reply["abortedRunId"].is_null() {
            return Ok(());
        }
        if let Some(message) = &stop.fallback_message {
            return self.send_and_abort(session, message);
        }
        // The end of its ancestor may have ended it. The step's effect shows whether it did.
        if self.has_acted && !stop.queued {
            return Ok(());
        }
        Err(self.declined(format!(
            "the gateway {cancel_problem}, and has no turn of it to abort (no-active-run); use --stage"
        )))
    }

    fn cancel_task(&mut self, task_id: Option<&str>) -> Result<Cancellation> {
        let task_id = match task_id {
            Some(task_id) if self.client.offers("tasks.cancel") => task_id,
            _ => return Ok(Cancellation::Unavailable),
        };
        (self.before)(&format!("tasks.cancel {task_id}"))?;
        let params = json!({"taskId": task_id, "reason": CANCEL_REASON});
        Ok(match self.client.call("tasks.cancel", params) {
            Ok(reply) if reply["cancelled"] == true => self.accept_cancellation(),
            Ok(reply) => declined_unless_ended(self.client.safe_text(&reply["reason"])),
            Err(error) => Cancellation::Declined(error.downcast::<GatewayRefusal>()?.message),
        })
    }

    fn cancel_by_tool(&mut self, stop: &StopCall) -> Result<Cancellation> {
        let Some(controller) = &stop.controller else {
            return Ok(Cancellation::Unavailable);
        };
        // A release that keeps a task for the run takes only that task's id.
        let args = match &stop.task_id {
            Some(task_id) => json!({"action": "cancel", "taskId": task_id}),
            None => json!({"action": "cancel", "runId": stop.run_id}),
        };
        let run_id = &stop.run_id;
        (self.before)(&format!("tools.invoke subagents, to cancel run {run_id}"))?;
        let agent = stop.controller_agent.as_deref();
        let reply = match invoke_tool(self.client, "subagents", controller, agent, args) {
            Ok(reply) => reply,
            Err(error) => {
                return Ok(Cancellation::Declined(
                    error.downcast::<GatewayRefusal>()?.message,
                ));
            }
        };
        let details = &reply["output"]["details"];
        if details["cancelled"] == true || details["killed"] == true {
            return Ok(self.accept_cancellation());
        }
        Ok(declined_unless_ended(self.tool_error(&reply)))
    }

    fn accept_cancellation(&mut self) -> Cancellation {
        self.has_acted = true;
        Cancellation::Accepted
    }

    fn send_and_abort(&mut self, session: &str, message: &AgentMessage) -> Result<()> {
        let run_id = uuid::Uuid::new_v4().to_string();
        // Both requests are journalled at once, so that a failing journal cannot leave the turn running.
        (self.before)(&format!(
            "sessions.send to {session} as run {run_id}, then sessions.abort"
        ))?;
        let params = json!({"key": session, "message": message, "idempotencyKey": run_id});
        self.client.call("sessions.send", params)?;
        self.has_acted = true;
        // The gateway is still preparing the turn, so an abort now keeps it from asking the model.
        // Without the run id, the abort would complete a collector with an empty result.
        let params = json!({"key": session, "runId": run_id});
        let aborted = self.client.call("sessions.abort", params);
        aborted
            .map(drop)
            .context("the turn that was to be aborted may still be running")
    }

    fn change_delivery(&mut self, method: &str, task_id: &str) -> Result<()> {
        if !self.client.offers(method) {
            return Err(self.declined(format!(
                "this gateway has no {method}; use --stage to do it by an edit"
            )));
        }
        (self.before)(&format!("{method} {task_id}"))?;
        let reply = self.client.call(method, json!({"taskIds": [task_id]}))?;
        let result = &reply["results"][0];
        if result["ok"] != true {
            let why = self.client.safe_text(&result["reason"]);
            return Err(self.declined(format!("the gateway declined {method}: {why}")));
        }
        Ok(())
    }
}

/// The parameters that `agent` and `chat.send` share.
fn turn_params(
    session: &str,
    message: &AgentMessage,
    routing: &SessionRouting,
    run_id: &str,
) -> Value {
    json!({
        "sessionKey": session,
        "agentId": routing.agent,
        "message": message,
        "idempotencyKey": run_id,
    })
}

/// The kill of an ancestor may have ended the run since the plan was checked.
fn declined_unless_ended(why: String) -> Cancellation {
    if why.contains("already terminal") || why.contains("was not running") {
        Cancellation::Accepted
    } else {
        Cancellation::Declined(why)
    }
}

/// Calls a tool in the name of a session, with no model turn.
fn invoke_tool(
    client: &mut GatewayClient,
    tool: &str,
    session: &str,
    agent: Option<&str>,
    args: Value,
) -> Result<Value> {
    let params = json!({"name": tool, "sessionKey": session, "agentId": agent, "args": args});
    client.call("tools.invoke", without_nulls(params))
}

/// The gateway refuses a null as the value of an optional parameter.
fn without_nulls(mut params: Value) -> Value {
    if let Some(fields) = params.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    params
}

/// The system events that wait in the gateway's memory for a session, if that can be known.
///
/// `status` lists the events of all agents' main sessions together. So the answer is known only if
/// there are none, or if the gateway has one agent.
pub fn system_events(client: &mut GatewayClient, session: &str) -> Result<Option<Vec<String>>> {
    let defaults = client.session_defaults().clone();
    let main_key = defaults["mainKey"].as_str().unwrap_or("main");
    let agent_and_key = session
        .strip_prefix("agent:")
        .and_then(|rest| rest.split_once(':'));
    if agent_and_key.is_none_or(|(_, key)| key != main_key) {
        return Ok(None);
    }
    let status = client.call("status", json!({}))?;
    let Some(events) = status["queuedSystemEvents"].as_array() else {
        return Ok(None);
    };
    let agents = status["heartbeat"]["agents"].as_array();
    let is_only_agent =
        agents.is_some_and(|agents| agents.len() == 1) && defaults["mainSessionKey"] == session;
    if !events.is_empty() && !is_only_agent {
        return Ok(None);
    }
    let texts = events.iter().filter_map(Value::as_str);
    Ok(Some(texts.map(str::to_owned).collect()))
}
