use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use super::AuditSettings;
use super::file::LogFile;

const JOURNAL_SOCKET: &str = "/run/systemd/journal/socket";
const JOURNAL_FIELDS: &[u8] = b"SYSLOG_IDENTIFIER=pullproof-audit\nPRIORITY=6\nMESSAGE=";

/// What the `auditLog` setting names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    File,
    Stdout,
    Journald,
}

impl Destination {
    pub fn of(setting: &Path) -> Self {
        match setting.to_str() {
            Some("stdout" | "-" | "/dev/stdout") => Self::Stdout,
            Some("journald") => Self::Journald,
            _ => Self::File,
        }
    }
}

pub enum Sink {
    File(LogFile),
    /// A handle of our own: a write that is stuck must not hold the process's lock on stdout.
    Stdout(Stream),
    Journald(UnixDatagram, PathBuf),
}

impl Sink {
    pub fn open(settings: &AuditSettings) -> io::Result<Self> {
        Ok(match Destination::of(&settings.destination) {
            Destination::File => Self::File(LogFile::open(settings)?),
            Destination::Stdout => {
                Self::Stdout(Stream::new(io::stdout().as_fd().try_clone_to_owned()?.into()))
            }
            Destination::Journald => {
                Self::Journald(UnixDatagram::unbound()?, JOURNAL_SOCKET.into())
            }
        })
    }

    pub fn append(&mut self, line: &[u8]) -> io::Result<()> {
        match self {
            Self::File(file) => file.append(line),
            Self::Stdout(stream) => stream.append(line),
            Self::Journald(socket, journal) => {
                let sent = socket.send_to(&[JOURNAL_FIELDS, line].concat(), &*journal);
                sent.map(drop).map_err(|e| io::Error::new(e.kind(), format!("{journal:?}: {e}")))
            }
        }
    }

    pub fn flush(&mut self) {
        match self {
            Self::File(file) => file.flush(),
            Self::Stdout(stream) => drop(stream.finish_line()),
            Self::Journald(..) => {}
        }
    }
}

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

    #[test]
    fn journald_gets_one_entry_for_each_line() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let mut sink = Sink::Journald(UnixDatagram::unbound().unwrap(), path.clone());
        assert!(sink.append(b"{}\n").is_err());
        let journal = UnixDatagram::bind(&path).unwrap();
        sink.append(b"{\"a\":1}\n").unwrap();
        let mut entry = [0; 200];
        let length = journal.recv(&mut entry).unwrap();
        let expected = "SYSLOG_IDENTIFIER=pullproof-audit\nPRIORITY=6\nMESSAGE={\"a\":1}\n";
        assert_eq!(str::from_utf8(&entry[..length]).unwrap(), expected);
    }
}
