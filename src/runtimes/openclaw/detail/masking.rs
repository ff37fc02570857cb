//! Recognises text in which OpenClaw has masked what it took for a secret.

const SHORT_SECRET: &str = "***";
/// Of a long secret, OpenClaw keeps this many characters before a `…`, and this many after it.
const KEPT_START: usize = 6;
const KEPT_END: usize = 4;

pub fn looks_masked(text: &str) -> bool {
    text.contains("…redacted…") || has_long_mask(text) || text.lines().any(has_short_mask)
}

fn has_long_mask(text: &str) -> bool {
    text.match_indices('…').any(|(position, ellipsis)| {
        let before = text[..position].chars().rev();
        let after = text[position + ellipsis.len()..].chars();
        is_one_word(before, KEPT_START) && is_one_word(after, KEPT_END)
    })
}

fn is_one_word(characters: impl Iterator<Item = char>, length: usize) -> bool {
    let word = characters.take(length).take_while(char::is_ascii_graphic);
    word.count() == length
}

/// Markdown also uses three asterisks: alone on a line, and around a word.
fn has_short_mask(line: &str) -> bool {
    if line.trim() == SHORT_SECRET {
        return false;
    }
    let mut is_in_emphasis = false;
    for (position, stars) in line.match_indices(SHORT_SECRET) {
        let (before, after) = (&line[..position], &line[position + stars.len()..]);
        if before.ends_with('*') || after.starts_with('*') {
            continue;
        }
        if is_in_emphasis && !before.ends_with([' ', '=']) {
            is_in_emphasis = false;
        } else if !is_in_emphasis && after.starts_with(char::is_alphanumeric) {
            is_in_emphasis = true;
        } else {
            return true;
        }
    }
    is_in_emphasis
}

#[cfg(test)]
mod tests {
    use super::looks_masked;

    #[test]
    fn masks_are_told_from_markdown_and_prose() {
        for masked in [
            "token = ***)",
            "key sk-liv…0000.",
            r#"{"password":"***","pin":"***"}"#,
            "***Note***: https://ann:***@host",
            "***Set KEY=*** first***",
            "-----BEGIN KEY-----\n…redacted…\n-----END KEY-----",
        ] {
            assert!(looks_masked(masked), "{masked}");
        }
        for plain in [
            "Two leaks… and no key.",
            "so…what",
            "One.\n\n***\n\nThis is ***not safe***, ***ever***.",
            "/********** banner **********/",
        ] {
            assert!(!looks_masked(plain), "{plain}");
        }
    }
}
