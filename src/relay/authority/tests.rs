use bytes::BytesMut;
use proptest::collection::vec;
use proptest::prelude::*;

use super::rewriter::{RewriteError, Rewriter};

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const SOCKET_PATH: &[u8] = b"\x41\x07/a.sock";

fn frame(kind: u8, flags: u8, payload: &[u8]) -> Vec<u8> {
    let length = u32::try_from(payload.len()).unwrap().to_be_bytes();
    [&length[1..], &[kind, flags, 0, 0, 0, 1], payload].concat()
}

fn headers(block: &[u8]) -> Vec<u8> {
    frame(1, 4, block)
}

/// What follows the preface in the output, with the input fed `step` bytes at a time.
fn rewrite(frames: &[u8], step: usize) -> Result<Vec<u8>, RewriteError> {
    let (mut rewriter, mut output) = (Rewriter::new(), BytesMut::new());
    for input in [PREFACE, frames].concat().chunks(step) {
        rewriter.feed(input, &mut output)?;
    }
    Ok(output.strip_prefix(PREFACE).unwrap().to_vec())
}

#[test]
fn valid_authority_or_another_protocol_is_left_alone_from_then_on() {
    let valid = [PREFACE, &headers(b"\x41\x09localhost"), b"not even a frame"].concat();
    for input in [&valid[..], b"GET / HTTP/1.1\r\n"] {
        let (mut rewriter, mut output) = (Rewriter::new(), BytesMut::new());
        rewriter.feed(input, &mut output).unwrap();
        assert_eq!(output, input);
        assert!(rewriter.is_transparent());
    }
}

#[test]
fn socket_path_becomes_localhost_also_when_it_comes_from_the_table() {
    let data = frame(0, 1, SOCKET_PATH);
    let input = [headers(SOCKET_PATH), data.clone(), headers(b"\xbe")].concat();
    let mended = headers(b"\x00\x0a:authority\x09localhost");
    assert_eq!(rewrite(&input, 1), Ok([&mended[..], &data, &mended].concat()));
}

#[test]
fn broken_header_frames_end_the_connection() {
    let cases = [
        (frame(9, 4, b""), RewriteError::Malformed),
        ([frame(1, 0, b""), frame(0, 0, b"")].concat(), RewriteError::Malformed),
        (frame(1, 4 | 8, b"\x09short"), RewriteError::Malformed),
        (frame(1, 4 | 0x20, b"\0\0"), RewriteError::Malformed),
        (headers(b"\xbe"), RewriteError::Compression),
        (headers(b"\x3f\xe1\x7f\x82"), RewriteError::Compression),
        (frame(0, 0, &[0; 16_385]), RewriteError::TooLarge),
    ];
    for (input, error) in cases {
        assert_eq!(rewrite(&input, 100), Err(error));
    }
}

#[test]
fn small_block_cannot_expand_without_bound() {
    let large_entry = [&b"\x40\x01x\x7f\xa1\x1e"[..], &[b'v'; 4000]].concat();
    let block = [large_entry, vec![0xbe; 10_000]].concat();
    assert_eq!(rewrite(&headers(&block), 1000), Err(RewriteError::TooLarge));
}

proptest! {
    #[test]
    fn any_frames_give_the_same_result_however_they_are_split(
        frames in vec((prop_oneof![Just(1), Just(9), 0..12u8], any::<u8>(), vec(any::<u8>(), 0..12)), 0..6),
        step in 1..50usize,
    ) {
        let mut input = headers(SOCKET_PATH);
        input.extend(frames.iter().flat_map(|(kind, flags, payload)| frame(*kind, *flags, payload)));
        prop_assert_eq!(rewrite(&input, step), rewrite(&input, usize::MAX));
    }
}
