//! The bodies we send, in either direction.

use std::error::Error as _;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio_util::sync::WaitForCancellationFutureOwned;
use tonic::Status;
use tower::BoxError;

/// The most we buffer of one intercepted request or its reply: twice the largest CRI message.
pub const MAX_BUFFERED: usize = 160 << 20;

/// A body that never tells its size, since hyper would turn that into a `content-length` header.
pub enum Payload {
    /// A client's request, as it arrives.
    Request(Incoming),
    /// The runtime's response, as it arrives. It ends early if `until` completes.
    Response {
        body: Incoming,
        until: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
    },
    Buffered(Buffered),
    /// A request of our own.
    Own(tonic::body::Body),
}

/// A whole body.
#[derive(Default)]
pub struct Buffered {
    pub data: Bytes,
    pub trailers: Option<HeaderMap>,
}

pub enum BufferError {
    TooLarge,
    Broken(hyper::Error),
}

impl Buffered {
    pub async fn read(mut body: Incoming) -> Result<Self, BufferError> {
        let mut data = BytesMut::new();
        let mut trailers = None;
        while let Some(frame) = body.frame().await {
            match frame.map_err(BufferError::Broken)?.into_data() {
                Ok(chunk) if data.len() + chunk.len() > MAX_BUFFERED => {
                    return Err(BufferError::TooLarge);
                }
                Ok(chunk) => data.extend_from_slice(&chunk),
                Err(frame) => trailers = frame.into_trailers().ok(),
            }
        }
        Ok(Self { data: data.freeze(), trailers })
    }

    fn next_frame(&mut self) -> Option<Frame<Bytes>> {
        if self.data.is_empty() {
            self.trailers.take().map(Frame::trailers)
        } else {
            Some(Frame::data(std::mem::take(&mut self.data)))
        }
    }
}

impl Body for Payload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        let status = match this {
            Self::Request(body) => return Pin::new(body).poll_frame(cx).map_err(Into::into),
            Self::Own(body) => return Pin::new(body).poll_frame(cx).map_err(Into::into),
            Self::Buffered(body) => return Poll::Ready(body.next_frame().map(Ok)),
            Self::Response { body, until } => match (Pin::new(body).poll_frame(cx), until) {
                (Poll::Ready(Some(Err(error))), _) if reset_reason(&error).is_none() => {
                    runtime_lost()
                }
                (Poll::Pending, Some(until)) => {
                    ready!(until.as_mut().poll(cx));
                    stopping()
                }
                (frame, _) => return frame.map_err(Into::into),
            },
        };
        *this = Self::Buffered(Buffered::default());
        Poll::Ready(Some(Ok(Frame::trailers(trailers_of(&status)))))
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Request(body) | Self::Response { body, .. } => body.is_end_stream(),
            Self::Buffered(body) => body.data.is_empty() && body.trailers.is_none(),
            Self::Own(body) => body.is_end_stream(),
        }
    }
}

/// The code, if one stream was reset; `None` if the whole connection failed.
///
/// Given such an error back, hyper resets the stream on the other side with the same code.
pub fn reset_reason(error: &hyper::Error) -> Option<h2::Reason> {
    error.source()?.downcast_ref::<h2::Error>().filter(|error| error.is_reset())?.reason()
}

pub fn trailers_of(status: &Status) -> HeaderMap {
    let mut trailers = HeaderMap::new();
    if status.add_header(&mut trailers).is_err() {
        trailers.insert(Status::GRPC_STATUS, (status.code() as i32).into());
    }
    trailers
}

pub fn runtime_lost() -> Status {
    Status::unavailable("pullproof: the connection to the container runtime was lost")
}

pub fn stopping() -> Status {
    Status::unavailable("pullproof: shutting down")
}
