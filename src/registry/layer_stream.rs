//! Hashes a blob and what it unpacks to, a little at a time, so that no thread waits for the network.

#[cfg(fuzzing)]
#[path = "../../fuzz/src/checks/layer.rs"]
pub mod fuzzing;

use std::io::{self, BufRead, ErrorKind, Read};

use bytes::{Buf, Bytes};
use flate2::bufread::MultiGzDecoder;
use sha2::Sha256;
use sha2::digest::DynDigest;

use crate::image::{Digest, LayerId};
use crate::policy::{Diagnosis, Failure, Test};

/// gzip cannot pack tighter than about 1,030 to 1. zstd can, on a file of zeros.
const MAX_RATIO: u64 = 1100;
const FREE_BYTES: u64 = 1 << 30;
pub const MAX_BYTES: u64 = 256 << 30;
const BYTES_PER_TURN: u64 = 1 << 20;

pub struct Hashing {
    test: Test,
    /// A registry could otherwise name one blob, and send us to a peer cache for another.
    named: Digest,
    /// For a name that is no SHA-256.
    own_hash: Option<Box<dyn DynDigest + Send>>,
    decoder: Decoder,
    served: Tally,
    unpacked: Tally,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Hungry,
    Busy,
    /// With the hash of the blob as it was served.
    Passed(LayerId),
    WindowTooSmall,
}

enum Decoder {
    None,
    Gzip(Box<MultiGzDecoder<Inbox>>),
    Zstd(zstd::Decoder<'static, Inbox>),
}

#[derive(Default)]
struct Inbox {
    bytes: Bytes,
    has_ended: bool,
}

#[derive(Default)]
struct Tally {
    hash: Sha256,
    bytes: u64,
    /// Text has none, and a tar header is padded with it.
    has_nul: bool,
}

/// Runtimes go by a blob's first bytes where its media type does not tell.
pub fn needs_window(test: Test, start: &[u8]) -> bool {
    unpacks(test)
        && matches!(start, [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
}

impl Hashing {
    /// For a blob that begins with `start`, which it must still be fed.
    pub fn new(
        test: Test,
        named: &Digest,
        start: &[u8],
        window_log: u32,
    ) -> Result<Self, Diagnosis> {
        let decoder = if needs_window(test, start) {
            let mut decoder = zstd::Decoder::with_buffer(Inbox::default()).map_err(damaged)?;
            decoder.window_log_max(window_log).map_err(damaged)?;
            Decoder::Zstd(decoder)
        } else if unpacks(test) && start.starts_with(&[0x1f, 0x8b]) {
            Decoder::Gzip(MultiGzDecoder::new(Inbox::default()).into())
        } else {
            Decoder::None
        };
        let own_hash = (!named.is_sha256()).then(|| named.hasher());
        let (named, (served, unpacked)) = (named.clone(), Default::default());
        Ok(Self { test, named, own_hash, decoder, served, unpacked })
    }

    /// Takes the next bytes while it is hungry, and none at the blob's end.
    pub fn feed(&mut self, bytes: Bytes) -> Result<State, Diagnosis> {
        self.served.add(&bytes);
        self.own_hash.iter_mut().for_each(|it| it.update(&bytes));
        let inbox = Inbox { has_ended: bytes.is_empty(), bytes };
        match &mut self.decoder {
            Decoder::None if inbox.has_ended => return self.verdict(&self.served),
            Decoder::None => return Ok(State::Hungry),
            Decoder::Gzip(decoder) => *decoder.get_mut() = inbox,
            Decoder::Zstd(decoder) => *decoder.get_mut() = inbox,
        }
        self.go_on()
    }

    /// For when it is busy.
    pub fn go_on(&mut self) -> Result<State, Diagnosis> {
        let (mut buffer, pause_at) = ([0; 32 << 10], self.unpacked.bytes + BYTES_PER_TURN);
        while self.unpacked.bytes < pause_at {
            let read = match &mut self.decoder {
                Decoder::None => return Ok(State::Hungry),
                Decoder::Gzip(decoder) => decoder.read(&mut buffer),
                Decoder::Zstd(decoder) => decoder.read(&mut buffer),
            };
            match read {
                Ok(0) => return self.verdict(&self.unpacked),
                Ok(length) => self.unpacked.add(&buffer[..length]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(State::Hungry),
                Err(error) if error.to_string().contains("too much memory") => {
                    return Ok(State::WindowTooSmall);
                }
                Err(error) => return Err(damaged(error)),
            }
            if self.unpacked.bytes > MAX_BYTES.min(FREE_BYTES + MAX_RATIO * self.served.bytes) {
                return Err(unshown("the blob unpacks to too much"));
            }
        }
        Ok(State::Busy)
    }

    fn verdict(&self, unpacked: &Tally) -> Result<State, Diagnosis> {
        let served = LayerId::from(self.served.hash.clone());
        let (fits, may_be_text) = match self.test {
            Test::Hash(wanted) => (served == wanted, true),
            Test::HashOfBinary(wanted) | Test::HashOfArchive(wanted) => (served == wanted, false),
            Test::Unpacked(wanted) => (LayerId::from(unpacked.hash.clone()) == wanted, false),
        };
        if !(may_be_text || unpacked.has_nul || unpacked.bytes == 0) {
            return Err(unshown("the blob is not a tar archive"));
        }
        let hash: &dyn DynDigest = self.own_hash.as_deref().unwrap_or(&self.served.hash);
        let fits = fits && self.named.is_result_of(hash);
        if fits { Ok(State::Passed(served)) } else { Err(unshown("its blob holds other content")) }
    }
}

impl Tally {
    fn add(&mut self, bytes: &[u8]) {
        sha2::Digest::update(&mut self.hash, bytes);
        self.bytes += bytes.len() as u64;
        self.has_nul = self.has_nul || bytes.contains(&0);
    }
}

impl BufRead for Inbox {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let is_waiting = self.bytes.is_empty() && !self.has_ended;
        if is_waiting { Err(ErrorKind::WouldBlock.into()) } else { Ok(&self.bytes) }
    }

    fn consume(&mut self, length: usize) {
        self.bytes.advance(length);
    }
}

impl Read for Inbox {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

fn unpacks(test: Test) -> bool {
    matches!(test, Test::Unpacked(_) | Test::HashOfArchive(_))
}

fn damaged(_: io::Error) -> Diagnosis {
    unshown("the blob is damaged")
}

pub fn unshown(cause: &str) -> Diagnosis {
    Diagnosis::new(Failure::BorrowedLayer, cause)
}
