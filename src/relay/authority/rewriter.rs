//! The client's half of an HTTP/2 connection, bytes in and bytes out, with `:authority` mended.
//!
//! Changing one header would put the HPACK tables of client and server out of step. So we keep the
//! client's table here, and pass every header on as a literal that touches no table.

use bytes::{BufMut, BytesMut};
use http::uri::Authority;
use loona_hpack::Decoder;
use loona_hpack::decoder::DecoderError;
use loona_hpack::encoder::encode_integer_into;

use crate::relay::{LOCAL_AUTHORITY, MAX_HEADER_LIST};

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const FRAME_HEAD_LEN: usize = 9;
const PRIORITY_LEN: usize = 5;
// HTTP/2's defaults, which our server's settings leave alone.
const MAX_FRAME: usize = 16_384;
const MAX_TABLE: usize = 4096;

const HEADERS: u8 = 0x1;
const CONTINUATION: u8 = 0x9;

const END_STREAM: u8 = 0x1;
const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;

pub struct Rewriter {
    mode: Mode,
    /// Input that does not yet make a whole frame.
    pending: BytesMut,
    block: Option<Block>,
    decoder: Decoder<'static>,
}

/// Each of these is fatal to the connection in HTTP/2 itself.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RewriteError {
    #[error("an HTTP/2 frame or header list is too large")]
    TooLarge,
    #[error("an HTTP/2 header frame is malformed or out of place")]
    Malformed,
    #[error("an HTTP/2 header block cannot be decompressed")]
    Compression,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Preface,
    FirstRequest,
    Rewriting,
    Transparent,
}

/// A header block, gathered from a HEADERS frame and its CONTINUATIONs.
struct Block {
    stream: [u8; 4],
    flags: u8,
    priority: Vec<u8>,
    fragments: Vec<u8>,
    /// The frames as they came.
    original: Vec<u8>,
}

impl Rewriter {
    pub fn new() -> Self {
        let mut decoder = Decoder::new();
        decoder.set_max_allowed_table_size(MAX_TABLE);
        Self { mode: Mode::Preface, pending: BytesMut::new(), block: None, decoder }
    }

    /// Whether all further input would come out unchanged. A client keeps to one authority, so
    /// this holds once its first is valid.
    pub fn is_transparent(&self) -> bool {
        self.mode == Mode::Transparent
    }

    /// Takes the next bytes from the client, split anywhere, and appends what the server is to see.
    pub fn feed(&mut self, input: &[u8], output: &mut BytesMut) -> Result<(), RewriteError> {
        self.pending.extend_from_slice(input);
        if self.mode == Mode::Preface {
            if self.pending.starts_with(PREFACE) {
                output.put(self.pending.split_to(PREFACE.len()));
                self.mode = Mode::FirstRequest;
            } else if PREFACE.starts_with(&self.pending) {
                return Ok(());
            } else {
                // Not HTTP/2, which is for the server to say.
                self.mode = Mode::Transparent;
            }
        }
        while !self.is_transparent() {
            let Some(&[a, b, c]) = self.pending.first_chunk() else { return Ok(()) };
            let length = u32::from_be_bytes([0, a, b, c]) as usize;
            if length > MAX_FRAME {
                return Err(RewriteError::TooLarge);
            }
            if self.pending.len() < FRAME_HEAD_LEN + length {
                return Ok(());
            }
            let frame = self.pending.split_to(FRAME_HEAD_LEN + length);
            self.take_frame(&frame, output)?;
        }
        output.put(std::mem::take(&mut self.pending));
        Ok(())
    }

    fn take_frame(&mut self, frame: &[u8], output: &mut BytesMut) -> Result<(), RewriteError> {
        let (&[_, _, _, kind, flags, stream @ ..], payload) =
            frame.split_first_chunk::<FRAME_HEAD_LEN>().ok_or(RewriteError::Malformed)?;
        let mut block = match (kind, self.block.take()) {
            (HEADERS, None) => Block::begin(stream, flags, payload)?,
            (CONTINUATION, Some(mut block)) if block.stream == stream => {
                block.fragments.extend_from_slice(payload);
                block
            }
            (CONTINUATION, _) | (_, Some(_)) => return Err(RewriteError::Malformed),
            (_, None) => {
                output.put_slice(frame);
                return Ok(());
            }
        };
        block.original.extend_from_slice(frame);
        if block.original.len() > MAX_HEADER_LIST as usize {
            return Err(RewriteError::TooLarge);
        }
        if flags & END_HEADERS == 0 {
            self.block = Some(block);
            return Ok(());
        }
        let (literals, valid_authority) = self.transcode(&block.fragments)?;
        if self.mode == Mode::FirstRequest && valid_authority {
            self.mode = Mode::Transparent;
            output.put_slice(&block.original);
        } else {
            self.mode = Mode::Rewriting;
            block.write(&literals, output);
        }
        Ok(())
    }

    /// The block as literals, and whether it came with a valid authority.
    fn transcode(&mut self, fragments: &[u8]) -> Result<(Vec<u8>, bool), RewriteError> {
        let mut literals = Vec::new();
        let mut valid_authority = false;
        let too_large = |literals: &[u8]| literals.len() > MAX_HEADER_LIST as usize;
        let decoded = self.decoder.decode_with_cb(fragments, |name, value| {
            let mut value = &*value;
            if *name == *b":authority" {
                valid_authority = Authority::try_from(value).is_ok();
                if !valid_authority {
                    value = LOCAL_AUTHORITY.as_bytes();
                }
            }
            if !too_large(&literals) {
                put_literal(&name, value, &mut literals);
            }
        });
        match decoded {
            _ if too_large(&literals) => Err(RewriteError::TooLarge),
            // Empty trailers may hold a table size update and nothing else.
            Ok(()) | Err(DecoderError::SizeUpdateAtEnd) => Ok((literals, valid_authority)),
            Err(_) => Err(RewriteError::Compression),
        }
    }
}

impl Block {
    fn begin(stream: [u8; 4], flags: u8, mut payload: &[u8]) -> Result<Self, RewriteError> {
        if flags & PADDED != 0 {
            let (&padding, rest) = payload.split_first().ok_or(RewriteError::Malformed)?;
            let length = rest.len().checked_sub(padding.into()).ok_or(RewriteError::Malformed)?;
            payload = &rest[..length];
        }
        let priority_len = if flags & PRIORITY != 0 { PRIORITY_LEN } else { 0 };
        let (priority, fragment) =
            payload.split_at_checked(priority_len).ok_or(RewriteError::Malformed)?;
        Ok(Self {
            stream,
            flags: flags & (END_STREAM | PRIORITY),
            priority: priority.to_vec(),
            fragments: fragment.to_vec(),
            original: Vec::new(),
        })
    }

    /// Writes the block's frames anew, around `literals`.
    fn write(&self, literals: &[u8], output: &mut BytesMut) {
        let payload = [&self.priority, literals].concat();
        let (mut kind, mut flags, mut rest) = (HEADERS, self.flags, &payload[..]);
        loop {
            let (chunk, later) = rest.split_at(rest.len().min(MAX_FRAME));
            output.put_uint(chunk.len() as u64, 3);
            output.put_u8(kind);
            output.put_u8(if later.is_empty() { flags | END_HEADERS } else { flags });
            output.put_slice(&self.stream);
            output.put_slice(chunk);
            if later.is_empty() {
                return;
            }
            (kind, flags, rest) = (CONTINUATION, 0, later);
        }
    }
}

/// HPACK's "literal header field without indexing", with a new name and no Huffman coding.
fn put_literal(name: &[u8], value: &[u8], block: &mut Vec<u8>) {
    block.push(0);
    for text in [name, value] {
        encode_integer_into(text.len(), 7, 0, block).expect("writing to a Vec cannot fail");
        block.extend_from_slice(text);
    }
}
