use std::fs::File;
use std::io::{self, Write};

/// Keeps lines whole: one that was cut short is finished before the next begins. Taking it back
/// would look like a truncation to log shippers, which then send the whole file again.
pub struct Stream<W = File> {
    pub out: W,
    pub unfinished: Vec<u8>,
}

impl<W: Write> Stream<W> {
    pub fn new(out: W) -> Self {
        Self { out, unfinished: Vec::new() }
    }

    /// An error means that nothing of `line` was written.
    pub fn append(&mut self, line: &[u8]) -> io::Result<()> {
        self.finish_line()?;
        self.unfinished.extend(line);
        match self.finish_line() {
            Err(error) if self.unfinished.len() == line.len() => {
                self.unfinished.clear();
                Err(error)
            }
            _ => Ok(()),
        }
    }

    pub fn finish_line(&mut self) -> io::Result<()> {
        while !self.unfinished.is_empty() {
            match self.out.write(&self.unfinished) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => drop(self.unfinished.drain(..written)),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_cut_short_by_a_full_disk_is_finished_when_space_returns() {
        let (mut full, mut freed) = ([0; 6], [0; 7]);
        let mut stream = Stream::new(&mut full[..]);
        assert!(stream.append(b"one\n").is_ok());
        assert!(stream.append(b"two\n").is_ok());
        assert!(stream.append(b"lost\n").is_err());
        stream.out = &mut freed[..];
        assert!(stream.append(b"four\n").is_ok());
        assert_eq!([&full[..], &freed[..]].concat(), b"one\ntwo\nfour\n");
    }
}
