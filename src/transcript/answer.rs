//! Tells an answer from words that only stand where an answer should be. Only English is known.

use regex::bytes::{Regex, regex};
use unicode_segmentation::UnicodeSegmentation;

use crate::model::activity::Incomplete;

/// A longer text has said something, however it ends.
const LONGEST_ANNOUNCEMENT: usize = 400;
/// A shorter part of a prompt can be in an answer by chance.
const SHORTEST_COPY: usize = 40;

/// The last sentence says what the model is about to do.
fn next_step() -> &'static Regex {
    regex!(
        r"(?xi-u)
    (?:^|[.!\n]\s*) (?:(?:ok|okay|good|great|perfect|now|next|first|then),?\x20)*
    (?:let\x20me|let's|i'll|i\x20will|i'm\x20going\x20to|i\x20am\x20going\x20to)\x20
    (?:(?:now|first|also|just|quickly)\x20)*
    (?:start|begin|continue|proceed|check|look|read|search|find|examine|explore|inspect|investigate
      |analy[sz]e|review|verify|run|test|try|write|create|add|fix|update|implement|compile|do|get
      |use|call|fetch|open|list|edit|apply|build|install|gather|make)\b
    (?:[^.!?\n]|\.\w)* [.:]* $"
    )
}

/// The whole text is one sentence about what the model will do. The group is its next word.
fn promise() -> &'static Regex {
    regex!(
        r"(?xi-u)
    ^ (?:(?:ok|okay|sure|now|first)[,.!]?\x20)*
    (?:let\x20me|i'll|i\x20will|i'm\x20going\x20to|i\x20am\x20going\x20to)\x20 (\w+)
    (?:[^.!?:\n]|\.\w)* [.:]* $"
    )
}

/// After these words, such a sentence is a decision or a greeting.
const NO_PROMISE: [&str; 8] = [
    "not", "never", "know", "leave", "say", "go", "choose", "pick",
];
/// The last sentence says that the work is not over.
fn goes_on() -> &'static Regex {
    regex!(
        r"(?xi-u)
    (?: (?:^|[.!\n]\s*) (?:(?:now|still)\x20)?
        (?: (?:continuing|proceeding|moving\x20on)\b [^.!?\n]* | [a-z]+ing\b [^.!?\n]* \.\.\. )
      | \bi(?:'m|\x20am)\x20(?:now|still|currently)\x20[a-z]+ing\b (?:[^.!?\n]|\.\w)*
      | \b(?:running|continues|working)\x20in\x20the\x20background
      | \bi(?:'ll|\x20will)\x20(?:report|update|notify|let\x20you\x20know|check\x20back|follow\x20up)
        [^.!?\n]* \b(?:when|once|as\x20soon\x20as)\b [^.!?\n]*
    ) [.!]* $"
    )
}

/// The last sentence says that the model waits for work that goes on elsewhere.
fn wait() -> &'static Regex {
    regex!(
        r"(?xi-u)
    (?:^|[.!\n(]\s*|\bi(?:'ll|\x20will|'m|\x20am)\x20[^.!?\n]*)
    (?:(?:now|still)\x20)? (?:wait|waiting|awaiting)\b [^.!?\n]*
    (?:agent|background|notif|child|worker|to\x20(?:finish|complete))
    (?:[^.!?\n]|\.\w)* [.)]* $"
    )
}

/// The model says that it will do more.
fn will_act() -> &'static Regex {
    regex!(r"(?i-u)\b(?:i|we)(?:'|\xE2\x80\x99| wi)ll\b")
}

/// The text looks ahead. That alone is no flaw, because an answer can do so too.
fn looks_ahead() -> &'static Regex {
    regex!(
        r"(?xi-u)
    \ba?wait | \bnotif | \bin\x20progress\b | \bunder\x20?way\b
    | \b(?:when|once|until|after)\x20(?:it|they|that|this|the)\b"
    )
}

/// The text names a server, or where one listens.
fn server() -> &'static Regex {
    regex!(r"(?i-u)\bserv(?:er|ing)\b|\bport:? \d|https?://|localhost|\bwatch(?:er| mode)\b")
}

/// The text sends its reader to an earlier message.
fn points_back() -> &'static Regex {
    regex!(
        r"(?xi-u)
    \bmy\x20(?:prior|previous|earlier|last|preceding)\x20(?:message|reply|response|turn)
    | ^ [^\n]* \b(?:see|is|are|was|were|listed|reported|provided|delivered|given)\x20above [.)]* $"
    )
}

/// The text has the marks of a prompt, which only a runtime writes.
fn prompt_marks() -> &'static Regex {
    regex!(
        r"(?x-u)
    \A (?:<br>|\s)* (?:<system[-_]reminder>|<system>|(?:System|Human):\x20) | \nAssistant:\z"
    )
}

/// The text ends in a tool call that the runtime did not take as one.
fn call_as_text() -> &'static Regex {
    regex!(
        r"(?-u)(?:</(?:\w+:)?(?:invoke|function_calls|function|tool_call|tool_use)>|<\|tool_call\w*\|>)$"
    )
}

/// The model only says that it is ready or has understood, or asks what its task is.
fn ready() -> &'static Regex {
    regex!(
        r"(?xi-u)
    \bready\x20(?:for\x20(?:\w+\x20){0,2}(?:task|instruction|assignment|request)|to\x20(?:help|assist|start|begin))
    | \b(?:awaiting|waiting\x20for)\x20(?:\w+\x20){0,2}(?:task|instruction|assignment)
    | \bstanding\x20by\b | \bhow\x20(?:can|may)\x20i\x20(?:help|assist)
    | \bwhat\x20(?:would\x20you\x20like|do\x20you\x20want)\x20me\x20to | \bwhat\x20should\x20i\x20(?:do|work)
    | \b(?:no|(?:don't|do\x20not)\x20(?:see|have)\x20an?y?)\x20(?:\w+\x20)?task\b
    | ^ (?:understood|acknowledged|got\x20it|will\x20do|noted) (?:[.!]* $ | [.!,]\s+ i(?:'ll|\x20will)\x20)"
    )
}

/// The prompt asks for a text: the other wording of one that it gives, or a short new one.
fn asks_for_text() -> &'static Regex {
    regex!(
        r#"(?xi-u)
    \b(?:translate|rephrase|reword|rewrite|paraphrase|proofread|shorten|correct|make\x20this)\b
        [^.\n]* (?::\s*\S|\x20["'`]\w)
    | \b(?:how\x20do\x20you\x20say|(?:draft|write|compose|suggest)\x20(?:an?|one)\x20(?:[\w-]+\x20){0,3}
        (?:reply|response|message|sentence|line|greeting|note)\x20(?:to|for|that|saying|telling))\b"#
    )
}

/// The words speak of such a task, or of files, so they are the model's own.
fn speaks_of_text_task() -> &'static Regex {
    regex!(
        r"(?i-u)\b(?:transl|rephras|reword|rewrit|paraphras|proofread|shorten|draft|compos|read|task|text)|\bfiles?\b|\w\.\w"
    )
}

/// The prompt asks what the model would do.
fn asks_for_plan() -> &'static Regex {
    regex!(
        r"(?xi-u)
    \b(?:how|what)\x20(?:would|will)\x20you\b
    | \b(?:give|tell|propose|outline|describe|suggest|what\x20is|what's)\x20(?:me\x20)?(?:an?|your)\x20(?:plan|approach|next\x20step)"
    )
}

/// The words say that the model has still to find its answer.
fn studies_first() -> &'static Regex {
    regex!(
        r"(?i-u)\b(?:let me|read|look|check|search|explor|examin|inspect|investigat|review|analy[sz]|plan)|:\s*$"
    )
}

/// The last sentence makes the next step depend on the reader, so it is an offer.
fn offer() -> &'static Regex {
    regex!(r"(?i-u)\b(?:if|once|when|unless|should) you\b(?:[^.!?\n]|\.\w)*[.!]*$")
}

/// Whether the words are a text that the prompt asked for, and so say nothing of the model's own plans.
pub fn is_requested_text(words: &str, prompt: &str) -> bool {
    asks_for_text().is_match(prompt.as_bytes()) && !speaks_of_text_task().is_match(words.as_bytes())
}

/// Whether the words are a plan that the prompt asked for.
pub fn is_requested_plan(words: &str, prompt: &str) -> bool {
    asks_for_plan().is_match(prompt.as_bytes()) && !studies_first().is_match(words.as_bytes())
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
        let found = promise().captures(end.as_bytes());
        found.is_some_and(|found| !NO_PROMISE.iter().any(|word| word.as_bytes() == &found[1]))
    };
    if has(call_as_text()) {
        Some(Incomplete::CallAsText)
    } else if !has_worked && prompt_marks().is_match(words.as_bytes()) {
        Some(Incomplete::PromptAsAnswer)
    } else if is_short && !has_worked && has(ready()) {
        Some(Incomplete::NoTask)
    } else if is_short && has(points_back()) {
        Some(Incomplete::PointsBack)
    } else if is_short && has(wait()) {
        Some(Incomplete::Waiting)
    } else {
        let announces = || has(next_step()) || has(goes_on()) || (!has_worked && only_promises());
        (is_short && announces() && !has(offer())).then_some(Incomplete::Announcement)
    }
}

/// Tells a model that waits for a command in the background from one that has started a server.
pub fn expects_more(words: &str) -> bool {
    words.len() <= LONGEST_ANNOUNCEMENT
        && (will_act().is_match(words.as_bytes()) || looks_ahead().is_match(words.as_bytes()))
        && !tells_of_server(words)
}

/// Whether the words say that a command was left running on purpose.
pub fn tells_of_server(words: &str) -> bool {
    server().is_match(words.as_bytes()) && !will_act().is_match(words.as_bytes())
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
