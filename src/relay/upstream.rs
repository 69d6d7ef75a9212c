//! The connection to the runtime: made on first use, and again whenever it is lost.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{Request, Response, Uri};
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::UnixStream;
use tonic::Status;

use super::call::{Reply, reset_status};
use super::payload::Payload;
use super::socket::Socket;
use super::{CONNECTION_WINDOW, LOCAL_AUTHORITY, MAX_HEADER_LIST, STREAM_WINDOW};

/// A handle on the runtime. Clones share one connection, and it serves as a tonic transport.
#[derive(Clone)]
pub struct Upstream(Arc<Shared>);

struct Shared {
    candidates: Vec<PathBuf>,
    chosen: OnceLock<PathBuf>,
    /// Held across a dial, so that concurrent callers share it.
    link: tokio::sync::Mutex<Link>,
}

enum Link {
    Untried,
    Up(SendRequest<Payload>),
    Down,
}

impl Upstream {
    pub fn new(socket: PathBuf) -> Self {
        Self::with(Vec::new(), OnceLock::from(socket))
    }

    /// Uses the first of `candidates` that accepts a connection, and from then on only that one.
    pub fn first_of(candidates: Vec<PathBuf>) -> Self {
        Self::with(candidates, OnceLock::new())
    }

    /// The runtime's socket, once it is known.
    pub fn socket(&self) -> Option<PathBuf> {
        self.0.chosen.get().cloned()
    }

    fn with(candidates: Vec<PathBuf>, chosen: OnceLock<PathBuf>) -> Self {
        Self(Arc::new(Shared { candidates, chosen, link: Link::Untried.into() }))
    }

    /// Returns the head of the runtime's response, or the reply to give in its place.
    /// `handed_over` is called as the request leaves.
    pub(super) async fn send(
        &self,
        mut request: Request<Payload>,
        handed_over: impl FnOnce(),
    ) -> Result<Response<Incoming>, Box<Reply>> {
        make_absolute(request.uri_mut());
        let sent = self.sender().await?.try_send_request(request);
        handed_over();
        let mut failure = match sent.await {
            Ok(response) => return Ok(response),
            Err(failure) => failure,
        };
        // The connection closed before the request left, so the runtime cannot see it twice.
        let result = match failure.take_message() {
            Some(request) => self.sender().await?.send_request(request).await,
            None => Err(failure.into_error()),
        };
        result.map_err(|error| Box::new(Reply::broken(error)))
    }

    async fn sender(&self) -> Result<SendRequest<Payload>, Box<Reply>> {
        let mut link = self.0.link.lock().await;
        if let Link::Up(sender) = &*link
            && !sender.is_closed()
        {
            return Ok(sender.clone());
        }
        // Boxed, to keep the dial's state out of every call's future.
        match Box::pin(self.dial()).await {
            Ok(sender) => {
                *link = Link::Up(sender.clone());
                Ok(sender)
            }
            Err(cause) => {
                let message = format!("cannot reach the container runtime: {cause}");
                if !matches!(std::mem::replace(&mut *link, Link::Down), Link::Down) {
                    tracing::warn!("{message}; answering Unavailable until it is there");
                }
                Err(Box::new(Reply::error(Status::unavailable(format!("pullproof: {message}")))))
            }
        }
    }

    /// On failure, says what each socket answered.
    async fn dial(&self) -> Result<SendRequest<Payload>, String> {
        let sockets = self.0.chosen.get().map_or(&*self.0.candidates, std::slice::from_ref);
        let mut failures = Vec::new();
        for socket in sockets {
            match connect(socket).await {
                Ok(sender) => {
                    self.0.chosen.get_or_init(|| socket.clone());
                    tracing::info!("connected to the container runtime at {}", socket.display());
                    return Ok(sender);
                }
                Err(error) => failures.push(format!("{}: {error}", socket.display())),
            }
        }
        Err(failures.join(", "))
    }
}

impl tower::Service<Request<tonic::body::Body>> for Upstream {
    type Response = Response<Payload>;
    type Error = Status;
    type Future = BoxFuture<'static, Result<Self::Response, Status>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<tonic::body::Body>) -> Self::Future {
        let upstream = self.clone();
        Box::pin(async move {
            match upstream.send(request.map(Payload::Own), || ()).await {
                Ok(response) => Ok(response.map(|body| Payload::Response { body, until: None })),
                Err(reply) => reply.into_response().map_err(|error| reset_status(&error)),
            }
        })
    }
}

async fn connect(socket: &Path) -> io::Result<SendRequest<Payload>> {
    let stream = Socket::new(UnixStream::connect(socket).await?)?;
    let (sender, connection) = Builder::new(TokioExecutor::new())
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_header_list_size(MAX_HEADER_LIST)
        // These guard against hostile peers by closing the connection. Ours is trusted, and
        // months of cancelled calls would add up to them.
        .max_local_error_reset_streams(None)
        .max_pending_accept_reset_streams(usize::MAX)
        .handshake(TokioIo::new(stream))
        .await
        .map_err(io::Error::other)?;
    tokio::spawn(connection);
    Ok(sender)
}

/// HTTP/2 requests need a scheme and an authority, which tonic and some clients leave out.
fn make_absolute(uri: &mut Uri) {
    if uri.scheme().is_some() {
        return;
    }
    let mut parts = std::mem::take(uri).into_parts();
    parts.scheme = Some(Scheme::HTTP);
    parts.authority.get_or_insert(Authority::from_static(LOCAL_AUTHORITY));
    parts.path_and_query.get_or_insert(PathAndQuery::from_static("/"));
    *uri = Uri::from_parts(parts).expect("every part is present");
}
