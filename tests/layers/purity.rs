//! Finds the functions that do I/O, by themselves or through other functions of the crate.

use std::collections::BTreeSet;

use crate::modules::{Crate, Function, ItemPath, is_within, to_text};

/// Files, sockets, processes, SQLite and the system's clock. `::` starts a path in another crate.
const INPUT_AND_OUTPUT: [&str; 12] = [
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
    "::rustix",
    "source::traits",
];

/// The methods of `Path` that look at the disk.
const PATH_METHODS: [&str; 6] = [
    "canonicalize",
    "exists",
    "is_dir",
    "is_file",
    "read_dir",
    "try_exists",
];

/// Says how each of the modules below `pure` does I/O.
pub fn impure_uses(source: &Crate, pure: &[&str]) -> Vec<String> {
    let impure = impure_functions(source);
    let mut found = BTreeSet::new();
    for (path, module) in &source.modules {
        if !pure.iter().any(|prefix| is_within(path, prefix)) {
            continue;
        }
        let mut wrong = source.uses(path);
        wrong.retain(|used| is_input_or_output(used));
        for function in &module.functions {
            let mut called = called_by(source, path, function);
            called.retain(|callee| is_input_or_output(callee) || impure.contains(callee));
            // A caller in another pure module is not reported too.
            called.retain(|callee| !pure.iter().any(|prefix| is_within(callee, prefix)));
            wrong.extend(called);
        }
        for used in wrong {
            found.insert(format!("{} uses {}", to_text(path), to_text(&used)));
        }
    }
    found.into_iter().collect()
}

fn is_input_or_output(path: &[String]) -> bool {
    INPUT_AND_OUTPUT.iter().any(|io| is_within(path, io))
}

fn impure_functions(source: &Crate) -> BTreeSet<ItemPath> {
    let mut calls = Vec::new();
    for (path, module) in &source.modules {
        for function in &module.functions {
            let name = [&path[..], &function.name].concat();
            calls.push((name, called_by(source, path, function)));
        }
    }
    let mut impure = BTreeSet::new();
    loop {
        let known = impure.len();
        for (name, called) in &calls {
            if called
                .iter()
                .any(|callee| is_input_or_output(callee) || impure.contains(callee))
            {
                impure.insert(name.clone());
            }
        }
        if impure.len() == known {
            return impure;
        }
    }
}

/// All that a function may call. The type before a dot is unknown, so a method is taken to belong
/// to each type of ours that the function's module names.
fn called_by(source: &Crate, module: &[String], function: &Function) -> BTreeSet<ItemPath> {
    let own_type = &function.name[..function.name.len() - 1];
    let mut called = BTreeSet::new();
    for path in &function.paths {
        match path.split_first() {
            Some((first, rest)) if first == "Self" => {
                called.insert([module, own_type, rest].concat())
            }
            _ => called.insert([module, path].concat()),
        };
        called.extend(source.resolve(module, path));
    }
    for method in &function.methods {
        if PATH_METHODS.contains(&method.as_str()) {
            called.insert(["::", "std", "fs", method].map(String::from).into());
        }
        for owner in &source.modules[module].named_types {
            called.insert([&owner[..], std::slice::from_ref(method)].concat());
        }
    }
    called
}
