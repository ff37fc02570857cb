//! The body that each kind of receiver expects, within its limits and with no live markup.

use serde_json::{Value, json};

use super::Format;
use super::event::Event;
use crate::present::json::SCHEMA;
use crate::support::text;

/// Discord takes 2,000 characters; Slack advises 4,000; ntfy makes a file of over 4,096 bytes.
const DISCORD_BYTES: usize = 2000;
const CHAT_BYTES: usize = 4000;
/// A body that its receiver finds too large would hold up every alert after it.
const MAX_SUMMARY_FINDINGS: usize = 200;
const LINE_CHARS: usize = 400;
const DISCORD_SUPPRESS_EMBEDS: u32 = 1 << 2;
/// Breaks a mention or a link without showing.
const BREAK: char = '\u{200b}';

pub struct Message {
    pub headers: Vec<(&'static str, &'static str)>,
    pub body: String,
}

pub fn message(format: Format, events: &[Event]) -> Message {
    let body = match format {
        Format::Json => generic(events),
        Format::Slack => json!({
            "text": prose(events, CHAT_BYTES, escape_slack),
            "mrkdwn": false,
            "unfurl_links": false,
            "unfurl_media": false,
        }),
        Format::Discord => json!({
            "content": prose(events, DISCORD_BYTES, escape_discord),
            "allowed_mentions": {"parse": []},
            "flags": DISCORD_SUPPRESS_EMBEDS,
        }),
        Format::Ntfy => return ntfy(events),
    };
    Message {
        headers: vec![("Content-Type", "application/json")],
        body: format!("{body}\n"),
    }
}

/// One event as `watch --json` prints it, or a group of them; with `text` for chat tools.
fn generic(events: &[Event]) -> Value {
    let sent = |event: &Event| {
        let mut sent = json!(event);
        if let Some(Value::Array(findings)) = sent.get_mut("findings") {
            findings.truncate(MAX_SUMMARY_FINDINGS);
        }
        sent
    };
    let mut body = match events {
        [only] => sent(only),
        _ => {
            let at = events.last().map(|event| event.at);
            let events: Vec<_> = events.iter().map(sent).collect();
            json!({"schema": SCHEMA, "event": "group", "at": at, "events": events})
        }
    };
    body["text"] = prose(events, CHAT_BYTES, escape_slack).into();
    body
}

/// ntfy reads a plain body as plain text. No agent's text goes into a header.
fn ntfy(events: &[Event]) -> Message {
    let (priority, tag) = match events.iter().any(|event| event.event.is_bad_news()) {
        true => ("high", "warning"),
        false => ("default", "white_check_mark"),
    };
    Message {
        headers: vec![
            ("Content-Type", "text/plain; charset=utf-8"),
            ("Title", "unstrand"),
            ("Priority", priority),
            ("Tags", tag),
        ],
        body: prose(events, CHAT_BYTES, str::to_owned),
    }
}

fn prose(events: &[Event], limit: usize, escape: fn(&str) -> String) -> String {
    const ROOM_FOR_THE_LAST_LINE: usize = 40;
    let headline = |event: &Event| format!("{}: {}", event.event.word(), event.message);
    let lines: Vec<String> = match events {
        [only] => [format!("unstrand {}", headline(only))]
            .into_iter()
            .chain(only.particulars())
            .collect(),
        _ => [format!("unstrand: {} events", events.len())]
            .into_iter()
            .chain(events.iter().map(headline))
            .collect(),
    };
    let mut prose = String::new();
    for (number, line) in lines.iter().enumerate() {
        let line = escape(&defuse(&shorten(&text::line(line))));
        let room = (limit - ROOM_FOR_THE_LAST_LINE).saturating_sub(prose.len());
        if number > 0 && line.len() > room {
            return prose + &format!("and {} more", lines.len() - number);
        }
        prose += &line[..line.floor_char_boundary(room)];
        prose.push('\n');
    }
    prose.trim_end().to_owned()
}

/// By characters, since text of no width has no limit in columns.
fn shorten(line: &str) -> String {
    match line.char_indices().nth(LINE_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    }
}

/// Breaks mentions and links. The `user@host` of a command stays whole, so that it can be pasted.
fn defuse(line: &str) -> String {
    let mut defused = String::new();
    for (at, c) in line.char_indices() {
        let (before, after) = (&line[..at], &line[at + c.len_utf8()..]);
        let is_broadcast = || {
            ["everyone", "here", "channel"]
                .iter()
                .any(|all| after.starts_with(all))
        };
        let breaks = match c {
            '@' => !before.ends_with(char::is_alphanumeric) || is_broadcast(),
            ':' => after.starts_with("//"),
            _ => false,
        };
        defused.push(c);
        defused.extend(breaks.then_some(BREAK));
    }
    defused
}

fn escape_slack(line: &str) -> String {
    line.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

fn escape_discord(line: &str) -> String {
    let escaped = |(at, c): (usize, char)| {
        let is_markup = "\\*_~`|<>[]#".contains(c) || (at == 0 && c == '-');
        is_markup.then_some('\\').into_iter().chain([c])
    };
    line.char_indices().flat_map(escaped).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::watchdog::event::Kind;

    fn body(format: Format, events: &[Event]) -> Value {
        serde_json::from_str(&message(format, events).body).unwrap()
    }

    #[test]
    fn an_agents_text_mentions_nobody_and_makes_no_markup() {
        let said = "<!channel> x@everyone <@1> [a](http://b) **c**\n# d ops@gw";
        let events = [Event::new(Kind::Opened, 0, said)];
        let (slack, discord) = (body(Format::Slack, &events), body(Format::Discord, &events));
        let shown = |text: &Value| text.as_str().unwrap().replace(BREAK, "¦");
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
    fn a_group_that_is_too_long_for_a_chat_says_how_much_is_left_out() {
        let events = vec![Event::new(Kind::Opened, 0, &"x".repeat(300)); 50];
        let content = body(Format::Discord, &events)["content"].to_string();
        assert!(content.ends_with("and 44 more\""), "{content}");
        assert_eq!(body(Format::Json, &events)["events"], json!(events));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_text_breaks_a_limit(unit in "[@&*😀\u{301}]{1,3}", length in 0..600_usize, events in 1..6_usize) {
            let events = vec![Event::new(Kind::Opened, 0, &unit.repeat(length)); events];
            prop_assert!(prose(&events, DISCORD_BYTES, escape_discord).len() <= DISCORD_BYTES);
            prop_assert!(prose(&events, CHAT_BYTES, escape_slack).len() <= CHAT_BYTES);
        }
    }
}
