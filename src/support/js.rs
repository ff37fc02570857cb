//! JSON as JavaScript writes it.

use std::borrow::Cow;

/// Replaces each escaped half of a surrogate pair with U+FFFD. JavaScript leaves such a half when it
/// cuts text inside an emoji, and `serde_json` refuses it.
pub fn replace_lone_surrogates(json: &str) -> Cow<'_, str> {
    if !json.contains("\\u") {
        return json.into();
    }
    let unit_at =
        |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut replaced = Cow::Borrowed(json);
    let mut at = 0;
    while let Some(offset) = json.get(at..).and_then(|rest| rest.find('\\')) {
        at += offset;
        at += match (unit_at(at), unit_at(at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 12,
            (Some(0xd800..0xe000), _) => {
                replaced.to_mut().replace_range(at..at + 6, "\\ufffd");
                6
            }
            _ => 2,
        };
    }
    replaced
}

/// JavaScript has no integers: `3.0` is 3.
pub fn whole_number<T: TryFrom<i64>>(value: &serde_json::Value) -> Option<T> {
    let number = value.as_f64().filter(|number| number.fract() == 0.0)?;
    T::try_from(number as i64).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_escaped_backslash_starts_no_escape() {
        assert_eq!(
            replace_lone_surrogates(r#""\\ud83c \\\ud83c""#),
            r#""\\ud83c \\\ufffd""#
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_utf16_reads_as_its_lossy_text(units in prop::collection::vec(prop_oneof![0xd7fe..0xe002_u16, 0..0x80_u16], 0..8)) {
            let escapes: String = units.iter().map(|unit| format!("\\u{unit:04x}")).collect();
            let text: String = serde_json::from_str(&replace_lone_surrogates(&format!("\"{escapes}\""))).unwrap();
            prop_assert_eq!(text, String::from_utf16_lossy(&units));
        }
    }
}
