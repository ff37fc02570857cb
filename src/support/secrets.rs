//! Masks secrets in text that leaves this machine. Agents and errors do repeat keys.

use std::cmp::Reverse;
use std::sync::LazyLock;

use regex::Regex;

const MASK: &str = "[secret]";

/// The usual shapes of keys and tokens. The group `keep` stays in front of the mask.
const SHAPES: &[&str] = &[
    r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|$)",
    r"(?-u:\b)(sk|pk|rk|gsk|xai|hf|npm|pplx|gh[pousr]|github_pat|glpat|xox[a-z]|xapp)[-_][A-Za-z0-9_-]{8,}",
    r"(AKIA|ASIA)[A-Z0-9]{16}|AIza[A-Za-z0-9_-]{30,}|[0-9]{6,}:AA[A-Za-z0-9_-]+",
    // The digits must not be the end of a UUID, because some run ids join two UUIDs with a colon.
    r"(?<keep>^|[^0-9a-f-])[0-9]{6,}:[A-Za-z0-9_-]{35,}",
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
#[derive(Default)]
pub struct SecretMask {
    /// The longest first, so that a secret which contains another is masked whole.
    known: Vec<String>,
}

impl SecretMask {
    pub fn new(values: Vec<String>) -> Self {
        let mut known = Vec::new();
        for value in values.into_iter().filter(|value| !value.is_empty()) {
            // Tool calls and structured results quote the value as JSON.
            let quoted = serde_json::Value::from(&*value).to_string();
            known.push(quoted[1..quoted.len() - 1].to_owned());
            known.push(value);
        }
        known.sort_by_key(|value| Reverse(value.len()));
        Self { known }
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

/// A finding quotes only the start of a command or an error, and that can end inside a secret.
fn mask_cut_value(mut text: String, value: &str) -> String {
    let cuts: Vec<usize> = text
        .rmatch_indices('…')
        .map(|(position, _)| position)
        .collect();
    for cut in cuts {
        let Some(before) = text.get(..cut) else {
            continue;
        };
        let mut starts = (MIN_BYTES..value.len())
            .rev()
            .filter_map(|length| value.get(..length));
        if let Some(start) = starts.find(|start| before.ends_with(start)) {
            text.replace_range(cut - start.len()..cut, MASK);
        }
    }
    text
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
                "x 123456789:BBFakeFakeFakeFakeFakeFakeFakeFakeF",
                "x [secret]",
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
