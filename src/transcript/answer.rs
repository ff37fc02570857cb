//! Tells an answer from words that only stand where an answer should be.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::model::activity::Incomplete;

/// A longer text has said something, however it ends.
const LONGEST_ANNOUNCEMENT: usize = 400;

/// The last sentence says what the model is about to do. Only English is known.
const NEXT_STEP: &str = r"(?xi-u)
    (?:^|[.!\n]\s*) (?:(?:ok|okay|good|great|perfect|now|next|first|then),?\x20)*
    (?:let\x20me|let's|i'll|i\x20will|i'm\x20going\x20to|i\x20am\x20going\x20to)\x20
    (?:(?:now|first|also|just|quickly)\x20)*
    (?:start|begin|continue|proceed|check|look|read|search|find|examine|explore|inspect|investigate
      |analy[sz]e|review|verify|run|test|try|write|create|add|fix|update|implement|compile|do|get)\b
    (?:[^.!?\n]|\.\w)* [.:]* $";
/// The last sentence says that the model waits for work that goes on elsewhere.
const WAIT: &str = r"(?xi-u)
    (?:^|[.!\n(]\s*|\bi(?:'ll|\x20will|'m|\x20am)\x20[^.!?\n]*)
    (?:(?:now|still)\x20)? (?:wait|waiting|awaiting)\b [^.!?\n]*
    (?:agent|background|notif|child|worker|to\x20(?:finish|complete))
    (?:[^.!?\n]|\.\w)* [.)]* $";
/// The text ends in a tool call that the runtime did not take as one.
const CALL_AS_TEXT: &str = r"(?-u)(?:</(?:\w+:)?(?:invoke|function_calls|function|tool_call|tool_use)>|<\|tool_call\w*\|>)$";

/// The model only says that it is ready, or asks what its task is.
const READY: &str = r"(?xi-u)
    \bready\x20(?:for\x20(?:\w+\x20){0,2}(?:task|instruction|assignment|request)|to\x20(?:help|assist|start|begin))
    | \b(?:awaiting|waiting\x20for)\x20(?:\w+\x20){0,2}(?:task|instruction|assignment)
    | \bstanding\x20by\b | \bhow\x20(?:can|may)\x20i\x20(?:help|assist)
    | \bwhat\x20(?:would\x20you\x20like|do\x20you\x20want)\x20me\x20to | \bwhat\x20should\x20i\x20(?:do|work)
    | \b(?:no|(?:don't|do\x20not)\x20(?:see|have)\x20an?y?)\x20(?:\w+\x20)?task\b";

static PATTERNS: LazyLock<[Option<Regex>; 4]> = LazyLock::new(|| {
    [NEXT_STEP, WAIT, CALL_AS_TEXT, READY].map(|pattern| Regex::new(pattern).ok())
});

/// Why these last words of a turn are no answer, if they are none.
pub fn flaw_of(words: &str, has_worked: bool) -> Option<Incomplete> {
    let [next_step, wait, call_as_text, ready] = &*PATTERNS;
    let words = words.trim();
    let is_short = words.len() <= LONGEST_ANNOUNCEMENT;
    let end = &words[words.floor_char_boundary(words.len().saturating_sub(LONGEST_ANNOUNCEMENT))..];
    let end = end.replace('’', "'");
    let has = |pattern: &Option<Regex>| pattern.iter().any(|it| it.is_match(end.as_bytes()));
    if has(call_as_text) {
        Some(Incomplete::CallAsText)
    } else if is_short && !has_worked && has(ready) {
        Some(Incomplete::NoTask)
    } else if is_short && has(wait) {
        Some(Incomplete::Waiting)
    } else {
        (is_short && has(next_step)).then_some(Incomplete::Announcement)
    }
}

/// Whether the words end in a marker such as `NO_REPLY`, with which a model chooses to say nothing.
pub fn is_silence(words: &str) -> bool {
    let last = words.split_whitespace().next_back().unwrap_or_default();
    last.contains('_') && !last.contains(char::is_lowercase)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_that_promise_work_are_told_from_answers_that_look_like_them() {
        use Incomplete::{Announcement, CallAsText, Waiting};
        for (words, expected) in [
            ("That fits. Now let me check main.rs:", Some(Announcement)),
            ("I’ll start with the tests.", Some(Announcement)),
            ("I'll just wait for the three agents.", Some(Waiting)),
            ("Started. (Waiting for the build to finish)", Some(Waiting)),
            (
                "<tool_call>{\"name\": \"ls\"}</tool_call>\n",
                Some(CallAsText),
            ),
            ("There are nine. Let me know if you need more.", None),
            ("Let me check. There are nine.", None),
            ("The bug is that the loop is waiting for a child.", None),
            ("It is fixed. I'll leave the rest to you.", None),
            ("The parser drops `</tool_call>` at the end.", None),
        ] {
            assert_eq!(flaw_of(words, true), expected, "{words}");
        }
        let report = "There are nine. ".repeat(30) + "I'll check the rest if you wish.";
        assert_eq!(flaw_of(&report, true), None);
        let ready = "The context is loaded. Ready for the next task.";
        assert_eq!(flaw_of(ready, false), Some(Incomplete::NoTask));
        assert_eq!(flaw_of(ready, true), None);
    }
}
