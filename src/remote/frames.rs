//! How messages are framed on the link.
//!
//! A frame is a record separator, one JSON value and a line feed. JSON never holds either byte
//! unescaped, so anything else that a login shell prints can be recognised and skipped.

use std::io::{self, BufRead, Read, Write};

use serde::Serialize;

const MAX_FRAME_BYTES: u64 = 64 << 20;
const SEPARATOR: u8 = 0x1e;

pub fn write(to: &mut impl Write, frame: &impl Serialize) -> io::Result<()> {
    let mut bytes = vec![SEPARATOR];
    serde_json::to_writer(&mut bytes, frame)?;
    bytes.push(b'\n');
    to.write_all(&bytes)?;
    to.flush()
}

/// The next frame's JSON, or `None` at the end. An incomplete last frame is dropped.
pub fn read(from: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    loop {
        let mut line = Vec::new();
        let length = from.take(MAX_FRAME_BYTES).read_until(b'\n', &mut line)?;
        if line.pop() != Some(b'\n') {
            if length as u64 == MAX_FRAME_BYTES {
                let limit = MAX_FRAME_BYTES >> 20;
                let why = format!("a message is over the limit of {limit} MiB");
                return Err(io::Error::other(why));
            }
            return Ok(None);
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
            for (noise, message) in &parts {
                stream.extend(noise.bytes());
                write(&mut stream, message).unwrap();
            }
            stream.extend(b"\x1e\"incomplete\"");
            let mut stream = stream.as_slice();
            for (_, message) in parts {
                let frame = read(&mut stream).unwrap().unwrap();
                prop_assert_eq!(serde_json::from_slice::<String>(&frame).unwrap(), message);
            }
            prop_assert_eq!(read(&mut stream).unwrap(), None);
        }
    }
}
