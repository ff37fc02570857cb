//! One key, as the terminal sends it and as the config spells it.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, bail, ensure};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

const NAMED: [(&str, KeyCode); 16] = [
    ("up", KeyCode::Up),
    ("down", KeyCode::Down),
    ("left", KeyCode::Left),
    ("right", KeyCode::Right),
    ("home", KeyCode::Home),
    ("end", KeyCode::End),
    ("pgup", KeyCode::PageUp),
    ("pgdn", KeyCode::PageDown),
    ("enter", KeyCode::Enter),
    ("esc", KeyCode::Esc),
    ("tab", KeyCode::Tab),
    ("shift-tab", KeyCode::BackTab),
    ("space", KeyCode::Char(' ')),
    ("backspace", KeyCode::Backspace),
    ("delete", KeyCode::Delete),
    ("insert", KeyCode::Insert),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    code: KeyCode,
    ctrl: bool,
    alt: bool,
}

impl Key {
    pub const DOWN: Self = Self {
        code: KeyCode::Down,
        ctrl: false,
        alt: false,
    };
    pub const RIGHT: Self = Self {
        code: KeyCode::Right,
        ..Self::DOWN
    };
    /// Ctrl-C quits from anywhere, and cannot be rebound.
    pub const INTERRUPT: Self = Self {
        code: KeyCode::Char('c'),
        ctrl: true,
        alt: false,
    };
}

impl From<KeyEvent> for Key {
    fn from(event: KeyEvent) -> Self {
        Self {
            code: event.code,
            ctrl: event.modifiers.contains(KeyModifiers::CONTROL),
            alt: event.modifiers.contains(KeyModifiers::ALT),
        }
    }
}

#[cfg(test)]
impl From<Key> for KeyEvent {
    fn from(key: Key) -> Self {
        let mut modifiers = KeyModifiers::NONE;
        modifiers.set(KeyModifiers::CONTROL, key.ctrl);
        modifiers.set(KeyModifiers::ALT, key.alt);
        Self::new(key.code, modifiers)
    }
}

impl FromStr for Key {
    type Err = Error;

    fn from_str(spelling: &str) -> Result<Self, Error> {
        let mut rest = spelling.trim();
        let mut ctrl = false;
        let mut alt = false;
        while let Some((prefix, after)) = rest.split_once(['-', '+']) {
            match prefix.to_lowercase().as_str() {
                "ctrl" => ctrl = true,
                "alt" => alt = true,
                _ => break,
            }
            rest = after;
        }
        let name = rest.to_lowercase().replace('+', "-");
        let function = name
            .strip_prefix('f')
            .and_then(|number| number.parse().ok());
        let named = NAMED.iter().find(|(known, _)| *known == name);
        let code = match (rest.parse::<char>(), named, function) {
            (Ok(letter), ..) if !letter.is_control() && !letter.is_whitespace() => {
                // A terminal sends the same byte for ctrl-a and ctrl-A.
                KeyCode::Char(if ctrl {
                    letter.to_ascii_lowercase()
                } else {
                    letter
                })
            }
            (_, Some((_, code)), _) => *code,
            (_, _, Some(number @ 1..=12)) => KeyCode::F(number),
            _ => bail!(
                "{spelling:?} is not a key: use one character, f1 to f12 or one of {}, \
                 with ctrl- or alt- before it if you like",
                NAMED.map(|(name, _)| name).join(", ")
            ),
        };
        let same_byte = match code {
            KeyCode::Char('i') => "tab",
            KeyCode::Char('m') => "enter",
            KeyCode::Char('[') => "esc",
            _ => "",
        };
        ensure!(
            !ctrl || same_byte.is_empty(),
            "{spelling:?} is not a key of its own: a terminal sends it as {same_byte}"
        );
        Ok(Self { code, ctrl, alt })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if self.ctrl { "ctrl-" } else { "" })?;
        out.write_str(if self.alt { "alt-" } else { "" })?;
        match (NAMED.iter().find(|(_, code)| *code == self.code), self.code) {
            (Some((name, _)), _) => out.write_str(name),
            (_, KeyCode::F(number)) => write!(out, "f{number}"),
            (_, code) => write!(out, "{code}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn spellings_match_what_the_terminal_sends() {
        for (spelling, code, modifiers) in [
            ("G", KeyCode::Char('G'), KeyModifiers::SHIFT),
            ("Ctrl+R", KeyCode::Char('r'), KeyModifiers::CONTROL),
            ("alt--", KeyCode::Char('-'), KeyModifiers::ALT),
            ("Shift+Tab", KeyCode::BackTab, KeyModifiers::SHIFT),
            ("F5", KeyCode::F(5), KeyModifiers::NONE),
        ] {
            let sent = Key::from(KeyEvent::new(code, modifiers));
            assert_eq!(spelling.parse::<Key>().unwrap(), sent);
        }
        for wrong in ["", "ctrl-", "f13", "meta-x", "ctrl-m", "Ctrl+I", "\u{1b}"] {
            assert!(wrong.parse::<Key>().is_err(), "{wrong:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_key_is_refused_or_survives_being_printed(
            spelling in "((ctrl|ALT|shift)[-+]){0,3}(.{0,2}|f[0-9]{1,3}|tab|Space|pgup)"
        ) {
            match spelling.parse::<Key>() {
                Ok(key) => prop_assert_eq!(key.to_string().parse::<Key>().unwrap(), key),
                Err(error) => prop_assert!(error.to_string().contains("is not a key")),
            }
        }
    }
}
