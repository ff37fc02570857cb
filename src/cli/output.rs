//! Standard output and error. Text is defused here, so that no command can forget to.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::{Context, Result};
use serde::Serialize;
use tabwriter::TabWriter;

use super::Exit;
use crate::monitor::Watched;
use crate::support::text;

/// A reader that has gone away, as `head` does, is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the output"),
    }
}

pub fn say(lines: &str) -> Result<()> {
    print(|out| writeln!(out, "{}", text::lines(lines.trim_end())))
}

/// To standard error, which may have hung up.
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
    print(|out| {
        let mut aligned = TabWriter::new(out);
        for row in rows {
            let cells: Vec<_> = row.as_ref().iter().map(|cell| text::line(cell)).collect();
            writeln!(aligned, "{}", cells.join("\t").trim_end())?;
        }
        aligned.flush()
    })
}

/// One line. JSON lets some controls stand as they are, and a terminal would act on them.
pub fn json(value: &impl Serialize) -> Result<()> {
    print(|out| write_json(out, value))
}

/// As `json`, but a reader that has gone away is an error.
pub fn json_or_fail(value: &impl Serialize) -> Result<()> {
    write_json(&mut io::stdout().lock(), value).context("cannot write the output")
}

fn write_json(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    struct Escaping;
    impl serde_json::ser::Formatter for Escaping {
        fn write_string_fragment<W: ?Sized + Write>(
            &mut self,
            out: &mut W,
            fragment: &str,
        ) -> io::Result<()> {
            let mut rest = fragment;
            while let Some((at, unsafe_char)) =
                rest.char_indices().find(|&(_, c)| text::is_unsafe(c))
            {
                write!(out, "{}\\u{:04x}", &rest[..at], u32::from(unsafe_char))?;
                rest = &rest[at + unsafe_char.len_utf8()..];
            }
            out.write_all(rest.as_bytes())
        }
    }
    value.serialize(&mut serde_json::Serializer::with_formatter(
        &mut *out, Escaping,
    ))?;
    writeln!(out)
}

/// Tells of each source's warnings, and of each source that could not be read.
pub fn troubles(watched: &[Watched]) -> Exit {
    let mut exit = Exit::Fine;
    for Watched {
        address,
        report,
        trouble,
    } in watched
    {
        for warning in report.iter().flat_map(|report| &report.context().warnings) {
            complain(format_args!("warning: {address}: {warning}"));
        }
        if let Some(trouble) = trouble {
            let host = address
                .host
                .as_ref()
                .map(|host| format!("{host}: "))
                .unwrap_or_default();
            complain(format_args!("{host}{}", trouble.cause));
            exit = Exit::CouldNotTell;
        }
    }
    exit
}
