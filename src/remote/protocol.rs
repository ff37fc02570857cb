//! What the two ends say to each other.
//!
//! A frame is a record separator, one JSON value and a line feed. JSON never holds either byte raw,
//! so whatever else a login shell prints, before or between frames, is told apart and skipped.

use std::io::{self, BufRead, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::delta::Delta;
use crate::model::Id;
use crate::model::plan::{Plan, Request};
use crate::source::Kind;
use crate::source::entry::{Attribution, Entry, Progress};
use crate::support::clock::Millis;

/// Rises whenever an older end would misread a frame.
pub const PROTOCOL: u32 = 1;
/// The host says something at least this often.
pub const HEARTBEAT: Duration = Duration::from_secs(2);
const MAX_FRAME_BYTES: u64 = 64 << 20;
const SEPARATOR: u8 = 0x1e;

/// The host's first frame. Its shape never changes, so that any two versions can tell each other apart.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    pub unstrand: String,
    pub protocol: u32,
}

impl Hello {
    pub fn ours() -> Self {
        Self {
            unstrand: env!("CARGO_PKG_VERSION").into(),
            protocol: PROTOCOL,
        }
    }
}

/// The client's first frame. Paths travel here, never on a command line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Open {
    pub kind: Kind,
    /// Empty for the host's default store.
    pub dir: PathBuf,
    /// The client's `--at`.
    pub at: Option<Millis>,
}

/// Each later frame of the client's.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Asked {
    pub number: u64,
    pub question: Question,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Question {
    Detail {
        run_id: Id,
    },
    MemoryInbox {
        session: String,
    },
    Plan(Request),
    CarryOut {
        entry_id: String,
        plan: Plan,
        by: Attribution,
    },
    Close(Entry),
    Journal,
    Undo {
        entry_id: String,
        by: Attribution,
    },
    Apply {
        by: Attribution,
    },
}

/// Each later frame of the host's.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Told {
    /// The time on the host.
    Beat(Millis),
    Change(Delta),
    /// The store cannot be read, until the next change.
    Trouble(String),
    /// The host will not serve this store, and hangs up.
    Refused(String),
    Progress(u64, Progress),
    Answer(u64, Result<Value, Fault>),
}

/// Why the host has no answer to give.
#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{why}")]
pub struct Fault {
    pub why: String,
    /// It would not, rather than could not, and changed nothing.
    pub refused: bool,
}

pub fn write(to: &mut impl Write, frame: &impl Serialize) -> io::Result<()> {
    let mut bytes = vec![SEPARATOR];
    serde_json::to_writer(&mut bytes, frame)?;
    bytes.push(b'\n');
    to.write_all(&bytes)?;
    to.flush()
}

/// The next frame's JSON, or `None` at the end. A frame that was cut short is no frame.
pub fn read(from: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    loop {
        let mut line = Vec::new();
        let length = from.take(MAX_FRAME_BYTES).read_until(b'\n', &mut line)?;
        if line.pop() != Some(b'\n') {
            return match length as u64 {
                MAX_FRAME_BYTES => Err(io::Error::other(format!(
                    "a message is over the limit of {} MiB",
                    MAX_FRAME_BYTES >> 20
                ))),
                _ => Ok(None),
            };
        }
        if let Some(start) = line.iter().rposition(|&byte| byte == SEPARATOR) {
            line.drain(..=start);
            return Ok(Some(line));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Runs, plans and entries cross the wire as serde writes them, so a change to them changes the protocol.
    #[test]
    fn what_an_end_of_this_protocol_wrote_is_still_understood() {
        fn reads<T: serde::de::DeserializeOwned>(frame: &str) -> bool {
            serde_json::from_str::<T>(frame).is_ok()
        }
        let recording =
            std::fs::read_to_string(format!("tests/fleet/protocol-{PROTOCOL}.txt")).unwrap();
        for line in recording.lines() {
            let understood = match line.split_once(' ').unwrap() {
                ("hello", frame) => reads::<Hello>(frame),
                ("open", frame) => reads::<Open>(frame),
                ("asked", frame) => reads::<Asked>(frame),
                ("told", frame) => reads::<Told>(frame),
                other => panic!("{other:?}"),
            };
            assert!(
                understood,
                "give the new field a serde default, or raise PROTOCOL and record anew: {line}"
            );
        }
    }

    #[test]
    fn an_endless_line_is_refused() {
        let error = read(&mut io::BufReader::new(io::repeat(b'x'))).unwrap_err();
        assert!(error.to_string().contains("64 MiB"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn frames_survive_any_noise_between_them(parts in prop::collection::vec(("[^\x1e]{0,20}\n?", "[\x1e\n\r -~é]*"), 0..5)) {
            let mut stream = Vec::new();
            for (noise, cause) in &parts {
                stream.extend(noise.bytes());
                write(&mut stream, &Told::Trouble(cause.clone())).unwrap();
            }
            stream.extend(b"\x1e{\"beat\":1}");
            let mut stream = stream.as_slice();
            for (_, cause) in parts {
                let frame = read(&mut stream).unwrap().unwrap();
                prop_assert_eq!(serde_json::from_slice::<Told>(&frame).unwrap(), Told::Trouble(cause));
            }
            prop_assert_eq!(read(&mut stream).unwrap(), None);
        }
    }
}
