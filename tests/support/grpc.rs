//! gRPC's conventions, on bare HTTP/2 streams.

use bytes::{BufMut, Bytes, BytesMut};
use h2::RecvStream;
use http::{HeaderMap, Request, Response};
use tonic::Status;

/// As in Go's gRPC.
pub const MAX_HEADER_LIST: u32 = 16 << 20;
/// So large that one stalled stream holds up no other.
pub const CONNECTION_WINDOW: u32 = 1 << 30;
pub const STREAM_WINDOW: u32 = 1 << 20;

/// A body read to its end.
#[derive(Debug, Default, PartialEq)]
pub struct Body {
    pub data: Bytes,
    pub trailers: Option<HeaderMap>,
}

pub async fn read(stream: &mut RecvStream) -> Result<Body, h2::Error> {
    let mut data = BytesMut::new();
    while let Some(chunk) = read_chunk(stream).await? {
        data.extend_from_slice(&chunk);
    }
    Ok(Body { data: data.freeze(), trailers: stream.trailers().await? })
}

pub async fn read_chunk(stream: &mut RecvStream) -> Result<Option<Bytes>, h2::Error> {
    let Some(chunk) = stream.data().await.transpose()? else { return Ok(None) };
    stream.flow_control().release_capacity(chunk.len())?;
    Ok(Some(chunk))
}

pub fn request(path: &str) -> Request<()> {
    Request::post(format!("http://localhost{path}"))
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .body(())
        .unwrap()
}

pub fn response() -> Response<()> {
    Response::builder().header("content-type", "application/grpc").body(()).unwrap()
}

pub fn trailers(status: &Status) -> HeaderMap {
    let mut trailers = HeaderMap::new();
    status.add_header(&mut trailers).unwrap();
    trailers
}

pub fn frame(message: &[u8]) -> Bytes {
    let mut body = BytesMut::new();
    body.put_u8(0);
    body.put_u32(message.len().try_into().unwrap());
    body.put_slice(message);
    body.freeze()
}

/// The message in a body that holds exactly one, uncompressed.
pub fn unframe(body: &Bytes) -> Option<Bytes> {
    let (&[0, length @ ..], message) = body.split_first_chunk::<5>()? else { return None };
    (u32::from_be_bytes(length) as usize == message.len()).then(|| body.slice(5..))
}

/// The message or the error in a unary response.
pub fn outcome(response: &Response<Body>) -> Result<Bytes, Status> {
    let Body { data, trailers } = response.body();
    let status = Status::from_header_map(trailers.as_ref().unwrap_or(response.headers()));
    match status.expect("the response has a gRPC status") {
        status if status.code() == tonic::Code::Ok => Ok(unframe(data).expect("one message")),
        status => Err(status),
    }
}
