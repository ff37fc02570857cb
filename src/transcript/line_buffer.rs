//! Splits a text into lines in place. `BufRead` copies each line that crosses the end of its buffer,
//! and most bytes of a transcript are in such lines.

use std::io::{self, Read};
use std::ops::Range;

/// Many readers want only the first lines, so the reads begin small and then double.
const FIRST_READ_BYTES: usize = 16 << 10;
const LARGEST_READ_BYTES: usize = 128 << 10;

pub struct LineBuffer<Text> {
    text: Text,
    bytes: Vec<u8>,
    unread: Range<usize>,
    read_size: usize,
}

impl<Text: Read> LineBuffer<Text> {
    pub fn new(text: Text) -> Self {
        Self {
            text,
            bytes: Vec::with_capacity(2 * LARGEST_READ_BYTES),
            unread: 0..0,
            read_size: FIRST_READ_BYTES,
        }
    }

    /// The next line with its line break, or its first `limit` bytes. It is empty at the end of the text.
    pub fn next_line(&mut self, limit: usize) -> io::Result<&[u8]> {
        let mut searched = 0;
        let length = loop {
            let unread = &self.bytes[self.unread.clone()];
            if let Some(end) = memchr::memchr(b'\n', &unread[searched..]) {
                break searched + end + 1;
            }
            searched = unread.len();
            if searched >= limit || self.read_more()? == 0 {
                break searched;
            }
        };
        let line = self.unread.start..self.unread.start + length.min(limit);
        self.unread.start = line.end;
        Ok(&self.bytes[line])
    }

    fn read_more(&mut self) -> io::Result<usize> {
        let kept = self.unread.len();
        if self.unread.start > 0 {
            self.bytes.copy_within(self.unread.clone(), 0);
        }
        let room = kept..kept + self.read_size;
        self.bytes.resize(room.end.max(self.bytes.len()), 0);
        let count = self.text.read(&mut self.bytes[room])?;
        self.unread = 0..kept + count;
        if count == self.read_size {
            self.read_size = LARGEST_READ_BYTES.min(2 * count);
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_of_every_size_come_whole_or_in_parts_of_the_limit() {
        const LIMIT: usize = 3 * LARGEST_READ_BYTES;
        let sizes = [
            0,
            FIRST_READ_BYTES - 2,
            5,
            LIMIT - 1,
            LIMIT,
            2 * LIMIT + 7,
            1,
        ];
        let lines = sizes
            .iter()
            .zip('a'..)
            .map(|(&size, letter)| letter.to_string().repeat(size));
        let text = Vec::from_iter(lines).join("\n");
        let mut buffer = LineBuffer::new(text.as_bytes());
        for line in text.split_inclusive('\n') {
            for part in line.as_bytes().chunks(LIMIT) {
                assert!(buffer.next_line(LIMIT).unwrap() == part);
            }
        }
        assert!(buffer.next_line(LIMIT).unwrap().is_empty());
    }
}
