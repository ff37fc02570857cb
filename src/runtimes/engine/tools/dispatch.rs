//! Sends a call to the tool that it names.

use anyhow::{Result, anyhow};
use serde_json::Value;
use strum::VariantNames;

use super::arguments::parse;
use super::catalog::{self, ToolDefinition, ToolName};
use super::client::ToolClient;
use super::parts::ReplyLimit;
use super::reply::{ReplyReceipt, ToolReply};
use super::request::ToolRequest;
use super::{inbox, send, spawn, structured_output, subagents, wait};
use crate::runtimes::engine::state::run::run_id_of_token;
use crate::runtimes::engine::{Engine, store};

impl Engine {
    /// The tools that this client is offered.
    pub fn tools(&self, client: &ToolClient) -> Result<Vec<ToolDefinition>> {
        let run = match client.caller.token() {
            Some(token) => store::run(&self.db, run_id_of_token(token))?,
            None => None,
        };
        Ok(catalog::offered_to(run.as_ref()))
    }

    /// Calls a tool. A blocked call returns soon after `is_cancelled` becomes true.
    pub fn call(
        &self,
        client: &ToolClient,
        tool: &str,
        arguments: Value,
        is_cancelled: &dyn Fn() -> bool,
    ) -> ToolReply {
        self.call_with_limit(client, tool, arguments, is_cancelled, None)
    }

    /// With a limit, a long result is given in parts.
    pub fn call_with_limit(
        &self,
        client: &ToolClient,
        tool: &str,
        arguments: Value,
        is_cancelled: &dyn Fn() -> bool,
        limit: Option<&ReplyLimit>,
    ) -> ToolReply {
        let reply = ToolRequest::begin(self, client, is_cancelled).and_then(|mut request| {
            request.limit = limit;
            dispatch(&request, tool, arguments)
        });
        let mut reply = reply.unwrap_or_else(|error| ToolReply::error(&error));
        if let Some(limit) = limit {
            limit.shorten_pending(&mut reply.body);
        }
        reply
    }

    /// Records that the caller has now been given a reply.
    pub fn acknowledge(&self, receipt: ReplyReceipt) -> Result<()> {
        match receipt {
            ReplyReceipt::Inbox(receipt) => self.acknowledge_inbox(receipt)?,
            ReplyReceipt::Results(results) => self.mark_reported(&results),
        }
        Ok(())
    }
}

fn dispatch(request: &ToolRequest, tool: &str, arguments: Value) -> Result<ToolReply> {
    let tool = ToolName::find(tool).ok_or_else(|| {
        let names = ToolName::VARIANTS.join(", ");
        anyhow!("there is no such tool; there are: {names}")
    })?;
    match tool {
        ToolName::SessionsSpawn => spawn::call(request, parse(arguments)?),
        ToolName::AgentsWait => wait::call(request, parse(arguments)?),
        ToolName::Subagents => subagents::call(request, parse(arguments)?),
        ToolName::SessionsSend => send::call(request, parse(arguments)?),
        ToolName::SessionsYield => inbox::call(request, parse(arguments)?),
        ToolName::StructuredOutput => structured_output::call(request, arguments),
    }
}
