//! What we did to runs by a call, and their rows cannot show: passed on a result, or killed them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::model::Id;
use crate::support::versioned;

const VERSION: u32 = 1;
/// OpenClaw keeps an undelivered run for a week, so the oldest marks have no row left.
const KEPT: usize = 10_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Marks {
    #[serde(rename = "runIds")]
    pub relayed: Vec<Id>,
    #[serde(default)]
    pub killed: Vec<Id>,
}

fn path(own_dir: &Path) -> PathBuf {
    own_dir.join("relayed.json")
}

pub fn read(own_dir: &Path) -> Result<Marks> {
    Ok(versioned::read(&path(own_dir), VERSION)?.unwrap_or_default())
}

pub fn add(own_dir: &Path, relayed: &[Id], killed: &[Id]) -> Result<()> {
    let mut marks = read(own_dir)?;
    for (run_ids, added) in [(&mut marks.relayed, relayed), (&mut marks.killed, killed)] {
        run_ids.extend_from_slice(added);
        run_ids.drain(..run_ids.len().saturating_sub(KEPT));
    }
    versioned::write(&path(own_dir), VERSION, &marks)
}
