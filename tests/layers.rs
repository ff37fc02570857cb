//! Imports point down the table in the architecture page.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::{Path, PathBuf};

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|file| file.unwrap().path());
    paths
        .flat_map(|path| match path.is_dir() {
            true => sources(&path),
            false => vec![path],
        })
        .collect()
}

#[test]
fn imports_point_down() {
    let layers: Vec<&str> = include_str!("../docs/architecture.md")
        .lines()
        .skip_while(|line| !line.starts_with("| `"))
        .map_while(|line| line.split('`').nth(1))
        .collect();
    let listed = |folder: &Path| layers.iter().any(|layer| folder.ends_with(layer));
    for folder in fs::read_dir("src")
        .unwrap()
        .map(|file| file.unwrap().path())
    {
        assert!(folder.is_file() || listed(&folder), "{folder:?} has no row");
    }
    for (depth, layer) in layers.iter().enumerate() {
        for file in sources(&Path::new("src").join(layer)) {
            let code = fs::read_to_string(&file).unwrap();
            assert!(!code.contains("crate::{"), "{file:?} hides its imports");
            for above in &layers[..depth] {
                let import = format!("crate::{above}");
                assert!(!code.contains(&import), "{file:?} uses {import}");
            }
        }
    }
}
