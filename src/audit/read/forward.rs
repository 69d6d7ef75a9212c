use std::io::{self, BufRead, BufReader, Read};

use super::line::MAX_LINE_BYTES;

/// Reads lines in bounded memory.
pub struct Forward<R> {
    reader: BufReader<R>,
    line: Vec<u8>,
}

pub struct RawLine<'a> {
    /// Only the start of an overlong line.
    pub text: &'a [u8],
    /// How many bytes it takes in the file.
    pub length: u64,
    /// It has its line break, or is too long to be worth waiting for.
    pub is_whole: bool,
}

impl<R: Read> Forward<R> {
    pub fn new(reader: R) -> Self {
        Self { reader: BufReader::with_capacity(64 << 10, reader), line: Vec::new() }
    }

    pub fn next_line(&mut self) -> io::Result<Option<RawLine<'_>>> {
        self.line.clear();
        let mut bounded = (&mut self.reader).take(MAX_LINE_BYTES as u64);
        let mut length = bounded.read_until(b'\n', &mut self.line)?;
        let has_break = self.line.ends_with(b"\n");
        let is_overlong = !has_break && length == MAX_LINE_BYTES;
        if is_overlong {
            length += self.reader.skip_until(b'\n')?;
        }
        let is_whole = has_break || is_overlong;
        Ok((length > 0).then_some(RawLine { text: &self.line, length: length as u64, is_whole }))
    }
}

impl RawLine<'_> {
    pub fn is_blank(&self) -> bool {
        self.text.trim_ascii().is_empty()
    }
}
