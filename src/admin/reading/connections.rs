//! Serves readers, who must use up neither the kubelet's file descriptors nor each other's places.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tonic::body::Body;
use tower::Service;

use crate::admin::large_replies;
use crate::relay::Listener;

const MAX_CONNECTIONS: usize = 64;
const MAX_CALLS_PER_CONNECTION: u32 = 16;
/// A laptop that falls asleep must not keep its connection.
const PING_EVERY: Duration = Duration::from_secs(60);

struct Connection {
    task: AbortOnDropHandle<()>,
    last_call: Arc<Mutex<Option<Instant>>>,
}

pub async fn serve<S>(listener: Listener, service: S) -> Infallible
where
    S: Service<Request<Incoming>, Response = Response<Body>, Error = Infallible, Future: Send>,
    S: Clone + Send + 'static,
{
    let mut connections = Vec::<Connection>::new();
    loop {
        let stream = TokioIo::new(listener.accept().await);
        connections.retain(|it| !it.task.is_finished());
        // One that has never made a call gives way first, and else the one that is quiet the longest.
        let quietest = (0..connections.len()).min_by_key(|it| *connections[*it].last_call.lock());
        if let Some(index) = quietest.filter(|_| connections.len() == MAX_CONNECTIONS) {
            connections.remove(index);
        }
        let last_call = Arc::<Mutex<_>>::default();
        let (service, noted) = (service.clone(), last_call.clone());
        let answer = service_fn(move |request| {
            *noted.lock() = Some(Instant::now());
            large_replies::answer(service.clone(), request)
        });
        let connection = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_EVERY)
            .max_concurrent_streams(MAX_CALLS_PER_CONNECTION)
            .serve_connection(stream, answer);
        let task = AbortOnDropHandle::new(tokio::spawn(async { drop(connection.await) }));
        connections.push(Connection { task, last_call });
        // Lets that connection, and the kubelet's calls, run before the next one is taken.
        tokio::task::yield_now().await;
    }
}
