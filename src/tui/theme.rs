//! Themes: a style for each role, read from TOML and fitted to the terminal's colours.

use std::collections::BTreeMap;
use std::path::Path;

use anstyle::{Ansi256Color, RgbColor};
use anyhow::{Context, Result, anyhow, bail};
use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;

use crate::support::{files, home};

const VERSION: u32 = 1;
const DEFAULT: &str = include_str!("../../themes/default.toml");
const BUILT_IN: [(&str, &str); 5] = [
    ("default", DEFAULT),
    ("dark", include_str!("../../themes/dark.toml")),
    ("light", include_str!("../../themes/light.toml")),
    (
        "colour-blind",
        include_str!("../../themes/colour-blind.toml"),
    ),
    ("monochrome", include_str!("../../themes/monochrome.toml")),
];

/// How many colours the terminal shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(try_from = "toml::Value")]
pub enum ColourDepth {
    #[value(name = "16")]
    Ansi,
    #[value(name = "256")]
    Indexed,
    #[value(name = "truecolor")]
    Rgb,
}

/// People write a number with or without quotes.
impl TryFrom<toml::Value> for ColourDepth {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let word = value.as_str().map_or_else(|| value.to_string(), Into::into);
        clap::ValueEnum::from_str(&word, true).map_err(|_| r#"expected 16, 256 or "truecolor""#)
    }
}

impl ColourDepth {
    pub fn advertised(colorterm: &str, term: &str) -> Self {
        // GNU screen inherits COLORTERM from the terminal outside it, but drops RGB colours.
        if matches!(colorterm, "truecolor" | "24bit") && !term.starts_with("screen") {
            Self::Rgb
        } else if term.contains("256") {
            Self::Indexed
        } else {
            Self::Ansi
        }
    }

    fn fit(self, colour: Color) -> Color {
        let wanted = match colour {
            Color::Rgb(r, g, b) => RgbColor(r, g, b).into(),
            Color::Indexed(index) => Ansi256Color(index).into(),
            _ => return colour,
        };
        match self {
            Self::Rgb => colour,
            Self::Indexed => Color::Indexed(anstyle_lossy::color_to_xterm(wanted).0),
            Self::Ansi => {
                let nearest = anstyle_lossy::color_to_ansi(wanted, anstyle_lossy::palette::VGA);
                Color::Indexed(Ansi256Color::from_ansi(nearest).0)
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Theme {
    pub text: Style,
    pub muted: Style,
    pub border: Style,
    pub bar: Style,
    pub brand: Style,
    pub accent: Style,
    pub selected: Style,
    pub ok: Style,
    pub active: Style,
    pub waiting: Style,
    pub suspect: Style,
    pub stranded: Style,
    pub alarm: Style,
}

#[derive(Deserialize)]
struct ThemeVersion {
    version: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ThemeFile {
    #[serde(rename = "version")]
    _version: Option<u32>,
    extends: Option<String>,
    #[serde(default)]
    styles: BTreeMap<String, String>,
}

impl Theme {
    /// `name` is a built-in theme, a file in `folder` without its `.toml`, or a path.
    pub fn load(name: &str, folder: &Path, depth: ColourDepth) -> Result<Self> {
        let mut theme = Self::default();
        theme.patch(DEFAULT)?;
        match built_in(name) {
            Some(text) => theme.patch(text)?,
            None => theme.patch_from_file(name, folder)?,
        }
        theme.fit(depth);
        Ok(theme)
    }

    fn patch_from_file(&mut self, name: &str, folder: &Path) -> Result<()> {
        let places = [
            folder.join(format!("{name}.toml")),
            home::expand(name.as_ref()),
        ];
        let Some(path) = places.iter().find(|path| path.is_file()) else {
            bail!(
                "no theme {name:?}: use {}, a file in {}, or a path",
                built_in_names(),
                folder.display()
            );
        };
        let text = files::read_text(path, files::MAX_SETTINGS_BYTES)?;
        self.patch(&text)
            .with_context(|| format!("cannot use the theme {}", path.display()))
    }

    fn patch(&mut self, text: &str) -> Result<()> {
        let ThemeVersion { version } = toml::from_str(text)?;
        if let Some(version) = version.filter(|version| *version > VERSION) {
            bail!("it has version {version}, and this unstrand reads version {VERSION}: upgrade");
        }
        let file: ThemeFile = toml::from_str(text)?;
        if let Some(base) = file.extends {
            let unknown = || anyhow!("it extends {base:?}, which is none of {}", built_in_names());
            self.patch(built_in(&base).ok_or_else(unknown)?)?;
        }
        for (name, words) in file.styles {
            let mut roles = self.roles();
            let Some((_, style)) = roles.iter_mut().find(|(role, _)| *role == name) else {
                let names = roles.map(|(role, _)| role).join(", ");
                bail!("{name:?} is not a style; the styles are {names}");
            };
            **style = parse_style(&words).with_context(|| format!("in the style {name:?}"))?;
        }
        Ok(())
    }

    fn fit(&mut self, depth: ColourDepth) {
        for (_, style) in self.roles() {
            style.fg = style.fg.map(|colour| depth.fit(colour));
            style.bg = style.bg.map(|colour| depth.fit(colour));
        }
        // With few colours, a subtle highlight or border can become the same colour as the
        // background.
        if self.selected.bg.is_some() && self.selected.bg == self.text.bg {
            self.selected = Style::new().reversed();
        }
        for style in [&mut self.border, &mut self.muted] {
            if style.fg.is_some() && style.fg == self.text.bg {
                *style = Style::new().dim();
            }
        }
    }

    fn roles(&mut self) -> [(&'static str, &mut Style); 13] {
        [
            ("text", &mut self.text),
            ("muted", &mut self.muted),
            ("border", &mut self.border),
            ("bar", &mut self.bar),
            ("brand", &mut self.brand),
            ("accent", &mut self.accent),
            ("selected", &mut self.selected),
            ("ok", &mut self.ok),
            ("active", &mut self.active),
            ("waiting", &mut self.waiting),
            ("suspect", &mut self.suspect),
            ("stranded", &mut self.stranded),
            ("alarm", &mut self.alarm),
        ]
    }
}

fn built_in(name: &str) -> Option<&'static str> {
    let found = BUILT_IN
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.map(|(_, text)| *text)
}

fn built_in_names() -> String {
    BUILT_IN.map(|(name, _)| name).join(", ")
}

/// Reads words such as `bold red on #101010`.
fn parse_style(words: &str) -> Result<Style> {
    let colour = |word: &str| match word {
        "default" => Ok(Color::Reset),
        _ => word.parse().map_err(|_| {
            anyhow!(
                "{word:?} is neither a colour (a name, 0 to 255, or #rrggbb) \
                 nor bold, dim, italic, underline or reverse"
            )
        }),
    };
    let lowered = words.to_lowercase();
    let mut words = lowered.split_whitespace();
    let mut style = Style::new();
    while let Some(word) = words.next() {
        style = match word {
            "bold" => style.add_modifier(Modifier::BOLD),
            "dim" => style.add_modifier(Modifier::DIM),
            "italic" => style.add_modifier(Modifier::ITALIC),
            "underline" => style.add_modifier(Modifier::UNDERLINED),
            "reverse" => style.add_modifier(Modifier::REVERSED),
            "default" => style,
            "on" => style.bg(colour(
                words.next().context("\"on\" needs a colour after it")?,
            )?),
            _ => style.fg(colour(word)?),
        };
    }
    Ok(style)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from_file(text: &str) -> Result<Theme> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("mine.toml"), text).unwrap();
        Theme::load("mine", folder.path(), ColourDepth::Rgb)
    }

    fn named(name: &str, depth: ColourDepth) -> Theme {
        Theme::load(name, Path::new("."), depth).unwrap()
    }

    #[test]
    fn a_built_in_theme_is_found_in_any_case() {
        assert_eq!(built_in("Dark"), Some(BUILT_IN[1].1));
    }

    #[test]
    fn every_theme_stays_readable_at_every_depth() {
        for (name, _) in BUILT_IN {
            for depth in [ColourDepth::Ansi, ColourDepth::Indexed, ColourDepth::Rgb] {
                let mut theme = named(name, depth);
                let text = theme.text;
                assert_ne!(theme.ok, theme.suspect, "{name} {depth:?}");
                assert_ne!(theme.suspect, theme.stranded, "{name} {depth:?}");
                assert_ne!(text.patch(theme.selected), text, "{name} {depth:?}");
                for (role, style) in theme.roles() {
                    let Style { fg, bg, .. } = text.patch(*style);
                    assert!(fg.is_none() || fg != bg, "{name} {depth:?} {role}");
                    assert!(depth == ColourDepth::Rgb || !matches!(fg, Some(Color::Rgb(..))));
                }
            }
        }
    }

    #[test]
    fn a_file_patches_the_default_or_the_theme_it_extends() {
        let mine = from_file("\u{feff}[styles]\r\nok = \"Bold #00FF00 on 17\"\r\n").unwrap();
        let green = Style::new().bold().fg(Color::Rgb(0, 255, 0));
        assert_eq!(mine.ok, green.bg(Color::Indexed(17)));
        assert_eq!(mine.stranded, named("default", ColourDepth::Rgb).stranded);
        let extended = from_file("extends = 'dark'").unwrap();
        assert_eq!(extended, named("dark", ColourDepth::Rgb));
    }

    #[test]
    fn a_bad_file_is_refused_with_its_cause() {
        for (text, cause) in [
            ("version = 2\nnew = 1", "version 2"),
            ("[styles]\nokay = 'red'", "\"okay\" is not a style"),
            ("[styles]\nok = 'rde'", "\"rde\" is neither a colour"),
            ("[styles]\nok = 'red on'", "needs a colour"),
            ("extends = 'mine'", "none of default"),
            (&"#".repeat(2 << 20), "larger than the limit"),
        ] {
            let error = format!("{:#}", from_file(text).unwrap_err());
            assert!(
                error.contains(cause) && error.contains("mine.toml"),
                "{error}"
            );
        }
    }

    #[test]
    fn gnu_screen_gets_no_rgb() {
        assert_eq!(
            ColourDepth::advertised("truecolor", "xterm-256color"),
            ColourDepth::Rgb
        );
        assert_eq!(
            ColourDepth::advertised("truecolor", "screen-256color"),
            ColourDepth::Indexed
        );
        assert_eq!(ColourDepth::advertised("", "xterm"), ColourDepth::Ansi);
    }
}
