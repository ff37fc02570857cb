//! The key bindings: the defaults of the action table, with the overrides from the config.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::action::{ActionSpec, KeyAction, KeyScope, SECTIONS};
use super::key::Key;

/// One key or a list of them. An empty list unbinds the action.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "a key in quotes, or a list of them")]
pub enum KeyNames {
    One(String),
    Many(Vec<String>),
}

pub struct Binding {
    pub spec: &'static ActionSpec,
    pub section: &'static str,
    pub keys: Vec<Key>,
    removed: bool,
}

pub struct Keymap {
    bindings: Vec<Binding>,
}

impl Keymap {
    pub fn new(overrides: &BTreeMap<String, KeyNames>, read_only: bool) -> Result<Self> {
        let mut bindings = Vec::new();
        for section in &SECTIONS {
            for spec in section.actions {
                let keys: Result<_> = match overrides.get(spec.name) {
                    None => spec.keys.split(' ').map(str::parse).collect(),
                    Some(KeyNames::One(key)) => key.parse().map(|key| vec![key]),
                    Some(KeyNames::Many(keys)) => keys.iter().map(|key| key.parse()).collect(),
                };
                bindings.push(Binding {
                    spec,
                    section: section.title,
                    keys: keys.with_context(|| format!("in the keys for {:?}", spec.name))?,
                    removed: read_only && section.writes,
                });
            }
        }
        let names: Vec<_> = bindings.iter().map(|binding| binding.spec.name).collect();
        if let Some(unknown) = overrides
            .keys()
            .find(|name| !names.contains(&name.as_str()))
        {
            bail!(
                "{unknown:?} is not an action; the actions are {}",
                names.join(", ")
            );
        }
        give_up_taken_keys(&mut bindings, overrides);
        refuse_clashes(&bindings)?;
        Ok(Self { bindings })
    }

    pub fn bindings(&self) -> impl Iterator<Item = &Binding> {
        let usable = |binding: &&Binding| !binding.removed && !binding.keys.is_empty();
        self.bindings.iter().filter(usable)
    }

    pub fn action(&self, key: Key, scope: KeyScope) -> Option<KeyAction> {
        self.bindings()
            .find(|binding| binding.spec.scope.overlaps(scope) && binding.keys.contains(&key))
            .map(|binding| binding.spec.action)
    }

    /// Whether the key is bound to an action that read-only mode has removed.
    pub fn is_removed(&self, key: Key) -> bool {
        self.bindings
            .iter()
            .any(|binding| binding.removed && binding.keys.contains(&key))
    }

    /// The key to show for an action.
    pub fn key_of(&self, action: KeyAction) -> Option<Key> {
        let binding = self
            .bindings()
            .find(|binding| binding.spec.action == action)?;
        binding.keys.first().copied()
    }
}

/// A config from an earlier release must keep working, so its keys win over newer default keys.
fn give_up_taken_keys(bindings: &mut [Binding], overrides: &BTreeMap<String, KeyNames>) {
    let is_configured = |binding: &Binding| overrides.contains_key(binding.spec.name);
    let mut taken = Vec::new();
    for binding in bindings.iter().filter(|binding| is_configured(binding)) {
        taken.extend(binding.keys.iter().map(|&key| (key, binding.spec.scope)));
    }
    for binding in bindings {
        if binding.spec.gives_up_keys && !is_configured(binding) {
            let scope = binding.spec.scope;
            let is_taken = |key: Key| {
                taken
                    .iter()
                    .any(|&(other, used_in)| other == key && used_in.overlaps(scope))
            };
            binding.keys.retain(|&key| !is_taken(key));
        }
    }
}

fn refuse_clashes(bindings: &[Binding]) -> Result<()> {
    for (index, one) in bindings.iter().enumerate() {
        let name = one.spec.name;
        if one.keys.contains(&Key::INTERRUPT) {
            bail!(
                "{} always quits, and cannot be bound to {name:?}",
                Key::INTERRUPT
            );
        }
        for other in &bindings[index + 1..] {
            if one.spec.scope.overlaps(other.spec.scope)
                && let Some(key) = one.keys.iter().find(|key| other.keys.contains(key))
            {
                bail!(
                    "the key {key} is bound to both {name:?} and {:?}: \
                     give one of them another key, or [] for none",
                    other.spec.name
                );
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::plan::Action as Remedy;

    const KILL: Option<KeyAction> = Some(KeyAction::Remedy(Remedy::Kill));

    fn keymap(config: &str, read_only: bool) -> Result<Keymap> {
        Keymap::new(&toml::from_str(config)?, read_only)
    }

    fn pressed(keymap: &Keymap, key: &str) -> Option<KeyAction> {
        keymap.action(key.parse().unwrap(), KeyScope::Lists)
    }

    #[test]
    fn a_rebound_action_leaves_its_old_key() {
        let keys = keymap("kill = 'X'\nadmit = []", false).unwrap();
        assert_eq!(
            ["X", "x", "a"].map(|key| pressed(&keys, key)),
            [KILL, None, None]
        );
    }

    #[test]
    fn a_config_may_use_every_key_that_the_first_release_left_free() {
        let released = r"raxdRDp*uynesN/.ofkjgGhl12i3w4J5cCmAz?q";
        for key in ('!'..='~').filter(|key| !released.contains(*key)) {
            let keys = keymap(&format!("kill = {:?}", key.to_string()), false).unwrap();
            assert_eq!(pressed(&keys, &key.to_string()), KILL);
        }
        // `w` was free in a dialog only.
        let keys = keymap("confirm = 'w'", false).unwrap();
        assert_eq!(
            keys.action("w".parse().unwrap(), KeyScope::Dialog),
            Some(KeyAction::Confirm)
        );
    }

    #[test]
    fn read_only_removes_the_remedies() {
        assert_eq!(pressed(&keymap("", false).unwrap(), "x"), KILL);
        let keys = keymap("", true).unwrap();
        for key in ["a", "x", "d", "R", "D", "r", "u"] {
            assert_eq!(pressed(&keys, key), None);
            assert!(keys.is_removed(key.parse().unwrap()));
        }
    }

    #[test]
    fn bad_bindings_are_refused_with_their_cause() {
        for (config, cause) in [
            ("kill = 'j'", "j is bound to both \"kill\" and \"down\""),
            (
                "confirm = 'enter'",
                "bound to both \"confirm\" and \"open\"",
            ),
            ("kil = 'X'", "\"kil\" is not an action"),
            ("kill = 'super-x'", "is not a key"),
            ("kill = 'ctrl-c'", "always quits"),
            ("kill = 7", "a key in quotes"),
        ] {
            let error = format!("{:#}", keymap(config, false).err().unwrap());
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn the_manual_lists_every_action_with_its_keys() {
        let manual = std::fs::read_to_string("docs/themes.md").unwrap();
        for spec in SECTIONS.iter().flat_map(|section| section.actions) {
            let row = format!("| `{}` | `{}` |", spec.name, spec.keys.replace(' ', "` `"));
            assert!(manual.contains(&row), "{row}");
        }
    }
}
