//! gRPC and protobuf with no schema, so that no field escapes a comparison.

use bytes::{Buf, Bytes};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};

use super::wait::RUNTIME;

/// The first message, or the status and its text.
pub type Answer = Result<Bytes, String>;

pub fn exchange(socket: &str, method: &str, request: &[u8]) -> Answer {
    let messages = stream_until(socket, method, request, |_| false)?;
    Ok(messages.into_iter().next().unwrap_or_default())
}

/// The messages up to the one that `is_last`, or else to an end with status OK.
pub fn stream_until(
    socket: &str,
    method: &str,
    request: &[u8],
    is_last: impl Fn(&[u8]) -> bool,
) -> Result<Vec<Bytes>, String> {
    let length = u32::try_from(request.len()).unwrap().to_be_bytes();
    let request = http::Request::post(format!("http://localhost/runtime.v1.{method}"))
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .header("grpc-timeout", "120S")
        .body(Full::new(Bytes::from([&[0], &length[..], request].concat())));
    RUNTIME.block_on(async {
        let stream = TokioIo::new(tokio::net::UnixStream::connect(socket).await.unwrap());
        let (mut client, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), stream).await.unwrap();
        tokio::spawn(connection);
        let (head, mut body) = client.send_request(request.unwrap()).await.unwrap().into_parts();
        let (mut data, mut messages, mut status) = (Vec::new(), Vec::new(), head.headers);
        while let Some(frame) = body.frame().await {
            match frame.unwrap().into_data() {
                Ok(chunk) => data.extend(chunk),
                Err(trailers) => status = trailers.into_trailers().unwrap(),
            }
            while let Some(message) = take_message(&mut data) {
                messages.push(message.clone());
                if is_last(&message) {
                    return Ok(messages);
                }
            }
        }
        if status.get("grpc-status").is_some_and(|code| code == "0") {
            return Ok(messages);
        }
        Err(without_ids_and_times(&format!(
            "{:?} {:?}",
            status.get("grpc-status"),
            status.get("grpc-message")
        )))
    })
}

fn take_message(data: &mut Vec<u8>) -> Option<Bytes> {
    let end = 5 + data.get(1..5)?.get_u32() as usize;
    let message = Bytes::copy_from_slice(data.get(5..end)?);
    data.drain(..end);
    Some(message)
}

/// A field that holds text or a message.
pub fn text(field: u32, value: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::bytes::encode(field, &value.as_ref().to_vec(), &mut bytes);
    bytes
}

pub fn number(field: u32, value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_key(field, WireType::Varint, &mut bytes);
    encode_varint(value, &mut bytes);
    bytes
}

/// A message's fields, sorted, since Go writes maps and lists in any order.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fields {
    Message(Vec<(u32, Fields)>),
    Number(u64),
    Text(String),
    LeftOut,
}

impl Fields {
    /// Without times, new IDs and the tokens in URLs, and without what lies below `depth`.
    pub fn steady(bytes: &[u8], depth: usize) -> Self {
        if depth == 0 {
            return Self::LeftOut;
        }
        match str::from_utf8(bytes).ok().filter(|text| !text.contains(char::is_control)) {
            Some(url) if url.starts_with("http://") => {
                Self::Text(url.rsplit_once('/').unwrap().0.into())
            }
            Some(text) => Self::Text(without_ids_and_times(text)),
            None => Self::message(bytes, depth).unwrap_or_else(|| {
                Self::Text(without_ids_and_times(&String::from_utf8_lossy(bytes)))
            }),
        }
    }

    fn message(mut bytes: &[u8], depth: usize) -> Option<Self> {
        const LONG_AGO_IN_NANOSECONDS: u64 = 1 << 60;
        let mut fields = Vec::new();
        while !bytes.is_empty() {
            let (field, kind) = decode_key(&mut bytes).ok()?;
            let value = decode_varint(&mut bytes).ok()?;
            fields.push((
                field,
                match kind {
                    WireType::Varint if value > LONG_AGO_IN_NANOSECONDS || depth == 1 => {
                        Self::LeftOut
                    }
                    WireType::Varint => Self::Number(value),
                    WireType::LengthDelimited => {
                        Self::steady(bytes.split_off(..value as usize)?, depth - 1)
                    }
                    _ => return None,
                },
            ));
        }
        fields.sort();
        Some(Self::Message(fields))
    }
}

/// Times, and sandbox and container IDs, go; an image's ID, which follows `sha256:`, stays.
fn without_ids_and_times(text: &str) -> String {
    let mut steady = text.to_owned();
    for word in text.split(|c: char| !c.is_ascii_hexdigit()).filter(|word| word.len() == 64) {
        if !text.contains(&format!("sha256:{word}")) {
            steady = steady.replace(word, "ID");
        }
    }
    let words = text.split(['"', '\\']);
    for time in words.filter(|word| word.parse::<jiff::Timestamp>().is_ok()) {
        steady = steady.replace(time, "TIME");
    }
    steady
}
