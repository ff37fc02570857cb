//! The tools that each kind of caller is offered, and how they are described to a model.
//!
//! Each input schema is made from the struct of the tool's arguments. The doc comments on its
//! fields become the descriptions that the model reads.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::inbox::YieldArguments;
use super::send::SendArguments;
use super::spawn::SpawnArguments;
use super::structured_output::StructuredOutputArguments;
use super::subagents::SubagentsArguments;
use super::wait::WaitArguments;
use crate::runtimes::engine::state::run::EngineRun;

#[derive(Clone, Copy, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum ToolName {
    SessionsSpawn,
    AgentsWait,
    Subagents,
    SessionsSend,
    SessionsYield,
    StructuredOutput,
}

pub struct ToolDefinition {
    pub name: ToolName,
    pub description: &'static str,
    properties: Map<String, Value>,
    required: Value,
}

impl ToolName {
    /// This also accepts the longer name under which Claude Code shows a tool to its model.
    pub fn find(name: &str) -> Option<Self> {
        let name = name.strip_prefix("mcp__unstrand__").unwrap_or(name);
        name.parse().ok()
    }

    pub fn can_block(self) -> bool {
        matches!(
            self,
            Self::AgentsWait | Self::SessionsYield | Self::SessionsSend
        )
    }
}

impl ToolDefinition {
    fn new<Arguments: JsonSchema>(name: ToolName, description: &'static str) -> Self {
        let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
        let schema = settings
            .into_generator()
            .into_root_schema_for::<Arguments>();
        let properties = schema.get("properties").and_then(Value::as_object);
        let mut properties = properties.cloned().unwrap_or_default();
        properties.values_mut().for_each(simplify_property);
        Self {
            name,
            description,
            properties,
            required: schema.get("required").cloned().unwrap_or(json!([])),
        }
    }

    fn without(mut self, property: &str) -> Self {
        self.properties.shift_remove(property);
        self
    }

    pub fn input_schema(&self) -> Value {
        json!({"type": "object", "properties": self.properties, "required": self.required})
    }
}

/// Some clients reject a list of types or an unknown format, so an optional field has one plain type.
fn simplify_property(property: &mut Value) {
    let Value::Object(keywords) = property else {
        return;
    };
    keywords.retain(|keyword, _| !matches!(keyword.as_str(), "default" | "format"));
    if let Some(Value::Array(types)) = keywords.get("type") {
        let not_null = types.iter().find(|name| *name != "null").cloned();
        keywords.insert("type".into(), not_null.unwrap_or_default());
    }
    if let Some(Value::Array(values)) = keywords.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
}

/// `caller` is `None` for an outside parent.
pub fn offered_to(caller: Option<&EngineRun>) -> Vec<ToolDefinition> {
    let mut tools = vec![
        ToolDefinition::new::<SpawnArguments>(
            ToolName::SessionsSpawn,
            "Starts a sub-agent and answers at once with its runId. With collect: true, read its result with \
             agents_wait. Otherwise its result comes to your inbox.",
        ),
        ToolDefinition::new::<WaitArguments>(
            ToolName::AgentsWait,
            "Waits until one of these collectors has finished, or the timeout. Gives completed, pending and \
             errors. Call it again with the pending ids.",
        ),
        ToolDefinition::new::<SubagentsArguments>(
            ToolName::Subagents,
            "Lists your sub-agents, or cancels one with everything under it.",
        ),
        ToolDefinition::new::<SendArguments>(
            ToolName::SessionsSend,
            "Sends a message to another session of this swarm, and waits for its reply. With timeoutSeconds: 0 \
             it does not wait.",
        ),
    ];
    let sessions_yield =
        |description| ToolDefinition::new::<YieldArguments>(ToolName::SessionsYield, description);
    match caller {
        None => {
            let description = "Waits until your inbox holds something, or the timeout, and gives the inbox: \
                the results of sub-agents that are not collectors, and messages.";
            tools.push(sessions_yield(description).without("message"));
        }
        Some(run) if run.is_collector() => tools.extend(run.schema().map(structured_output)),
        Some(_) => {
            let description = "Ends your turn. You are resumed with your inbox once your sub-agents have \
                finished. With none, it ends your run.";
            tools.push(sessions_yield(description).without("timeoutSeconds"));
        }
    }
    tools
}

/// The run's schema goes in a description, and the engine validates the result. In the input
/// schema its `$ref`s would break, and a client drops a tool whose input schema it rejects.
fn structured_output(schema: &Value) -> ToolDefinition {
    let mut tool = ToolDefinition::new::<StructuredOutputArguments>(
        ToolName::StructuredOutput,
        "Submits your result and ends your run. A result that does not fit is refused, and you can call again.",
    );
    let any_type = json!(["object", "array", "string", "number", "boolean", "null"]);
    let result = json!({
        "type": schema.get("type").unwrap_or(&any_type),
        "description": format!("Must fit this JSON Schema: {schema}"),
    });
    tool.properties.insert("result".into(), result);
    tool
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_offered_argument_has_one_type_and_a_description() {
        let tools = offered_to(None);
        for (name, property) in tools.iter().flat_map(|tool| &tool.properties) {
            assert!(property["type"].is_string(), "{name}: {property}");
            assert!(property["description"].is_string(), "{name}: {property}");
        }
        assert_eq!(tools[0].required, json!(["task"]));
        assert_eq!(
            tools[2].properties["action"]["enum"],
            json!(["list", "cancel"])
        );
    }
}
