//! Checks the structure that `docs/architecture.md` describes.

#![allow(clippy::unwrap_used)]

mod modules;
mod purity;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use modules::{Crate, ItemPath, is_within, to_text};
use purity::impure_uses;

static SOURCE: LazyLock<Crate> = LazyLock::new(|| Crate::read(Path::new("src/lib.rs")));

const PURE_MODULES: &[&str] = &[
    "model",
    "present",
    "runtimes::claude::rules",
    "runtimes::claude::plans",
    "runtimes::openclaw::rules",
    "runtimes::openclaw::plans",
    "runtimes::openclaw::killed_tree",
    "runtimes::openclaw::relations",
    "runtimes::openclaw::release",
    "runtimes::openclaw::surfaces",
    "runtimes::openclaw::timing",
    "runtimes::codex::plans",
    "runtimes::codex::rules",
    "runtimes::engine::state",
    "runtimes::engine::rules",
    "runtimes::engine::plans",
    "runtimes::hermes::plans",
    "runtimes::claude::runtime",
    "runtimes::engine::runtime",
    "runtimes::hermes::runtime",
    "runtimes::openclaw::runtime",
    "watchdog::outbox",
];

/// The modules that may name a runtime, because they are that runtime's own commands or settings.
const OWN_COMMANDS: [(&str, &[&str]); 3] = [
    ("claude", &["cli::hooks"]),
    // `sources` has the flag `--profile`.
    ("openclaw", &["cli::demo", "cli::sources", "demo"]),
    // `args` and `config` have the engine's variable and its section of the config.
    (
        "engine",
        &[
            "cli::args",
            "cli::config",
            "cli::demo",
            "cli::engine",
            "cli::spawn",
            "cli::wait",
            "demo",
        ],
    ),
];

/// The folders with a file for each runtime's own types, and the module whose shared types hold those.
const NATIVE_FOLDERS: [(&str, &str); 2] = [
    ("model::native", "model::native"),
    ("model::plan::native", "model::plan::operation"),
];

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

/// The runtime whose folder holds this path.
fn runtime_of<'a>(source: &Crate, path: &'a [String]) -> Option<&'a str> {
    let folder = path.get(..2).filter(|folder| folder[0] == "runtimes")?;
    let is_folder = source.modules.get(folder)?.is_folder;
    is_folder.then_some(&folder[1])
}

/// The uses of a runtime from outside its folder, apart from the table's and its own commands'.
fn uses_of_runtimes(source: &Crate) -> Vec<String> {
    let mut wrong = Vec::new();
    for (module, used) in all_uses(source) {
        let Some(runtime) = runtime_of(source, &used) else {
            continue;
        };
        let is_own_command = OWN_COMMANDS.iter().any(|(name, commands)| {
            *name == runtime && commands.iter().any(|command| is_within(module, command))
        });
        if !is_own_command && *module != ["runtimes"] && runtime_of(source, module) != Some(runtime)
        {
            wrong.push(describe((module, used)));
        }
    }
    wrong
}

/// The uses of a runtime's own types in the model, or of its field there, from outside its folder.
fn uses_of_native_data(source: &Crate) -> Vec<String> {
    let mut wrong = Vec::new();
    for data in source.modules.keys() {
        let Some((runtime, folder)) = data.split_last() else {
            continue;
        };
        let Some((_, holder)) = NATIVE_FOLDERS
            .iter()
            .find(|(name, _)| to_text(folder) == *name)
        else {
            continue;
        };
        for (path, module) in &source.modules {
            let is_owner = path.starts_with(folder)
                || is_within(path, "model::native")
                || is_within(path, holder)
                || runtime_of(source, path) == Some(runtime);
            let names_a_type = source.uses(path).iter().any(|used| used.starts_with(data));
            if !is_owner && (names_a_type || module.fields_used.contains(runtime)) {
                wrong.push(describe((path, data.clone())));
            }
        }
    }
    wrong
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
        let exists = SOURCE.modules.keys().any(|path| to_text(path) == *pure);
        assert!(exists, "there is no module {pure}");
    }
    let wrong = impure_uses(&SOURCE, PURE_MODULES);
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn only_the_table_and_its_own_commands_name_a_runtime() {
    let wrong = uses_of_runtimes(&SOURCE);
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn only_a_runtime_reads_its_own_fields() {
    let wrong = uses_of_native_data(&SOURCE);
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn no_two_types_share_a_name() {
    let wrong = shared_type_names(&SOURCE);
    assert!(wrong.is_empty(), "{wrong:?}");
}

fn crate_of(files: &[(&str, &str)]) -> Crate {
    let folder = tempfile::tempdir().unwrap();
    for (name, code) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, code).unwrap();
    }
    Crate::read(&folder.path().join("lib.rs"))
}

#[test]
fn input_and_output_are_found_through_functions_and_methods() {
    let source = crate_of(&[
        ("lib.rs", "mod model; mod support;"),
        (
            "model.rs",
            "use crate::support::{Place, add, load};
            fn f(place: Place) { add(); load(); place.name(); place.short(); }",
        ),
        (
            "support.rs",
            "pub struct Place;
            impl Place { fn name(&self) {} fn short(&self) { Self::home() } fn home() { load() } }
            fn add() {}
            fn load() { std::env::home_dir(); }",
        ),
    ]);
    assert_eq!(
        impure_uses(&source, &["model"]),
        [
            "model uses support::Place::short",
            "model uses support::load"
        ]
    );
}

#[test]
fn a_runtime_that_is_named_by_another_or_from_above_is_found() {
    let source = crate_of(&[
        ("lib.rs", "mod runtimes; mod tui;"),
        ("tui.rs", "use crate::runtimes::A;"),
        ("runtimes/mod.rs", "mod one; mod two; pub use one::A;"),
        ("runtimes/one/mod.rs", "pub struct A;"),
        ("runtimes/two/mod.rs", "use super::one::A;"),
    ]);
    assert_eq!(
        uses_of_runtimes(&source),
        [
            "runtimes::two uses runtimes::one::A",
            "tui uses runtimes::one::A"
        ]
    );
}

#[test]
fn shared_code_that_reads_a_runtimes_own_field_is_found() {
    let source = crate_of(&[
        ("lib.rs", "mod model; mod runtimes; mod tui;"),
        ("tui.rs", "fn f() { run.native.one.wake; }"),
        ("model/mod.rs", "mod native; use native::one::Wake;"),
        ("model/native/mod.rs", "mod one;"),
        ("model/native/one.rs", "pub struct Wake;"),
        ("runtimes/mod.rs", "mod one;"),
        ("runtimes/one/mod.rs", "fn f() { run.native.one.wake; }"),
    ]);
    assert_eq!(
        uses_of_native_data(&source),
        [
            "model uses model::native::one",
            "tui uses model::native::one"
        ]
    );
}

#[test]
fn shared_code_that_names_a_runtimes_own_call_is_found() {
    let uses_call = "use crate::model::plan::native::one::Abort;";
    let source = crate_of(&[
        ("lib.rs", "mod model; mod repair; mod runtimes;"),
        ("repair.rs", uses_call),
        ("model/mod.rs", "mod plan;"),
        ("model/plan/mod.rs", "mod native; mod operation;"),
        ("model/plan/operation.rs", uses_call),
        ("model/plan/native/mod.rs", "mod one;"),
        ("model/plan/native/one.rs", "pub struct Abort;"),
        ("runtimes/mod.rs", "mod one;"),
        ("runtimes/one/mod.rs", uses_call),
    ]);
    assert_eq!(
        uses_of_native_data(&source),
        ["repair uses model::plan::native::one"]
    );
}

#[test]
fn each_check_finds_its_fault() {
    let source = crate_of(&[
        ("lib.rs", "mod cli; mod model;"),
        ("cli.rs", "pub struct A;"),
        ("model/mod.rs", "mod a; mod b; pub use a::*; pub use b::B;"),
        ("model/a.rs", "use super::B; use std::fs; pub struct A;"),
        ("model/b.rs", "pub struct B(super::A, crate::cli::A);"),
    ]);
    assert_eq!(
        upward_imports(&source, &["cli", "model"]),
        ["model::b uses cli::A"]
    );
    assert_eq!(
        Vec::from_iter(imports_in_cycles(&source)),
        ["model::a uses model::b", "model::b uses model::a"]
    );
    assert_eq!(
        impure_uses(&source, &["model"]),
        ["model::a uses ::std::fs"]
    );
    assert_eq!(
        Vec::from_iter(shared_type_names(&source).into_keys()),
        ["A"]
    );
}
