//! The runs whose results we passed on in a message of our own. Their rows cannot show it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::support::versioned;
use crate::swarm::Id;

const VERSION: u32 = 1;
/// OpenClaw keeps an undelivered run for a week, so the oldest marks have no row left.
const KEPT: usize = 10_000;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Marks {
    run_ids: Vec<Id>,
}

fn path(own_dir: &Path) -> PathBuf {
    own_dir.join("relayed.json")
}

pub fn read(own_dir: &Path) -> Result<Vec<Id>> {
    let marks: Option<Marks> = versioned::read(&path(own_dir), VERSION)?;
    Ok(marks.unwrap_or_default().run_ids)
}

pub fn add(own_dir: &Path, added: &[Id]) -> Result<()> {
    let mut run_ids = [&read(own_dir)?, added].concat();
    run_ids.drain(..run_ids.len().saturating_sub(KEPT));
    versioned::write(&path(own_dir), VERSION, &Marks { run_ids })
}
