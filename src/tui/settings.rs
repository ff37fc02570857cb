//! The `[screen]` section of the config, and the flags that override it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use super::keymap::KeyNames;
use super::theme::{ColourDepth, Theme};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "Screen")]
pub struct ScreenSettings {
    /// default, dark, light, colour-blind, monochrome, or a file of your own
    #[arg(long, global = true, value_name = "THEME")]
    pub theme: Option<String>,
    /// How many colours the terminal shows [default: from COLORTERM and TERM]
    #[arg(long, global = true, alias = "colors", value_name = "DEPTH")]
    #[serde(alias = "colors")]
    pub colours: Option<ColourDepth>,
    /// Draw with ASCII characters only
    #[arg(long, global = true)]
    pub ascii: bool,
    /// Ring the bell, and notify the desktop, when a run strands or needs an approval
    #[arg(long, global = true)]
    pub bell: bool,
    #[arg(skip)]
    pub keys: BTreeMap<String, KeyNames>,
}

impl ScreenSettings {
    /// Merges the settings. A flag wins over `NO_COLOR`, which wins over the config.
    pub fn merged_with(&self, config: &Self) -> Self {
        let colourless = (!env_or_empty("NO_COLOR").is_empty()).then(|| "monochrome".to_owned());
        Self {
            theme: self
                .theme
                .clone()
                .or(colourless)
                .or_else(|| config.theme.clone()),
            colours: self.colours.or(config.colours),
            ascii: self.ascii || config.ascii,
            bell: self.bell || config.bell,
            keys: config.keys.clone(),
        }
    }

    pub(super) fn theme(&self, config_dir: &Path) -> Result<Theme> {
        let depth = self.colours.unwrap_or_else(|| {
            ColourDepth::advertised(&env_or_empty("COLORTERM"), &env_or_empty("TERM"))
        });
        Theme::load(
            self.theme.as_deref().unwrap_or("default"),
            &config_dir.join("themes"),
            depth,
        )
    }
}

fn env_or_empty(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_of_colours_needs_no_quotes() {
        let depth = |text| toml::from_str::<ScreenSettings>(text).map(|screen| screen.colours);
        assert_eq!(depth("colours = 256"), Ok(Some(ColourDepth::Indexed)));
        assert_eq!(depth("colors = '16'"), Ok(Some(ColourDepth::Ansi)));
        assert!(
            depth("colours = 8")
                .unwrap_err()
                .message()
                .contains("16, 256")
        );
    }
}
