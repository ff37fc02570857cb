//! Reads a JSON5 file and the files that its `$include` keys name, within limits.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::support::files;

/// OpenClaw has the same two limits for included files.
const MAX_FILE_BYTES: u64 = 2 << 20;
const MAX_INCLUDE_DEPTH: usize = 10;
/// Ten levels of lists of includes could otherwise name billions of files.
const MAX_FILES: usize = 256;
const MAX_NESTING: usize = 64;

/// `extra_roots` are the folders, besides that of `path`, from which files may be included.
pub fn read(path: &Path, extra_roots: &[PathBuf]) -> Result<Value> {
    let roots = path
        .parent()
        .into_iter()
        .chain(extra_roots.iter().map(PathBuf::as_path));
    let roots = roots.filter_map(|root| root.canonicalize().ok()).collect();
    Includer {
        roots,
        chain: Vec::new(),
        files_read: 0,
    }
    .load(path)
}

struct Includer {
    roots: Vec<PathBuf>,
    /// The files being read, outermost first.
    chain: Vec<PathBuf>,
    files_read: usize,
}

impl Includer {
    fn load(&mut self, path: &Path) -> Result<Value> {
        self.files_read += 1;
        ensure!(
            self.files_read <= MAX_FILES,
            "more than {MAX_FILES} files are included"
        );
        ensure!(
            self.chain.len() <= MAX_INCLUDE_DEPTH,
            "includes are nested more than {MAX_INCLUDE_DEPTH} deep"
        );
        let text = files::read_text(path, MAX_FILE_BYTES)?;
        let mut value =
            parse(&text).with_context(|| format!("{} is not valid JSON5", path.display()))?;
        self.chain.push(path.to_owned());
        self.expand(&mut value, path.parent().unwrap_or(path))?;
        self.chain.pop();
        Ok(value)
    }

    fn expand(&mut self, value: &mut Value, folder: &Path) -> Result<()> {
        let fields = match value {
            Value::Array(items) => {
                return items
                    .iter_mut()
                    .try_for_each(|item| self.expand(item, folder));
            }
            Value::Object(fields) => fields,
            _ => return Ok(()),
        };
        let names = fields.remove("$include");
        fields
            .values_mut()
            .try_for_each(|field| self.expand(field, folder))?;
        let names = match names {
            None => return Ok(()),
            Some(Value::Array(names)) => names,
            Some(name) => vec![name],
        };
        let mut included = Value::Object(Map::new());
        for name in names {
            let name = name
                .as_str()
                .context("$include must be a file name, or a list of them")?;
            merge(&mut included, self.include(&folder.join(name))?);
        }
        if !fields.is_empty() {
            merge(&mut included, value.take());
        }
        *value = included;
        Ok(())
    }

    fn include(&mut self, path: &Path) -> Result<Value> {
        let real = path
            .canonicalize()
            .with_context(|| format!("cannot include {}", path.display()))?;
        if !self.roots.iter().any(|root| real.starts_with(root)) {
            bail!(
                "cannot include {}: it is outside the config's folder and OPENCLAW_INCLUDE_ROOTS",
                path.display()
            );
        }
        let circular = self
            .chain
            .iter()
            .any(|outer| outer.canonicalize().is_ok_and(|outer| outer == real));
        ensure!(!circular, "{} includes itself", path.display());
        self.load(path)
    }
}

/// Objects merge, lists are joined, and otherwise the later value wins.
fn merge(earlier: &mut Value, later: Value) {
    match (earlier, later) {
        (Value::Object(fields), Value::Object(more)) => {
            for (key, value) in more {
                merge(fields.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(items), Value::Array(more)) => items.extend(more),
        (earlier, later) => *earlier = later,
    }
}

/// An error gives a position and never the text there, which may be a secret.
fn parse(text: &str) -> Result<Value> {
    struct Document(Value);
    impl<'de> de::Deserialize<'de> for Document {
        fn deserialize<D: de::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
            DepthLimited {
                levels_left: MAX_NESTING,
            }
            .deserialize(input)
            .map(Self)
        }
    }
    json5::from_str(text)
        .map(|Document(value)| value)
        .map_err(|error| anyhow!("{error}"))
}

/// Builds a `Value` of limited depth: the parser recurses, and has no limit of its own.
#[derive(Clone, Copy)]
struct DepthLimited {
    levels_left: usize,
}

impl DepthLimited {
    fn inner<E: de::Error>(self) -> Result<Self, E> {
        let levels_left = self.levels_left.checked_sub(1);
        levels_left
            .map(|levels_left| Self { levels_left })
            .ok_or_else(|| E::custom(format!("nested more than {MAX_NESTING} deep")))
    }
}

impl<'de> DeserializeSeed<'de> for DepthLimited {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {
        $(fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(serde_json::to_value(value).unwrap_or_default())
        })*
    };
}

impl<'de> Visitor<'de> for DepthLimited {
    type Value = Value;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a JSON5 value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let inner = self.inner()?;
        std::iter::from_fn(|| input.next_element_seed(inner).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let inner = self.inner()?;
        let mut fields = Map::new();
        while let Some(key) = input.next_key()? {
            fields.insert(key, input.next_value_seed(inner)?);
        }
        Ok(Value::Object(fields))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    /// Writes the files into a folder, and reads the first.
    fn read_files(files: &[(&str, &str)]) -> Result<Value> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            files::write_private(&folder.path().join("config").join(name), text.as_bytes())
                .unwrap();
        }
        read(&folder.path().join("config").join(files[0].0), &[])
    }

    fn error_of(files: &[(&str, &str)]) -> String {
        format!("{:#}", read_files(files).unwrap_err())
    }

    #[test]
    fn comments_bare_keys_and_trailing_commas_are_accepted() {
        let typed = "\u{feff}// mine\r\n{gateway: {port: 0x10, 'bind': 'lan',}, /* none */ a: [null, +1.5, true]}\r\n";
        let clean = json!({"gateway": {"port": 16, "bind": "lan"}, "a": [null, 1.5, true]});
        assert_eq!(read_files(&[("main", typed)]).unwrap(), clean);
    }

    #[test]
    fn includes_merge_in_order_and_siblings_win() {
        let value = read_files(&[
            ("main", "{$include: ['sub/a', 'b'], gateway: {port: 3}}"),
            (
                "sub/a",
                "{gateway: {port: 1, auth: {$include: 'auth'}}, list: [1]}",
            ),
            ("sub/auth", "{token: 't'}"),
            ("b", "{gateway: {port: 2, bind: 'lan'}, list: [2]}"),
        ]);
        let merged =
            json!({"gateway": {"port": 3, "auth": {"token": "t"}, "bind": "lan"}, "list": [1, 2]});
        assert_eq!(value.unwrap(), merged);
    }

    #[test]
    fn bad_includes_are_refused_by_name() {
        assert!(
            error_of(&[("a", "{$include: 'b'}"), ("b", "{$include: './a'}")])
                .contains("a includes itself")
        );
        assert!(
            error_of(&[("a", "{$include: '../b'}"), ("../b", "{}")])
                .contains("outside the config's folder")
        );
        assert!(error_of(&[("a", "{$include: 'gone'}")]).contains("gone: No such file"));
        assert!(error_of(&[("a", "{$include: 5}")]).contains("must be a file name"));
    }

    #[test]
    fn input_past_a_limit_is_refused() {
        assert!(error_of(&[("a", &"[".repeat(200_000))]).contains("nested more than 64 deep"));
        assert!(error_of(&[("a", &" ".repeat(3 << 20))]).contains("larger than the limit"));
        let many = format!("{{$include: [{}]}}", "'b',".repeat(300));
        assert!(error_of(&[("a", &many), ("b", "{}")]).contains("more than 256 files"));
    }

    #[test]
    fn a_syntax_error_gives_the_line_and_not_the_secret_on_it() {
        let message = error_of(&[("a", "{\n token: hunter2}")]);
        assert!(
            message.contains("line 2") && !message.contains("hunter2"),
            "{message}"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn valid_json_gives_the_same_value(text in r#"[\[\]{}]{0,2}("[a-c]"[:,]|[1-9],|null|[\[\]{}]){0,6}[\]}]{0,2}"#) {
            let ours = parse(&text).ok();
            if let Ok(json) = serde_json::from_str::<Value>(&text) {
                prop_assert_eq!(ours, Some(json));
            }
        }
    }
}
