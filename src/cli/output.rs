//! Standard output and error. Text is made safe for a terminal here, so no command can forget that.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Read, Write};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::Exit;
use crate::model::detail::Stdout;
use crate::monitor::Watched;
use crate::support::text;

/// It is not an error if the reader has closed the pipe, as `head` does.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    try_print(write).map(drop)
}

/// Like `print`, and returns whether all of it was written.
pub fn try_print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<bool> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context("cannot write the output"),
    }
}

/// Prints a result's exact bytes, which are not safe for a terminal. Returns whether all were written.
pub fn exact_result(text: &str, stdout: Option<&Stdout>) -> Result<bool> {
    match stdout {
        None | Some(Stdout::Text) => try_print(|out| write!(out, "{text}")),
        Some(Stdout::TextAndNewline) => try_print(|out| writeln!(out, "{text}")),
        Some(Stdout::File { path, bytes }) => {
            let file =
                File::open(path).with_context(|| format!("cannot read the result in {path}"))?;
            ensure!(
                file.metadata()?.len() >= *bytes,
                "the result in {path} is incomplete"
            );
            try_print(|out| io::copy(&mut file.take(*bytes), out).map(drop))
        }
    }
}

pub fn say(lines: &str) -> Result<()> {
    print(|out| writeln!(out, "{}", text::lines(lines.trim_end())))
}

/// Prints to standard error. A failed write is ignored, because the terminal may be closed.
pub fn note(lines: impl Display) {
    let _ = writeln!(
        io::stderr(),
        "{}",
        text::lines(lines.to_string().trim_end())
    );
}

pub fn complain(lines: impl Display) {
    note(format_args!("unstrand: {lines}"));
}

pub fn table<Row: AsRef<[String]>>(rows: impl IntoIterator<Item = Row>) -> Result<()> {
    let lines = text::align(rows);
    print(|out| lines.iter().try_for_each(|line| writeln!(out, "{line}")))
}

/// Prints the value on one line.
pub fn json(value: &impl Serialize) -> Result<()> {
    print(|out| text::write_json_line(out, value))
}

/// Like `json`, but it is an error if the reader has closed the pipe.
pub fn json_or_fail(value: &impl Serialize) -> Result<()> {
    text::write_json_line(&mut io::stdout().lock(), value).context("cannot write the output")
}

/// Prints each source's warnings, and an error for each source that could not be read.
pub fn print_read_failures(watched: &[Watched]) -> Exit {
    let mut exit = Exit::Fine;
    for Watched {
        address,
        report,
        failure,
    } in watched
    {
        for warning in report.iter().flat_map(|report| &report.context().warnings) {
            complain(format_args!("warning: {address}: {warning}"));
        }
        if let Some(failure) = failure {
            let host = address
                .host
                .as_ref()
                .map(|host| format!("{host}: "))
                .unwrap_or_default();
            complain(format_args!("{host}{}", failure.cause));
            exit = Exit::CouldNotTell;
        }
    }
    exit
}
