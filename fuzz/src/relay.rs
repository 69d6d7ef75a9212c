//! The relay's two parsers. They are private to it and stand alone, so their files are built in here.

#[path = "../../src/relay/framing.rs"]
mod framing;
#[path = "../../src/relay/authority/rewriter.rs"]
mod rewriter;

use std::path::Path;

use bytes::{Bytes, BytesMut};
use http::uri::Authority;
use loona_hpack::Decoder;
use loona_hpack::decoder::DecoderError;

use rewriter::{RewriteError, Rewriter};

const LOCAL_AUTHORITY: &str = "localhost";
const MAX_HEADER_LIST: u32 = 16 << 20;
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// A body is accepted only if it is the very framing of its message, so no byte goes unseen.
pub fn framing(input: &[u8], _: &Path) {
    assert_eq!(framing::unframe(&framing::frame(input)).unwrap(), input);
    if let Ok(message) = framing::unframe(&Bytes::copy_from_slice(input)) {
        assert_eq!(framing::frame(&message), input);
    }
}

/// The first byte is the size of a read, and the rest follows the preface. However the bytes are
/// split, the server sees what the client sent, with nothing changed but an invalid authority.
pub fn authority(input: &[u8], _: &Path) {
    let Some((read_size, frames)) = input.split_first() else { return };
    let sent = [PREFACE, frames].concat();
    let rewritten = rewrite(&sent, sent.len());
    assert_eq!(rewrite(&sent, usize::from(*read_size) + 1), rewritten);
    match rewritten {
        Ok((seen, true)) => assert_eq!(seen, sent),
        Ok((seen, false)) => {
            let mended = |value: &[u8]| match Authority::try_from(value) {
                Ok(_) => value.to_vec(),
                Err(_) => LOCAL_AUTHORITY.into(),
            };
            let seen = seen.strip_prefix(PREFACE).unwrap();
            assert_eq!(meaning(seen, <[u8]>::to_vec), meaning(frames, mended));
        }
        Err(_) => {}
    }
}

/// The output, and whether the rewriter has stepped aside.
fn rewrite(sent: &[u8], read_size: usize) -> Result<(BytesMut, bool), RewriteError> {
    let (mut rewriter, mut output) = (Rewriter::new(), BytesMut::new());
    sent.chunks(read_size).try_for_each(|read| rewriter.feed(read, &mut output))?;
    Ok((output, rewriter.is_transparent()))
}

#[derive(Debug, PartialEq)]
enum Part<'a> {
    OtherFrame(&'a [u8]),
    Block { stream: &'a [u8], ends_stream: bool, priority: &'a [u8] },
    Header(Vec<u8>, Vec<u8>),
}

/// What the whole frames and header blocks among these bytes say.
fn meaning(mut bytes: &[u8], read_authority: impl Fn(&[u8]) -> Vec<u8>) -> Vec<Part<'_>> {
    let (mut parts, mut decoder) = (Vec::new(), Decoder::new());
    let (mut opening, mut block) = (None, Vec::new());
    while let [a, b, c, kind, flags, ..] = *bytes
        && let Some(frame) = bytes.split_off(..9 + u32::from_be_bytes([0, a, b, c]) as usize)
    {
        let mut payload = &frame[9..];
        match kind {
            0x1 => {
                if flags & 0x8 != 0 {
                    payload = &payload[1..payload.len() - usize::from(payload[0])];
                }
                let priority = payload.split_off(..if flags & 0x20 != 0 { 5 } else { 0 }).unwrap();
                let (stream, ends_stream) = (&frame[5..9], flags & 0x1 != 0);
                opening = Some(Part::Block { stream, ends_stream, priority });
            }
            0x9 => {}
            _ => {
                parts.push(Part::OtherFrame(frame));
                continue;
            }
        }
        block.extend(payload);
        if flags & 0x4 != 0 {
            parts.extend(opening.take());
            let decoded = decoder.decode_with_cb(&std::mem::take(&mut block), |name, value| {
                let value =
                    if *name == *b":authority" { read_authority(&value) } else { value.into() };
                parts.push(Part::Header(name.into(), value));
            });
            assert!(matches!(decoded, Ok(()) | Err(DecoderError::SizeUpdateAtEnd)));
        }
    }
    parts
}
