//! `completions` and `man`, which are made from the declaration of the arguments.

use std::path::Path;

use anyhow::{Context, Result};
use clap::CommandFactory;

use super::args::Cli;
use super::{Exit, output};

pub fn completions(shell: clap_complete::Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "unstrand", &mut script);
    output::print(|out| out.write_all(&script))?;
    Ok(Exit::Fine)
}

pub fn man(out: Option<&Path>) -> Result<Exit> {
    match out {
        Some(dir) => std::fs::create_dir_all(dir)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), dir))
            .with_context(|| format!("cannot write into {}", dir.display()))?,
        None => output::print(|out| clap_mangen::Man::new(Cli::command()).render(out))?,
    }
    Ok(Exit::Fine)
}
