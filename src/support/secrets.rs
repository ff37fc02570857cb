//! Masks secrets in text that leaves this machine. Agents and errors do repeat keys.

use std::sync::LazyLock;

use regex::Regex;

const MASK: &str = "[secret]";

/// The usual shapes of keys and tokens. The group `keep` stays in front of the mask.
const SHAPES: &[&str] = &[
    r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|$)",
    r"(?-u:\b)(sk|pk|rk|gsk|xai|hf|npm|pplx|gh[pousr]|github_pat|glpat|xox[a-z]|xapp)[-_][A-Za-z0-9_-]{8,}",
    r"(AKIA|ASIA)[A-Z0-9]{16}|AIza[A-Za-z0-9_-]{30,}|[0-9]{6,}:AA[A-Za-z0-9_-]+",
    // Some run ids join two UUIDs with a colon, so this needs a letter that no UUID has.
    r"[0-9]{6,}:[0-9a-f-]{0,8}[A-Zg-z_][A-Za-z0-9_-]{26,}",
    r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]+\.[A-Za-z0-9_-]*",
    r"(?<keep>(?i-u:bearer|authorization: *basic) +)[A-Za-z0-9._~+/=-]{8,}",
    r#"(?<keep>--(?i-u:[a-z-]*(token|secret|password|key)) +["']?)[^ \n"'-][^ \n"']{3,}"#,
    r#"(?<keep> (-u|--user) +["']?[^ \n:]*:|(sshpass +-p|mysql[^\n|;&]* -p) *["']?)[^ \n"']+"#,
    r"(?<keep>://)([^/ \n:@]*:[^/ \n]+[@…]|[^/ \n:@]{16,}@)",
    r#"(?<keep>[?&](?i-u:key|sig|signature|x-amz-signature|auth)=|[A-Z]_(KEY|PASS|PWD)=["']?)[^ \n"'\\&]{4,}"#,
    r#"(?<keep>(?i-u:cookie): *)[^ \n"'=]+=[^\n"']+"#,
    r"(?<keep>hooks\.slack\.com/|/api/webhooks/)[A-Za-z0-9/_-]+",
    r#"(?<keep>(?i-u:token|secret|password|passwd|(api|access|private|secret)[_-]?key)\\?["']? *[:=] *\\?["']?)[^ \n"'\\,;&]{4,}"#,
];

const SECRET_NAME_ENDINGS: &[&str] = &[
    "token",
    "secret",
    "password",
    "passwd",
    "passphrase",
    "key",
    "credentials",
    "authorization",
    "cookie",
    "webhookurl",
];
/// These count only as a whole word, because ordinary names such as `BYPASS` and `OLDPWD` end in them.
const SECRET_LAST_WORDS: &[&str] = &["pass", "pwd", "auth", "pat", "dsn"];
/// A shorter value is more likely a setting, and masking such a value would damage ordinary words.
pub const MIN_BYTES: usize = 6;
/// A shorter part from the middle or the end of a value can be in a text by chance.
const MIN_PART_BYTES: usize = 16;

/// Whether a setting or a variable holds a secret, by its name.
pub fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_lowercase();
    let joined = name.replace(['_', '-'], "");
    let last_word = name.rsplit_once(['_', '-']).map_or("", |(_, word)| word);
    value.len() >= MIN_BYTES
        && (SECRET_LAST_WORDS.contains(&last_word)
            || SECRET_NAME_ENDINGS.iter().any(|end| joined.ends_with(end)))
}

/// A test checks that every shape is a valid pattern.
static PATTERNS: LazyLock<Vec<Regex>> =
    LazyLock::new(|| SHAPES.iter().flat_map(|shape| Regex::new(shape)).collect());

/// The default mask knows only the usual shapes.
#[derive(Clone, Default)]
pub struct SecretMask {
    /// The longest first, so that a secret which contains another is masked whole.
    known: Vec<String>,
}

impl SecretMask {
    pub fn new(values: Vec<String>) -> Self {
        let mut mask = Self::default();
        mask.add(values);
        mask
    }

    /// The earlier values stay, because an old error can repeat a secret that was replaced since.
    pub fn add(&mut self, values: Vec<String>) {
        let known = &mut self.known;
        for value in values.into_iter().filter(|value| !value.is_empty()) {
            // Tool calls and structured results quote the value as JSON.
            let quoted = serde_json::Value::from(&*value).to_string();
            known.push(quoted[1..quoted.len() - 1].to_owned());
            known.push(value);
        }
        known.sort_by(|one, other| (other.len(), other).cmp(&(one.len(), one)));
        known.dedup();
    }

    pub fn apply(&self, text: &str) -> String {
        let mut masked = text.to_owned();
        for value in &self.known {
            if masked.contains(value) {
                masked = masked.replace(value, MASK);
            }
            masked = mask_cut_value(masked, value);
        }
        let replacement = format!("${{keep}}{MASK}");
        for pattern in &*PATTERNS {
            masked = pattern.replace_all(&masked, &replacement).into_owned();
        }
        masked
    }
}

/// A finding quotes only a part of a command or an error, and that can begin or end inside a value.
fn mask_cut_value(mut text: String, value: &str) -> String {
    let last_part = &value[value.floor_char_boundary(value.len().saturating_sub(MIN_PART_BYTES))..];
    let mut ends = Vec::from_iter(text.match_indices('…').map(|(position, _)| position));
    ends.extend(
        text.match_indices(last_part)
            .map(|(position, _)| position + last_part.len()),
    );
    ends.sort_unstable();
    let mut masked_from = text.len();
    for end in ends.into_iter().rev() {
        if end > masked_from {
            continue;
        }
        if let Some(start) = start_of_part(&text[..end], value) {
            text.replace_range(start..end, MASK);
            masked_from = start;
        }
    }
    text
}

/// Where the longest part of the value begins, if the text ends with one that is no chance match.
fn start_of_part(text: &str, value: &str) -> Option<usize> {
    let earliest = text.len().saturating_sub(value.len());
    let starts = Vec::from_iter((earliest..text.len()).filter(|&at| text.is_char_boundary(at)));
    let longest = starts.partition_point(|&start| !value.contains(&text[start..]));
    starts[longest..].iter().copied().find(|&start| {
        let part = &text[start..];
        part.len() >= MIN_PART_BYTES || (part.len() >= MIN_BYTES && value.starts_with(part))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_a_secret_by_the_end_of_its_name() {
        for name in ["DB_PASS", "MYSQL_PWD", "GH_PAT", "apiKey", "PASSPHRASE"] {
            assert!(is_secret(name, "plumtree77"), "{name}");
        }
        for name in ["PWD", "OLDPWD", "BYPASS", "PATH", "COMPAT"] {
            assert!(!is_secret(name, "/home/user"), "{name}");
        }
    }

    #[test]
    fn a_long_value_is_masked_wherever_it_was_cut() {
        let value = "Plan the move of the café to Leeds, and tell nobody before Friday.";
        let mask = SecretMask::new(vec![value.into()]);
        for (text, masked) in [
            ("error: Plan the move of the…", "error: [secret]…"),
            (
                "error: to Leeds, and tell nobody before Friday. Bye",
                "error:[secret] Bye",
            ),
            ("error:of the café to Leeds, and…", "error:[secret]…"),
            (
                "error: on Friday. Tell nobody…",
                "error: on Friday. Tell nobody…",
            ),
        ] {
            assert_eq!(mask.apply(text), masked);
        }
    }

    #[test]
    fn known_values_and_the_usual_shapes_are_masked_and_prose_is_not() {
        let mask = SecretMask::new(vec!["open\"sesame".into()]);
        assert_eq!(PATTERNS.len(), SHAPES.len());
        for (text, masked) in [
            (
                r#"say open"sesame or "open\"sesame""#,
                r#"say [secret] or "[secret]""#,
            ),
            ("login open\"ses… or open…", "login [secret]… or open…"),
            ("psql postgres://me:hunt…", "psql postgres://[secret]"),
            (
                "git clone https://0123456789abcdef01@host/x",
                "git clone https://[secret]host/x",
            ),
            (
                "curl 'https://x/?a=1&sig=hunter22'",
                "curl 'https://x/?a=1&sig=[secret]'",
            ),
            (
                "DB_PASS=hunter22 STRIPE_KEY=hunter22 x",
                "DB_PASS=[secret] STRIPE_KEY=[secret] x",
            ),
            (
                "curl -H 'Cookie: id=hunter22; b=2' x",
                "curl -H 'Cookie: [secret]' x",
            ),
            ("key sk-test-0000FAKE0000.", "key [secret]."),
            (
                "Authorization: Bearer abcdefgh12345678",
                "Authorization: Bearer [secret]",
            ),
            ("/bot123456789:AAFake-cut…", "/bot[secret]…"),
            (
                "bot-123456789:b2FakeFakeFakeFakeFakeFakeFakeFakeF",
                "bot-[secret]",
            ),
            (
                "b7d45ad7-395e-47f5-aa03-d8e123456789:3b1254d8-395e-47f5-aa03-d8e123456789",
                "b7d45ad7-395e-47f5-aa03-d8e123456789:3b1254d8-395e-47f5-aa03-d8e123456789",
            ),
            (
                "deploy --api-key hunter22 -v",
                "deploy --api-key [secret] -v",
            ),
            ("curl -u me:hunter22 x", "curl -u me:[secret] x"),
            ("mysql -h db -phunter22 x", "mysql -h db -p[secret] x"),
            ("postgres://me:hunter2@db/x", "postgres://[secret]db/x"),
            (
                r#"{"apiKey": "hunter22"} DB_PASSWORD=hunter22"#,
                r#"{"apiKey": "[secret]"} DB_PASSWORD=[secret]"#,
            ),
            ("a -----BEGIN RSA PRIVATE KEY-----\nAAAA", "a [secret]"),
            (
                "The task-scheduler used 500 tokens.",
                "The task-scheduler used 500 tokens.",
            ),
        ] {
            assert_eq!(mask.apply(text), masked);
        }
    }
}
