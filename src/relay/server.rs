//! Accepts connections, sends each call its way, and drains on shutdown.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::UnixStream;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::Status;

use super::authority::Adapted;
use super::payload::{self, Payload};
use super::socket::Socket;
use super::{
    CONNECTION_WINDOW, Call, Interceptor, Listener, MAX_HEADER_LIST, Peer, Reply, STREAM_WINDOW,
    Upstream,
};

/// The one CRI call that never ends by itself, and so is not waited for on shutdown.
const ENDLESS_METHOD: &str = "/GetContainerEvents";

/// Serves until `shutdown`. Then stops accepting, sends GOAWAY, gives calls in flight up to `drain`
/// to finish, and drops the rest before it returns.
pub async fn serve<I: Interceptor>(
    mut listener: Listener,
    upstream: Upstream,
    interceptor: Arc<I>,
    shutdown: CancellationToken,
    drain: Duration,
) {
    let tasks = Tasks::default();
    let server = Arc::new(Server { upstream, interceptor, shutdown });
    while let Some(stream) = server.shutdown.run_until_cancelled(listener.accept()).await {
        tasks.spawn(server.clone().connection(stream, tasks.clone()));
    }
    drop(listener);
    tasks.finish_within(drain).await;
}

struct Server<I> {
    upstream: Upstream,
    interceptor: Arc<I>,
    shutdown: CancellationToken,
}

/// An error resets the client's stream with the code that it carries.
type Answer = Result<Response<Payload>, hyper::Error>;

impl<I: Interceptor> Server<I> {
    async fn connection(self: Arc<Self>, stream: UnixStream, tasks: Tasks) {
        let peer = match stream.peer_cred() {
            Ok(peer) => Peer { pid: peer.pid().filter(|&pid| pid > 0), uid: peer.uid() },
            Err(error) => return tracing::warn!("cannot tell who has connected: {error}"),
        };
        let stream = match Socket::new(stream) {
            Ok(stream) => stream,
            Err(error) => return tracing::warn!("cannot serve a new connection: {error}"),
        };
        let client = self.interceptor.connected(peer);
        // Boxed, or a call's whole state is copied at every step on the way into its task.
        let service = service_fn(|request| Box::pin(self.clone().answer(client.clone(), request)));
        let mut connection = pin!(
            Builder::new(tasks)
                .auto_date_header(false)
                .initial_stream_window_size(STREAM_WINDOW)
                .initial_connection_window_size(CONNECTION_WINDOW)
                .max_header_list_size(MAX_HEADER_LIST)
                // The defaults suit the internet, not one trusted client that stays for months.
                .max_concurrent_streams(None)
                .max_local_error_reset_streams(None)
                .max_pending_accept_reset_streams(usize::MAX)
                .serve_connection(TokioIo::new(Adapted::new(stream)), service)
        );
        let result = match self.shutdown.run_until_cancelled(connection.as_mut()).await {
            Some(result) => result,
            None => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        if let Err(error) = result {
            tracing::debug!(pid = peer.pid, "a client's connection ended: {error}");
        }
    }

    async fn answer(self: Arc<Self>, client: I::Client, request: Request<Incoming>) -> Answer {
        let answer = pin!(async {
            let arrived = Instant::now();
            match self.interceptor.route(&client, request.uri().path()) {
                // Boxed, so that relayed calls do not carry the interceptor's state.
                Some(method) => Box::pin(self.intercept(method, client, request)).await,
                None => self.relay(request, arrived).await,
            }
        });
        AssertUnwindSafe(answer).catch_unwind().await.unwrap_or_else(|_| {
            Reply::error(Status::internal("pullproof: internal error; see its log")).into_response()
        })
    }

    async fn intercept(
        &self,
        method: I::Method,
        client: I::Client,
        request: Request<Incoming>,
    ) -> Answer {
        let reply = match Call::read(request, self.upstream.clone()).await {
            Ok(call) => self.interceptor.clone().intercept(method, client, call).await,
            Err(reply) => *reply,
        };
        reply.into_response()
    }

    async fn relay(&self, request: Request<Incoming>, arrived: Instant) -> Answer {
        let endless = request.uri().path().ends_with(ENDLESS_METHOD);
        let mut until = endless.then(|| Box::pin(self.shutdown.clone().cancelled_owned()));
        let handed_over = || self.interceptor.relayed(arrived.elapsed());
        let sent = pin!(self.upstream.send(request.map(Payload::Request), handed_over));
        let response = tokio::select! {
            biased;
            response = sent => response,
            Some(()) = futures_util::future::OptionFuture::from(until.as_mut()) => {
                Err(Box::new(Reply::error(payload::stopping())))
            }
        };
        match response {
            Ok(response) => Ok(response.map(|body| Payload::Response { body, until })),
            Err(reply) => reply.into_response(),
        }
    }
}

/// Every connection and call, so that shutdown can wait for them and then end them.
#[derive(Clone, Default)]
struct Tasks {
    tracker: TaskTracker,
    abort: CancellationToken,
}

impl Tasks {
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(self.abort.clone().run_until_cancelled_owned(task));
    }

    async fn finish_within(&self, drain: Duration) {
        self.tracker.close();
        if tokio::time::timeout(drain, self.tracker.wait()).await.is_err() {
            tracing::warn!("ending the calls that are still in flight after {drain:?}");
            self.abort.cancel();
            self.tracker.wait().await;
        }
    }
}

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Tasks {
    fn execute(&self, call: F) {
        self.spawn(call);
    }
}
