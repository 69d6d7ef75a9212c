//! A gRPC proxy that passes calls on as raw HTTP/2, and hands a chosen few to an [`Interceptor`].
//!
//! Nothing is decoded and encoded again, so services and fields newer than this build pass intact.

mod authority;
mod buffered;
mod call;
mod framing;
mod listener;
mod place;
mod server;
mod socket;
mod stream;
#[cfg(test)]
mod tests;
mod upstream;

use std::sync::Arc;
use std::time::Duration;

pub use call::{Call, Reply};
pub use framing::FramingError;
pub use listener::Listener;
pub use server::serve;
pub use upstream::Upstream;

/// Decides which calls are more than relayed, and answers those.
pub trait Interceptor: Send + Sync + 'static {
    /// Which of the intercepted methods a call is for.
    type Method: Copy + Send + Sync + 'static;
    /// What the interceptor knows of one connection.
    type Client: Clone + Send + Sync + 'static;

    /// Called once for every connection.
    fn connected(self: &Arc<Self>, peer: Peer) -> Self::Client;

    /// Called once for every call. `None` relays it.
    fn route(&self, client: &Self::Client, path: &str) -> Option<Self::Method>;

    /// Answers a routed call. The future is dropped if the client cancels or goes away.
    fn intercept(
        self: Arc<Self>,
        method: Self::Method,
        client: Self::Client,
        call: Call,
    ) -> impl Future<Output = Reply> + Send;

    /// The time a relayed call spent here before it was handed to the runtime.
    fn relayed(&self, _added: Duration) {}
}

/// The process at the other end of a connection, by `SO_PEERCRED`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peer {
    /// `None` if the process is outside our PID namespace.
    pub pid: Option<i32>,
    pub uid: u32,
}

/// What one stream may have in flight towards us, and so most of what a stalled one makes us hold.
const STREAM_WINDOW: u32 = 1 << 20;

/// The most HTTP/2 allows, so that stalled streams do not use up the window of the others.
const CONNECTION_WINDOW: u32 = (1 << 31) - 1;

/// As in Go's gRPC. An error's text travels as a header, and can be long.
const MAX_HEADER_LIST: u32 = 16 << 20;

/// Stands in for an `:authority` that is missing or unusable. Runtimes do not read it.
const LOCAL_AUTHORITY: &str = "localhost";
