//! Takes connections with or without TLS, on one port.

use std::net::TcpListener;
use std::sync::Arc;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rcgen::{CertificateParams, CertifiedIssuer, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::answers::{Script, answer};

const TLS_HANDSHAKE: u8 = 22;

pub fn acceptor(authority: &CertifiedIssuer<'static, KeyPair>) -> TlsAcceptor {
    let key = KeyPair::generate().unwrap();
    let params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let chain = vec![params.signed_by(&key, authority).unwrap().der().clone()];
    let mut roots = rustls::RootCertStore::empty();
    roots.add(authority.der().clone()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(clients.allow_unauthenticated().build().unwrap())
        .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into());
    Arc::new(config.unwrap()).into()
}

pub async fn serve(
    listener: TcpListener,
    acceptor: TlsAcceptor,
    script: watch::Sender<Script>,
    on_request: impl Fn() + Clone + Send + Sync + 'static,
) {
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    while let Ok((stream, _)) = listener.accept().await {
        let (acceptor, script, on_request) = (acceptor.clone(), script.clone(), on_request.clone());
        tokio::spawn(async move {
            stream.set_nodelay(true).ok()?;
            let mut first = [0];
            stream.peek(&mut first).await.ok()?;
            if first != [TLS_HANDSHAKE] {
                return converse(stream, None, script, on_request).await;
            }
            let stream = acceptor.accept(stream).await.ok()?;
            let certificate = stream.get_ref().1.peer_certificates().map(|chain| chain[0].to_vec());
            converse(stream, certificate, script, on_request).await
        });
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    certificate: Option<Vec<u8>>,
    script: watch::Sender<Script>,
    on_request: impl Fn(),
) -> Option<()> {
    let service = service_fn(|request| {
        on_request();
        answer(request, certificate.clone(), &script)
    });
    http1::Builder::new().serve_connection(TokioIo::new(stream), service).with_upgrades().await.ok()
}
