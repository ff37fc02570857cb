//! Checks the structure that `docs/architecture.md` describes.

#![allow(clippy::unwrap_used)]

mod modules;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use modules::{Crate, ItemPath};

static SOURCE: LazyLock<Crate> = LazyLock::new(|| Crate::read(Path::new("src/lib.rs")));

const PURE_MODULES: [&str; 11] = [
    "model",
    "present",
    "runtimes::openclaw::rules",
    "runtimes::openclaw::plans",
    "runtimes::openclaw::relations",
    "runtimes::openclaw::release",
    "runtimes::openclaw::surfaces",
    "runtimes::openclaw::timing",
    "runtimes::engine::state",
    "runtimes::engine::rules",
    "runtimes::engine::plans",
];

/// Files, sockets, processes, SQLite and the system's clock. `::` starts a path in another crate.
const INPUT_AND_OUTPUT: [&str; 14] = [
    "::std::env",
    "::std::fs",
    "::std::io",
    "::std::net",
    "::std::process",
    "::std::thread",
    "::std::time::Instant",
    "::std::time::SystemTime",
    "::jiff::Timestamp::now",
    "::rusqlite",
    "support::clock::now",
    "support::files",
    "support::platform",
    "support::versioned",
];

fn to_text(path: &[String]) -> String {
    path.join("::").replace("::::", "::")
}

fn is_within(path: &[String], prefix: &str) -> bool {
    (to_text(path) + "::").starts_with(&format!("{prefix}::"))
}

/// Each use of a path, with the module that uses it.
fn all_uses(source: &Crate) -> impl Iterator<Item = (&ItemPath, ItemPath)> {
    let modules = source.modules.keys();
    modules.flat_map(|module| {
        source
            .uses(module)
            .into_iter()
            .map(move |used| (module, used))
    })
}

fn describe((module, used): (&ItemPath, ItemPath)) -> String {
    format!("{} uses {}", to_text(module), to_text(&used))
}

fn upward_imports(source: &Crate, layers: &[&str]) -> Vec<String> {
    let depth = |path: &[String]| layers.iter().position(|layer| is_within(path, layer));
    let points_up = |(module, used): &(&ItemPath, ItemPath)| {
        depth(used).is_some() && depth(used) < depth(module)
    };
    all_uses(source).filter(points_up).map(describe).collect()
}

/// The imports between siblings that are part of a cycle. A folder counts as one sibling.
fn imports_in_cycles(source: &Crate) -> BTreeSet<String> {
    let mut imports = BTreeMap::<ItemPath, BTreeSet<ItemPath>>::new();
    for (module, used) in all_uses(source) {
        let shared = module
            .iter()
            .zip(&used)
            .take_while(|(one, other)| one == other)
            .count();
        if let (Some(from), Some(to)) = (module.get(..=shared), used.get(..=shared))
            && source.modules.contains_key(to)
        {
            imports
                .entry(from.to_vec())
                .or_default()
                .insert(to.to_vec());
        }
    }
    let reaches = |start: &ItemPath, goal: &ItemPath| {
        let mut seen = BTreeSet::new();
        let mut unvisited = vec![start];
        while let Some(module) = unvisited.pop() {
            let next = imports.get(module).into_iter().flatten();
            unvisited.extend(next.filter(|&next| seen.insert(next)));
        }
        seen.contains(goal)
    };
    let pairs = imports
        .iter()
        .flat_map(|(from, all)| all.iter().map(move |to| (from, to.clone())));
    pairs
        .filter(|(from, to)| reaches(to, from))
        .map(describe)
        .collect()
}

fn impure_uses(source: &Crate) -> Vec<String> {
    let is_impure = |(module, used): &(&ItemPath, ItemPath)| {
        PURE_MODULES.iter().any(|pure| is_within(module, pure))
            && INPUT_AND_OUTPUT.iter().any(|io| is_within(used, io))
    };
    all_uses(source).filter(is_impure).map(describe).collect()
}

fn shared_type_names(source: &Crate) -> BTreeMap<&str, Vec<String>> {
    let mut places = BTreeMap::<&str, Vec<String>>::new();
    for (path, module) in &source.modules {
        for name in &module.type_names {
            places.entry(name).or_default().push(to_text(path));
        }
    }
    places.retain(|_, modules| modules.len() > 1);
    places
}

#[test]
fn imports_point_down_the_table_of_modules() {
    let page = std::fs::read_to_string("docs/architecture.md").unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("| `"));
    let layers: Vec<&str> = table.map_while(|line| line.split('`').nth(1)).collect();
    let wrong = upward_imports(&SOURCE, &layers);
    assert!(wrong.is_empty(), "{wrong:#?}");
    for top in SOURCE.modules.keys().filter_map(|path| path.first()) {
        assert!(layers.contains(&top.as_str()), "{top} has no row");
    }
}

#[test]
fn no_siblings_import_each_other() {
    let wrong = imports_in_cycles(&SOURCE);
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn pure_modules_do_no_input_or_output() {
    for pure in PURE_MODULES {
        let exists = SOURCE.modules.keys().any(|path| to_text(path) == pure);
        assert!(exists, "there is no module {pure}");
    }
    let wrong = impure_uses(&SOURCE);
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn no_two_types_share_a_name() {
    let wrong = shared_type_names(&SOURCE);
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
fn each_check_finds_its_fault() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("lib.rs", "mod cli; mod model;"),
        ("cli.rs", "pub struct A;"),
        ("model/mod.rs", "mod a; mod b; pub use a::*; pub use b::B;"),
        ("model/a.rs", "use super::B; use std::fs; pub struct A;"),
        ("model/b.rs", "pub struct B(super::A, crate::cli::A);"),
    ];
    std::fs::create_dir(folder.path().join("model")).unwrap();
    for (name, code) in files {
        std::fs::write(folder.path().join(name), code).unwrap();
    }
    let source = Crate::read(&folder.path().join("lib.rs"));
    assert_eq!(
        upward_imports(&source, &["cli", "model"]),
        ["model::b uses cli::A"]
    );
    assert_eq!(
        Vec::from_iter(imports_in_cycles(&source)),
        ["model::a uses model::b", "model::b uses model::a"]
    );
    assert_eq!(impure_uses(&source), ["model::a uses ::std::fs"]);
    assert_eq!(
        Vec::from_iter(shared_type_names(&source).into_keys()),
        ["A"]
    );
}
