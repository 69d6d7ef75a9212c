//! gRPC's message framing: a compression flag, a big-endian length, the message.

use bytes::{BufMut, Bytes, BytesMut};

const PREFIX_LEN: usize = 5;

/// Why a body is not exactly one uncompressed message.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FramingError {
    #[error("the body holds no gRPC message")]
    Empty,
    #[error("the gRPC message is cut short")]
    Truncated,
    #[error("the gRPC message is compressed; send it uncompressed")]
    Compressed,
    #[error("the body goes on after its gRPC message")]
    Trailing,
}

/// The one message in `body`, without a copy.
pub fn unframe(body: &Bytes) -> Result<Bytes, FramingError> {
    let Some((&[flag, length @ ..], message)) = body.split_first_chunk::<PREFIX_LEN>() else {
        return Err(if body.is_empty() { FramingError::Empty } else { FramingError::Truncated });
    };
    if flag != 0 {
        return Err(FramingError::Compressed);
    }
    match message.len().cmp(&(u32::from_be_bytes(length) as usize)) {
        std::cmp::Ordering::Less => Err(FramingError::Truncated),
        std::cmp::Ordering::Equal => Ok(body.slice(PREFIX_LEN..)),
        std::cmp::Ordering::Greater => Err(FramingError::Trailing),
    }
}

/// The body that holds `message` alone.
pub fn frame(message: &[u8]) -> Bytes {
    let mut body = BytesMut::with_capacity(PREFIX_LEN + message.len());
    body.put_u8(0);
    body.put_u32(u32::try_from(message.len()).expect("a message of ours is under 4 GiB"));
    body.put_slice(message);
    body.freeze()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn anything_but_one_plain_message_is_refused_with_its_reason() {
        let cases: [(&[u8], _); 5] = [
            (b"", FramingError::Empty),
            (b"\0\0\0", FramingError::Truncated),
            (b"\0\0\0\0\x02a", FramingError::Truncated),
            (b"\x01\0\0\0\x01a", FramingError::Compressed),
            (b"\0\0\0\0\x01a\0\0\0\0\0", FramingError::Trailing),
        ];
        for (body, reason) in cases {
            assert_eq!(unframe(&Bytes::from_static(body)), Err(reason));
        }
    }

    proptest! {
        #[test]
        fn a_framed_message_comes_back(message: Vec<u8>) {
            prop_assert_eq!(unframe(&frame(&message)), Ok(message.into()));
        }
    }
}
