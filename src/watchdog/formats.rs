//! The body that each kind of receiver expects, within its limits and with no live markup.

use std::io;

use serde::Serialize;
use serde_json::json;

use super::event::{Event, shorten};
use super::settings::WebhookFormat;
use crate::present::json::SCHEMA;
use crate::support::text;

const DISCORD_BYTES: usize = 2000;
/// Slack advises at most 4,000 characters, and ntfy turns more than 4,096 bytes into a file.
const CHAT_BYTES: usize = 4000;
/// The most findings or runs that one alert lists.
const MAX_LISTED: usize = 200;
const LINE_CHARS: usize = 400;
const DISCORD_SUPPRESS_EMBEDS: u32 = 1 << 2;
/// This character is invisible, and breaks a mention or a link.
const ZERO_WIDTH_SPACE: char = '\u{200b}';

pub struct AlertMessage {
    pub headers: Vec<(&'static str, &'static str)>,
    pub body: Vec<u8>,
}

pub fn encode(format: WebhookFormat, events: &[Event]) -> io::Result<AlertMessage> {
    match format {
        WebhookFormat::Json => generic_json(events),
        WebhookFormat::Slack => json_message(&json!({
            "text": chat_text(events, CHAT_BYTES, escape_slack),
            "mrkdwn": false,
            "unfurl_links": false,
            "unfurl_media": false,
        })),
        WebhookFormat::Discord => json_message(&json!({
            "content": chat_text(events, DISCORD_BYTES, escape_discord),
            "allowed_mentions": {"parse": []},
            "flags": DISCORD_SUPPRESS_EMBEDS,
        })),
        WebhookFormat::Ntfy => Ok(ntfy(events)),
        WebhookFormat::Text => {
            json_message(&json!({"text": chat_text(events, CHAT_BYTES, break_tags)}))
        }
    }
}

fn json_message(value: &impl Serialize) -> io::Result<AlertMessage> {
    let mut body = Vec::new();
    text::write_json_line(&mut body, value)?;
    Ok(AlertMessage {
        headers: vec![("Content-Type", "application/json")],
        body,
    })
}

/// One event in the form of `watch --json`, or a group of events. Both have `text`, for chat tools.
fn generic_json(events: &[Event]) -> io::Result<AlertMessage> {
    #[derive(Serialize)]
    struct EventWithText<'a> {
        #[serde(flatten)]
        event: &'a Event,
        text: String,
    }
    let text = chat_text(events, CHAT_BYTES, break_tags);
    let mut events = events.to_vec();
    for event in &mut events {
        if let Some(findings) = &mut event.findings {
            event.shortened |= findings.len() > MAX_LISTED;
            findings.truncate(MAX_LISTED);
        }
        if let Some(runs) = &mut event.runs {
            event.shortened |= runs.len() > MAX_LISTED;
            runs.truncate(MAX_LISTED);
        }
    }
    if let [event] = &events[..] {
        return json_message(&EventWithText { event, text });
    }
    let at = events.last().map(|event| event.at);
    json_message(
        &json!({"schema": SCHEMA, "event": "group", "at": at, "events": events, "text": text}),
    )
}

/// ntfy reads the body as plain text. No agent's text goes into a header.
fn ntfy(events: &[Event]) -> AlertMessage {
    let (priority, tag) = if events.iter().any(|event| event.kind.is_bad_news()) {
        ("high", "warning")
    } else {
        ("default", "white_check_mark")
    };
    AlertMessage {
        headers: vec![
            ("Content-Type", "text/plain; charset=utf-8"),
            ("Title", "unstrand"),
            ("Priority", priority),
            ("Tags", tag),
        ],
        body: chat_text(events, CHAT_BYTES, str::to_owned).into_bytes(),
    }
}

fn chat_text(events: &[Event], max_bytes: usize, escape: fn(&str) -> String) -> String {
    const LAST_LINE_BYTES: usize = 40;
    let lines = chat_lines(events);
    let mut chat = String::new();
    for (number, line) in lines.iter().enumerate() {
        let line = shorten(&text::line(line), LINE_CHARS);
        let line = escape(&break_mentions_and_links(&line));
        let room = (max_bytes - LAST_LINE_BYTES).saturating_sub(chat.len());
        if number > 0 && line.len() > room {
            return chat + &format!("and {} more", lines.len() - number);
        }
        chat += &line[..line.floor_char_boundary(room)];
        chat.push('\n');
    }
    chat.trim_end().to_owned()
}

fn chat_lines(events: &[Event]) -> Vec<String> {
    let headline = |event: &Event| format!("{}: {}", event.kind.word(), event.message);
    let mut lines = Vec::new();
    if let [event] = events {
        lines.push(format!("unstrand {}", headline(event)));
        if !event.shortened {
            lines.extend(event.details());
        }
    } else {
        lines.push(format!("unstrand: {} events", events.len()));
        lines.extend(events.iter().map(headline));
    }
    lines
}

/// The `user@host` of a command stays whole, so that the command can be pasted.
fn break_mentions_and_links(line: &str) -> String {
    let mut broken = String::new();
    for (at, c) in line.char_indices() {
        let before = &line[..at];
        let after = &line[at + c.len_utf8()..];
        let is_broadcast = ["everyone", "here", "channel"]
            .iter()
            .any(|broadcast| after.starts_with(broadcast));
        let needs_break = match c {
            '@' => !before.ends_with(char::is_alphanumeric) || is_broadcast,
            ':' => after.starts_with("//"),
            _ => false,
        };
        broken.push(c);
        if needs_break {
            broken.push(ZERO_WIDTH_SPACE);
        }
    }
    broken
}

/// Plain text has no escapes, but some chats that read such text take `<!channel>` as a mention.
fn break_tags(line: &str) -> String {
    ["!", "#", "users/"]
        .iter()
        .fold(line.to_owned(), |line, tag| {
            line.replace(&format!("<{tag}"), &format!("<{ZERO_WIDTH_SPACE}{tag}"))
        })
}

fn escape_slack(line: &str) -> String {
    line.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

fn escape_discord(line: &str) -> String {
    let mut escaped = String::new();
    for (at, c) in line.char_indices() {
        if "\\*_~`|<>[]#".contains(c) || (at == 0 && c == '-') {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;
    use crate::watchdog::event::{AlertKind, EventId};

    fn opened(message: &str) -> Event {
        Event::new(AlertKind::Opened, EventId::random(), 0, message)
    }

    fn body(format: WebhookFormat, events: &[Event]) -> Value {
        serde_json::from_slice(&encode(format, events).unwrap().body).unwrap()
    }

    #[test]
    fn an_agents_text_mentions_nobody_and_makes_no_markup() {
        let message = "<!channel> x@everyone <@1> [a](http://b) **c**\n# d ops@gw";
        let events = [opened(message)];
        let slack = body(WebhookFormat::Slack, &events);
        let discord = body(WebhookFormat::Discord, &events);
        let shown = |text: &Value| text.as_str().unwrap().replace(ZERO_WIDTH_SPACE, "¦");
        assert_eq!(
            shown(&slack["text"]),
            "unstrand opened: &lt;!channel&gt; x@¦everyone &lt;@¦1&gt; [a](http:¦//b) **c** # d ops@gw"
        );
        assert_eq!(slack["mrkdwn"], false);
        assert_eq!(
            shown(&discord["content"]),
            r"unstrand opened: \<!channel\> x@¦everyone \<@¦1\> \[a\](http:¦//b) \*\*c\*\* \# d ops@gw"
        );
        assert_eq!(discord["allowed_mentions"], json!({"parse": []}));
    }

    #[test]
    fn plain_text_has_no_escapes_and_mentions_nobody() {
        let events = [opened("a && b <c >d <!here> <users/all>")];
        let expected = "unstrand opened: a && b <c >d <\u{200b}!here> <\u{200b}users/all>";
        assert_eq!(body(WebhookFormat::Json, &events)["text"], expected);
        assert_eq!(
            body(WebhookFormat::Text, &events),
            json!({"text": expected})
        );
    }

    #[test]
    fn a_group_that_is_too_long_for_a_chat_says_how_much_is_left_out() {
        let events = vec![opened(&"x".repeat(300)); 50];
        let content = body(WebhookFormat::Discord, &events)["content"].to_string();
        assert!(content.ends_with("and 44 more\""), "{content}");
        assert_eq!(body(WebhookFormat::Json, &events)["events"], json!(events));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_text_breaks_a_limit(unit in "[@&*😀\u{301}]{1,3}", length in 0..600_usize, events in 1..6_usize) {
            let events = vec![opened(&unit.repeat(length)); events];
            prop_assert!(chat_text(&events, DISCORD_BYTES, escape_discord).len() <= DISCORD_BYTES);
            prop_assert!(chat_text(&events, CHAT_BYTES, escape_slack).len() <= CHAT_BYTES);
        }
    }
}
