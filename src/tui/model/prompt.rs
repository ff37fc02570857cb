//! A line of text that the operator types in the footer.

use tui_input::Input;

#[derive(Default)]
pub struct FilterPrompt {
    pub input: Input,
    pub open: bool,
    /// Why the text is not a valid filter. The last valid filter stays in use.
    pub error: Option<String>,
}
