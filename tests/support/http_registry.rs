//! A registry on loopback that speaks real HTTP, honestly or not.

// Each test binary uses its own part of this.
#![allow(dead_code)]
#![expect(deprecated, reason = "rustls favours aws-lc for post-quantum key exchange")]

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

pub const ACCESS_TOKEN: &str = "access-7d1f";
pub const IDENTITY_TOKEN: &str = "identity-93ac";

/// Its own, so that tests without a runtime can use it too.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Open to all until told otherwise. It serves the same content in every repository.
pub struct HttpRegistry {
    /// `127.0.0.1:PORT`
    pub host: String,
    pub url: String,
    state: Shared,
    _server: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct State {
    /// By tag or digest, with whether a GET gets the bytes.
    content: BTreeMap<String, (Bytes, bool)>,
    /// The `Authorization` header of the one account.
    login: Option<String>,
    token_realm: Option<String>,
    script: Option<Script>,
    seen: Vec<Seen>,
}

type Shared = Arc<Mutex<State>>;
type Script = Box<dyn Fn(&Seen) -> Option<Reply> + Send>;

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: Method,
    /// With the query, and for a request to a proxy with the host.
    pub target: String,
    pub authorization: Option<String>,
    pub body: String,
}

pub enum Reply {
    Http(Response<Full<Bytes>>),
    Never,
}

impl HttpRegistry {
    pub fn plain() -> Self {
        Self::start(None)
    }

    pub fn with_tls(config: ServerConfig) -> Self {
        Self::start(Some(Arc::new(config).into()))
    }

    /// With a certificate for `127.0.0.1`. Also returns its CA, in PEM.
    pub fn with_private_ca() -> (Self, String) {
        let (ca, key) = (new_ca(), KeyPair::generate().unwrap());
        let own = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &ca);
        let config = ServerConfig::builder().with_no_client_auth();
        let config = config.with_single_cert(vec![own.unwrap().into()], key.into()).unwrap();
        (Self::with_tls(config), ca.pem())
    }

    /// Serves a manifest, an index or a blob by its digest, which it returns.
    pub fn put(&self, bytes: impl AsRef<[u8]>) -> String {
        let digest = digest_of(&bytes);
        self.put_as(&digest, bytes);
        digest
    }

    /// Serves it under a tag, or under a digest that need not be its own.
    pub fn put_as(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let bytes = Bytes::copy_from_slice(bytes.as_ref());
        self.state.lock().content.insert(name.to_owned(), (bytes, true));
    }

    /// Answers HEAD with the manifest's digest, type and size, and has nothing to GET.
    pub fn claim(&self, tag: &str, manifest: impl AsRef<[u8]>) {
        for name in [tag.to_owned(), digest_of(&manifest)] {
            let bytes = Bytes::copy_from_slice(manifest.as_ref());
            self.state.lock().content.insert(name, (bytes, false));
        }
    }

    /// Replaces any earlier account.
    pub fn require_basic(&self, user: &str, password: &str) {
        let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
        self.state.lock().login = Some(format!("Basic {login}"));
    }

    /// `/token` gives [`ACCESS_TOKEN`] for this account or for [`IDENTITY_TOKEN`].
    pub fn require_token(&self, user: &str, password: &str) {
        self.require_basic(user, password);
        self.send_for_tokens_to(self);
    }

    pub fn send_for_tokens_to(&self, service: &Self) {
        self.state.lock().token_realm = Some(format!("{}/token", service.url));
    }

    /// Where `script` has a reply, that is sent instead. Replaces any earlier script.
    pub fn script(&self, script: impl Fn(&Seen) -> Option<Reply> + Send + 'static) {
        self.state.lock().script = Some(Box::new(script));
    }

    pub fn requests(&self) -> Vec<Seen> {
        self.state.lock().seen.clone()
    }

    fn start(tls: Option<TlsAcceptor>) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let url = format!("{}://{host}", if tls.is_some() { "https" } else { "http" });
        let state = Shared::default();
        let server = RUNTIME.spawn(accept(listener, tls, state.clone()));
        Self { host, url, state, _server: AbortOnDropHandle::new(server) }
    }
}

impl Reply {
    pub fn new(status: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Self {
        let head = Response::builder().status(status);
        let head = headers.iter().fold(head, |head, (name, value)| head.header(*name, *value));
        Self::Http(head.body(Full::new(body.into())).unwrap())
    }

    pub fn status(status: u16) -> Self {
        Self::new(status, &[], "")
    }

    pub fn redirect(location: &str) -> Self {
        Self::new(307, &[("location", location)], "")
    }
}

pub fn digest_of(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

pub fn new_ca() -> CertifiedIssuer<'static, KeyPair> {
    let mut parameters = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.distinguished_name.push(DnType::CommonName, "test CA");
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

impl State {
    fn reply(&self, seen: &Seen) -> Reply {
        if let Some(reply) = self.script.as_ref().and_then(|script| script(seen)) {
            return reply;
        }
        if seen.target.starts_with("/token") {
            return self.token(seen);
        }
        let (wanted, challenge) = match &self.token_realm {
            Some(realm) => (
                Some(format!("Bearer {ACCESS_TOKEN}")),
                format!(r#"Bearer realm="{realm}",service="test""#),
            ),
            None => (self.login.clone(), r#"Basic realm="test""#.to_owned()),
        };
        if wanted.is_some() && seen.authorization != wanted {
            return Reply::new(401, &[("www-authenticate", &challenge)], "");
        }
        let path = seen.target.split('?').next().unwrap();
        match self.content.get(path.rsplit('/').next().unwrap()) {
            Some((bytes, is_held)) if *is_held || seen.method == Method::HEAD => {
                let json: Value = serde_json::from_slice(bytes).unwrap_or_default();
                let media_type = json["mediaType"].as_str().unwrap_or("application/octet-stream");
                let digest = digest_of(bytes);
                let headers = [("content-type", media_type), ("docker-content-digest", &digest)];
                Reply::new(200, &headers, bytes.clone())
            }
            _ => Reply::status(if path == "/v2/" { 200 } else { 404 }),
        }
    }

    fn token(&self, seen: &Seen) -> Reply {
        let asked = format!("{} {}", seen.target, seen.body);
        let is_known = self.login.is_none()
            || seen.authorization == self.login
            || seen.body.contains(&format!("refresh_token={IDENTITY_TOKEN}"));
        if !(is_known && asked.contains("service=test") && asked.contains("%3Apull")) {
            return Reply::status(401);
        }
        let field = if seen.method == Method::POST { "access_token" } else { "token" };
        Reply::new(200, &[], json!({field: ACCESS_TOKEN}).to_string())
    }
}

async fn accept(listener: std::net::TcpListener, tls: Option<TlsAcceptor>, state: Shared) {
    let listener = TcpListener::from_std(listener).unwrap();
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let (tls, state) = (tls.clone(), state.clone());
        connections.spawn(async move {
            match tls {
                Some(tls) => serve(tls.accept(stream).await.ok()?, state).await,
                None => serve(stream, state).await,
            }
        });
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, state: Shared) -> Option<()> {
    let service = service_fn(|request| answer(request, state.clone()));
    http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok()
}

async fn answer(request: Request<Incoming>, state: Shared) -> hyper::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let seen = Seen {
        authorization: head.headers.get(AUTHORIZATION).map(|it| it.to_str().unwrap().to_owned()),
        body: String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned(),
        method: head.method,
        target: head.uri.to_string(),
    };
    state.lock().seen.push(seen.clone());
    let reply = state.lock().reply(&seen);
    match reply {
        Reply::Http(response) => Ok(response),
        Reply::Never => std::future::pending().await,
    }
}
