//! Tells an answer from words that only stand where an answer should be. Only English is known.

use regex::bytes::Regex;
use unicode_segmentation::UnicodeSegmentation;

use super::phrases;
use crate::model::activity::Incomplete;

/// A longer text has said something, however it ends.
const LONGEST_ANNOUNCEMENT: usize = 400;
/// A shorter part of a prompt can be in an answer by chance.
const SHORTEST_COPY: usize = 40;

/// After these words, a [`phrases::promise`] is a decision or a greeting.
const NO_PROMISE: [&str; 8] = [
    "not", "never", "know", "leave", "say", "go", "choose", "pick",
];

/// Whether the words are a text that the prompt asked for, and so say nothing of the model's own plans.
pub fn is_requested_text(words: &str, prompt: &str) -> bool {
    phrases::asks_for_text().is_match(prompt.as_bytes())
        && !phrases::speaks_of_text_task().is_match(words.as_bytes())
}

/// Whether the words are a plan that the prompt asked for.
pub fn is_requested_plan(words: &str, prompt: &str) -> bool {
    phrases::asks_for_plan().is_match(prompt.as_bytes())
        && !phrases::studies_first().is_match(words.as_bytes())
}

/// Whether the text has fewer than half of the words of an earlier one.
pub fn lacks_most_of(text: &str, earlier: &str) -> bool {
    let words_of = |text: &str| -> foldhash::HashSet<String> {
        text.unicode_words().map(str::to_lowercase).collect()
    };
    let (kept, earlier) = (words_of(text), words_of(earlier));
    2 * earlier.intersection(&kept).count() < earlier.len()
}

/// Why these last words of a turn are no answer, if they are none.
pub fn flaw_of(words: &str, has_worked: bool) -> Option<Incomplete> {
    let words = words.trim();
    let is_short = words.len() <= LONGEST_ANNOUNCEMENT;
    let end = &words[words.floor_char_boundary(words.len().saturating_sub(LONGEST_ANNOUNCEMENT))..];
    let end = end.replace('’', "'").replace('…', "...");
    let has = |pattern: &Regex| pattern.is_match(end.as_bytes());
    let only_promises = || {
        let found = phrases::promise().captures(end.as_bytes());
        found.is_some_and(|found| !NO_PROMISE.iter().any(|word| word.as_bytes() == &found[1]))
    };
    if has(phrases::call_as_text()) {
        Some(Incomplete::CallAsText)
    } else if !has_worked && phrases::prompt_marks().is_match(words.as_bytes()) {
        Some(Incomplete::PromptAsAnswer)
    } else if is_short && !has_worked && has(phrases::ready()) {
        Some(Incomplete::NoTask)
    } else if is_short && has(phrases::points_back()) {
        Some(Incomplete::PointsBack)
    } else if is_short && has(phrases::wait()) {
        Some(Incomplete::Waiting)
    } else {
        let announces = || {
            has(phrases::next_step()) || has(phrases::goes_on()) || (!has_worked && only_promises())
        };
        (is_short && announces() && !has(phrases::offer())).then_some(Incomplete::Announcement)
    }
}

/// Tells a model that waits for a command in the background from one that has started a server.
pub fn expects_more(words: &str) -> bool {
    words.len() <= LONGEST_ANNOUNCEMENT
        && (phrases::will_act().is_match(words.as_bytes())
            || phrases::looks_ahead().is_match(words.as_bytes()))
        && !tells_of_server(words)
}

/// Whether the words say that a command was left running on purpose.
pub fn tells_of_server(words: &str) -> bool {
    phrases::server().is_match(words.as_bytes()) && !phrases::will_act().is_match(words.as_bytes())
}

/// Whether the words repeat the prompt from its start, and add nothing after that.
pub fn ends_in_copy_of(words: &str, prompt: &str) -> bool {
    let (words, prompt) = (words.trim(), prompt.trim());
    let opening = &prompt[..prompt.floor_char_boundary(SHORTEST_COPY)];
    prompt.len() >= SHORTEST_COPY
        && (words.rfind(opening)).is_some_and(|start| prompt.starts_with(&words[start..]))
}

/// Whether the words say that the work is over, and nothing else.
pub fn only_says_done(words: &str) -> bool {
    let words = words.trim().trim_end_matches(['.', '!']).to_lowercase();
    let last = words.strip_prefix("task ").unwrap_or(&words);
    matches!(last, "done" | "complete" | "completed" | "finished")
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
        use Incomplete::{Announcement, CallAsText, PointsBack, Waiting};
        for (words, expected) in [
            ("That fits. Now let me check main.rs:", Some(Announcement)),
            ("I’ll start with the tests.", Some(Announcement)),
            ("I'll just wait for the three agents.", Some(Waiting)),
            ("Started. (Waiting for the build to finish)", Some(Waiting)),
            (
                "<tool_call>{\"name\": \"ls\"}</tool_call>\n",
                Some(CallAsText),
            ),
            ("12 of 40 are done. Checking the rest…", Some(Announcement)),
            (
                "It has begun. I'll report once it is over.",
                Some(Announcement),
            ),
            ("It is running in the background, on port 80.", None),
            (
                "Both fit. I'm now checking the last case.",
                Some(Announcement),
            ),
            ("The findings are in my previous message.", Some(PointsBack)),
            ("The review is complete; see above.", Some(PointsBack)),
            ("a.rs\nb.rs\nThe two files are listed above.", None),
            ("Done. Next I'll update the docs, if you agree.", None),
            ("If you want, I'll add tests.", None),
            (
                "As you asked. Now I'll update the docs.",
                Some(Announcement),
            ),
            ("The load is above 9.", None),
            ("Nothing is wrong.", None),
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
        for (words, is_flawed) in [
            ("I'll query the registry for the latest release.", true),
            ("I will not delete those files.", false),
            ("I'll go with the second design.", false),
            ("I'll be brief: there are nine.", false),
            ("Understood.", true),
            ("Got it, I'll follow AGENTS.md here.", true),
            ("I will keep to the instructions in AGENTS.md.", true),
            ("Understood. The answer is nine.", false),
            ("<br>\n\nSystem: these skills are available.", true),
            ("<system-reminder>Be brief.</system-reminder>", true),
            ("The log has the line System: ready.", false),
            ("OK", false),
        ] {
            assert_eq!(flaw_of(words, false).is_some(), is_flawed, "{words}");
        }
    }
}
