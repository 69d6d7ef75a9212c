use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::line::MAX_LINE_BYTES;

const CHUNK_BYTES: u64 = 64 << 10;

/// Reads lines from the end of a file towards its start, so that its size does not matter.
pub struct Backward<'a> {
    file: &'a File,
    /// Where in the file `buffer` begins.
    start: u64,
    buffer: Vec<u8>,
}

impl<'a> Backward<'a> {
    pub fn new(file: &'a File, end: u64) -> Self {
        Self { file, start: end, buffer: Vec::new() }
    }

    /// A line with its line break, and its offset. An overlong one comes in pieces.
    pub fn previous(&mut self) -> io::Result<Option<(u64, Vec<u8>)>> {
        loop {
            let before_last = &self.buffer[..self.buffer.len().saturating_sub(1)];
            let at = match before_last.iter().rposition(|byte| *byte == b'\n') {
                Some(line_break) => line_break + 1,
                None if self.start == 0 && self.buffer.is_empty() => return Ok(None),
                None if self.start == 0 || self.buffer.len() > MAX_LINE_BYTES => 0,
                None => {
                    self.read_more()?;
                    continue;
                }
            };
            return Ok(Some((self.start + at as u64, self.buffer.split_off(at))));
        }
    }

    fn read_more(&mut self) -> io::Result<()> {
        let length = self.start.min(CHUNK_BYTES.max(self.buffer.len() as u64));
        self.start -= length;
        let mut chunk = vec![0; length as usize];
        match self.file.read_exact_at(&mut chunk, self.start) {
            Ok(()) => self.buffer = [&chunk[..], &self.buffer].concat(),
            // It was truncated under us, so there is nothing further back.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                (self.start, self.buffer) = (0, Vec::new());
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]
        #[test]
        fn reading_backwards_gives_every_line_and_its_place(
            lengths in prop::collection::vec(prop_oneof![0..3usize, 65_530..65_540usize], 0..8),
        ) {
            let text = Vec::from_iter(lengths.iter().map(|n| "x".repeat(*n))).join("\n");
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(text.as_bytes()).unwrap();
            let mut backward = Backward::new(&file, text.len() as u64);
            let mut offset = text.len();
            for line in text.split_inclusive('\n').rev() {
                offset -= line.len();
                prop_assert!(backward.previous().unwrap() == Some((offset as u64, line.into())));
            }
            prop_assert_eq!(backward.previous().unwrap(), None);
        }
    }
}
