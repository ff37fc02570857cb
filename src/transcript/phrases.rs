//! The English phrases by which [`super::answer`] judges last words. Each pattern is compiled at its
//! own first use, because a long answer needs only one or two.

use regex::bytes::{Regex, regex};

/// The last sentence says what the model is about to do.
pub fn next_step() -> &'static Regex {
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
pub fn promise() -> &'static Regex {
    regex!(
        r"(?xi-u)
    ^ (?:(?:ok|okay|sure|now|first)[,.!]?\x20)*
    (?:let\x20me|i'll|i\x20will|i'm\x20going\x20to|i\x20am\x20going\x20to)\x20 (\w+)
    (?:[^.!?:\n]|\.\w)* [.:]* $"
    )
}

/// The last sentence says that the work is not over.
pub fn goes_on() -> &'static Regex {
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
pub fn wait() -> &'static Regex {
    regex!(
        r"(?xi-u)
    (?:^|[.!\n(]\s*|\bi(?:'ll|\x20will|'m|\x20am)\x20[^.!?\n]*)
    (?:(?:now|still)\x20)? (?:wait|waiting|awaiting)\b [^.!?\n]*
    (?:agent|background|notif|child|worker|to\x20(?:finish|complete))
    (?:[^.!?\n]|\.\w)* [.)]* $"
    )
}

/// The model says that it will do more.
pub fn will_act() -> &'static Regex {
    regex!(r"(?i-u)\b(?:i|we)(?:'|\xE2\x80\x99| wi)ll\b")
}

/// The text looks ahead. That alone is no flaw, because an answer can do so too.
pub fn looks_ahead() -> &'static Regex {
    regex!(
        r"(?xi-u)
    \ba?wait | \bnotif | \bin\x20progress\b | \bunder\x20?way\b
    | \b(?:when|once|until|after)\x20(?:it|they|that|this|the)\b"
    )
}

/// The text names a server, or where one listens.
pub fn server() -> &'static Regex {
    regex!(r"(?i-u)\bserv(?:er|ing)\b|\bport:? \d|https?://|localhost|\bwatch(?:er| mode)\b")
}

/// The text sends its reader to an earlier message.
pub fn points_back() -> &'static Regex {
    regex!(
        r"(?xi-u)
    \bmy\x20(?:prior|previous|earlier|last|preceding)\x20(?:message|reply|response|turn)
    | ^ [^\n]* \b(?:see|is|are|was|were|listed|reported|provided|delivered|given)\x20above [.)]* $"
    )
}

/// The text has the marks of a prompt, which only a runtime writes.
pub fn prompt_marks() -> &'static Regex {
    regex!(
        r"(?x-u)
    \A (?:<br>|\s)* (?:<system[-_]reminder>|<system>|(?:System|Human):\x20) | \nAssistant:\z"
    )
}

/// The text ends in a tool call that the runtime did not take as one.
pub fn call_as_text() -> &'static Regex {
    regex!(
        r"(?-u)(?:</(?:\w+:)?(?:invoke|function_calls|function|tool_call|tool_use)>|<\|tool_call\w*\|>)$"
    )
}

/// The model only says that it is ready or has understood, or asks what its task is.
pub fn ready() -> &'static Regex {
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
pub fn asks_for_text() -> &'static Regex {
    regex!(
        r#"(?xi-u)
    \b(?:translate|rephrase|reword|rewrite|paraphrase|proofread|shorten|correct|make\x20this)\b
        [^.\n]* (?::\s*\S|\x20["'`]\w)
    | \b(?:how\x20do\x20you\x20say|(?:draft|write|compose|suggest)\x20(?:an?|one)\x20(?:[\w-]+\x20){0,3}
        (?:reply|response|message|sentence|line|greeting|note)\x20(?:to|for|that|saying|telling))\b"#
    )
}

/// The words speak of such a task, or of files, so they are the model's own.
pub fn speaks_of_text_task() -> &'static Regex {
    regex!(
        r"(?i-u)\b(?:transl|rephras|reword|rewrit|paraphras|proofread|shorten|draft|compos|read|task|text)|\bfiles?\b|\w\.\w"
    )
}

/// The prompt asks what the model would do.
pub fn asks_for_plan() -> &'static Regex {
    regex!(
        r"(?xi-u)
    \b(?:how|what)\x20(?:would|will)\x20you\b
    | \b(?:give|tell|propose|outline|describe|suggest|what\x20is|what's)\x20(?:me\x20)?(?:an?|your)\x20(?:plan|approach|next\x20step)"
    )
}

/// The words say that the model has still to find its answer.
pub fn studies_first() -> &'static Regex {
    regex!(
        r"(?i-u)\b(?:let me|read|look|check|search|explor|examin|inspect|investigat|review|analy[sz]|plan)|:\s*$"
    )
}

/// The last sentence makes the next step depend on the reader, so it is an offer.
pub fn offer() -> &'static Regex {
    regex!(r"(?i-u)\b(?:if|once|when|unless|should) you\b(?:[^.!?\n]|\.\w)*[.!]*$")
}
