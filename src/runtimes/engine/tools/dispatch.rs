//! Sends a call to the tool that it names.

use anyhow::{Result, anyhow};
use serde_json::Value;
use strum::VariantNames;

use super::arguments::parse;
use super::catalog::{self, ToolDefinition, ToolName};
use super::client::ToolClient;
use super::parts::PartsRead;
use super::reply::ToolReply;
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
        self.call_with_parts(client, tool, arguments, is_cancelled, None)
    }

    /// With `parts_read`, the reply stays within the size that Claude Code accepts.
    pub fn call_with_parts(
        &self,
        client: &ToolClient,
        tool: &str,
        arguments: Value,
        is_cancelled: &dyn Fn() -> bool,
        parts_read: Option<&PartsRead>,
    ) -> ToolReply {
        let reply = ToolRequest::begin(self, client, is_cancelled).and_then(|mut request| {
            request.parts_read = parts_read;
            dispatch(&request, tool, arguments)
        });
        reply.unwrap_or_else(|error| ToolReply::error(&error))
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
