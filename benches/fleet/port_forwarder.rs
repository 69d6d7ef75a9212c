//! The one thing that the API server asks of a kubelet here: a port-forward, over TLS.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::support::api::port_forward;

/// Returns its port. Once `is_dead`, it takes connections and says nothing.
pub async fn start(reader_port: u16, is_dead: Arc<AtomicBool>) -> u16 {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    #[expect(deprecated, reason = "ring is the only provider that we build")]
    let config = rustls::ServerConfig::builder().with_no_client_auth();
    let config = config.with_single_cert(vec![identity.cert.der().clone()], key.into()).unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        let mut ignored = Vec::new();
        while let Ok((stream, _)) = listener.accept().await {
            if is_dead.load(Ordering::Relaxed) {
                ignored.push(stream);
                continue;
            }
            stream.set_nodelay(true).ok();
            let handshake = acceptor.accept(stream);
            let service = service_fn(move |request| {
                ready(Ok::<_, Infallible>(port_forward::accept::<String>(request, reader_port)))
            });
            tokio::spawn(async move {
                let stream = TokioIo::new(handshake.await.ok()?);
                http1::Builder::new().serve_connection(stream, service).with_upgrades().await.ok()
            });
        }
    });
    port
}
