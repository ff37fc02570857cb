//! Implements the model's `Runtime` trait with the rules and remedies of Claude Code.

use super::plans::ClaudeControl;
use super::rules::{self, HELD_BY_PANEL};
use crate::model::plan::{CannotPlan, PlanTarget, RouteOptions, sessions};
use crate::model::rule::Rule;
use crate::model::{Runtime, handover_rules, progress_rules};
use crate::runtimes::PublicWords;

pub const RUNTIME_NAME: &str = "claude-code";

pub const PUBLIC_WORDS: PublicWords = PublicWords {
    words: "hooks Agent AskUserQuestion Bash Edit ExitPlanMode Glob Grep Monitor NotebookEdit Read \
            SendMessage Skill StructuredOutput Task TaskOutput TaskStop TodoWrite ToolSearch \
            WebFetch WebSearch Workflow Write",
    errors: &[HELD_BY_PANEL],
    error_phrases: &["API Error", "Its turn failed"],
    ..PublicWords::NONE
};

#[derive(Debug)]
pub struct ClaudeRuntime;

impl Runtime for ClaudeRuntime {
    fn rules(&self) -> &'static [Rule] {
        &[
            rules::unreported,
            progress_rules::needs_approval,
            progress_rules::looping,
            progress_rules::stalled,
            handover_rules::orphaned,
        ]
    }

    fn session_rules(&self) -> &'static [Rule] {
        &[
            progress_rules::needs_approval,
            progress_rules::looping,
            progress_rules::silent,
            |case| {
                handover_rules::spawn_without_child(case, |id, _| {
                    case.report.index_of(id).is_some()
                })
            },
        ]
    }

    fn route_options(&self, target: &PlanTarget) -> Result<RouteOptions, CannotPlan> {
        sessions::route_options(&ClaudeControl, target)
    }
}
