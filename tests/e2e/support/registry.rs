//! A host of its own in front of the cluster's real private registry. It counts requests, revokes
//! passwords and fails on demand, without disturbing any other row.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use super::is_crio;
use super::wait::RUNTIME;

/// The real registry, where images are pushed.
pub const ORIGIN: &str = "127.0.0.1:5000";
const EXPIRING_PORTS: Range<u16> = 7000..7020;
const DIRECT_PORTS: Range<u16> = 7020..7025;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Account {
    pub user: &'static str,
    pub password: &'static str,
}

pub const ALICE: Account = Account { user: "alice", password: "alice-4f9c1e7a-password" };
pub const BOB: Account = Account { user: "bob", password: "bob-83d2b6c0-password" };
pub const WRONG_PASSWORD: Account = Account { user: "alice", password: "wrong-5be07d19-password" };
pub const NODE_TOKEN_PREFIX: &str = "node-token-c61a90f3-";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Up,
    /// Refuses connections.
    Down,
    /// Answers nothing until its health changes.
    Hanging,
    /// The same, but for blobs only.
    HoldingBlobs,
    /// Closes the connection when asked for a blob.
    CuttingBlobs,
    /// Gives this HTTP status to everyone.
    Answering(u16),
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub path: String,
    /// `USER:PASSWORD`
    pub login: Option<String>,
}

#[derive(Clone)]
pub struct Registry {
    pub host: String,
    state: Arc<State>,
}

struct State {
    health: watch::Sender<Health>,
    access: Mutex<Access>,
    seen: Mutex<Vec<Seen>>,
    server: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Default)]
struct Access {
    public: bool,
    node_tokens: bool,
    revoked: Vec<Account>,
}

impl Registry {
    pub fn private() -> Self {
        static NEXT: AtomicU16 = AtomicU16::new(6000);
        Self::at(NEXT.fetch_add(1, Ordering::Relaxed))
    }

    pub fn public() -> Self {
        Self::private().open_to_all()
    }

    /// A private registry whose proofs [`let_proofs_expire`](super::let_proofs_expire) outlasts.
    pub fn expiring() -> Self {
        static NEXT: AtomicU16 = AtomicU16::new(EXPIRING_PORTS.start);
        Self::next_of(EXPIRING_PORTS, &NEXT)
    }

    /// A private registry for which pullproof has `verify: direct`.
    pub fn verified_directly() -> Self {
        static NEXT: AtomicU16 = AtomicU16::new(DIRECT_PORTS.start);
        Self::next_of(DIRECT_PORTS, &NEXT)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.host)
    }

    pub fn open_to_all(self) -> Self {
        self.state.access.lock().public = true;
        self
    }

    /// Also takes any password that starts with [`NODE_TOKEN_PREFIX`].
    pub fn open_to_node_tokens(self) -> Self {
        self.state.access.lock().node_tokens = true;
        self
    }

    pub fn revoke(&self, account: Account) {
        self.state.access.lock().revoked.push(account);
    }

    pub fn set_health(&self, health: Health) {
        let mut server = self.state.server.lock();
        if health != Health::Down {
            server.get_or_insert_with(|| {
                let listener = RUNTIME.block_on(TcpListener::bind(&self.host)).unwrap();
                RUNTIME.spawn(serve(listener, self.state.clone()))
            });
        } else if let Some(server) = server.take() {
            server.abort();
            RUNTIME.block_on(server).unwrap_err();
        }
        self.state.health.send_replace(health);
    }

    pub fn requests(&self) -> Vec<Seen> {
        self.state.seen.lock().clone()
    }

    pub fn forget_requests(&self) {
        self.state.seen.lock().clear();
    }

    #[track_caller]
    pub fn assert_not_asked(&self) {
        let requests = self.requests();
        assert!(requests.is_empty(), "the registry was asked: {requests:#?}");
    }

    /// One manifest request with this account, besides the challenge before it, and no layer. CRI-O
    /// reads the image's config too. A busy kubelet may first pull without the Secret, and be denied.
    #[track_caller]
    pub fn assert_checked_once(&self, account: Account) {
        let requests = self.requests();
        let manifests = requests.iter().filter(|seen| seen.path.contains("/manifests/"));
        let logins: Vec<_> = manifests.filter_map(|seen| seen.login.clone()).collect();
        assert_eq!(logins, [account.login()], "{requests:#?}");
        let blobs = requests.iter().filter(|it| it.is_for_blob() && it.login.is_some()).count();
        assert_eq!(blobs, usize::from(is_crio()), "{requests:#?}");
    }

    fn next_of(ports: Range<u16>, next: &AtomicU16) -> Self {
        let port = next.fetch_add(1, Ordering::Relaxed);
        assert!(ports.contains(&port), "out of registries in {ports:?}");
        Self::at(port)
    }

    fn at(port: u16) -> Self {
        let state = State {
            health: watch::Sender::new(Health::Down),
            access: Mutex::default(),
            seen: Mutex::default(),
            server: Mutex::default(),
        };
        let registry = Self { host: host_at(port), state: Arc::new(state) };
        registry.set_health(Health::Up);
        registry
    }
}

pub fn expiring_hosts() -> impl Iterator<Item = String> {
    EXPIRING_PORTS.map(host_at)
}

pub fn direct_hosts() -> impl Iterator<Item = String> {
    DIRECT_PORTS.map(host_at)
}

fn host_at(port: u16) -> String {
    format!("127.0.0.1:{port}")
}

impl Account {
    pub fn docker_config(self, server: &str) -> String {
        serde_json::json!({"auths": {server: {"auth": STANDARD.encode(self.login())}}}).to_string()
    }

    fn login(self) -> String {
        format!("{}:{}", self.user, self.password)
    }
}

impl Seen {
    pub fn is_for_blob(&self) -> bool {
        self.path.contains("/blobs/")
    }
}

impl Access {
    /// Unless a test said otherwise, the real registry judges the caller's own password.
    fn login_at_origin(&self, login: Option<String>) -> Option<String> {
        let is_token = login.as_ref().is_some_and(|login| login.contains(NODE_TOKEN_PREFIX));
        if self.public || (self.node_tokens && is_token) {
            return Some(ALICE.login());
        }
        login.filter(|login| !self.revoked.iter().any(|account| account.login() == *login))
    }
}

async fn serve(listener: TcpListener, state: Arc<State>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let state = state.clone();
        let service = service_fn(move |request| answer(request, state.clone()));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn answer(
    request: Request<Incoming>,
    state: Arc<State>,
) -> io::Result<Response<Full<Bytes>>> {
    let (mut head, _) = request.into_parts();
    let login = head.headers.remove(AUTHORIZATION).and_then(|header| {
        let decoded = STANDARD.decode(header.to_str().ok()?.strip_prefix("Basic ")?).ok()?;
        String::from_utf8(decoded).ok()
    });
    let seen = Seen { path: head.uri.path().to_owned(), login };
    state.seen.lock().push(seen.clone());
    if let Some(login) = state.access.lock().login_at_origin(seen.login.clone()) {
        let header = format!("Basic {}", STANDARD.encode(login));
        head.headers.insert(AUTHORIZATION, header.parse().unwrap());
    }

    let answers = |health: &Health| match health {
        Health::Down | Health::Hanging => false,
        Health::HoldingBlobs => !seen.is_for_blob(),
        Health::Up | Health::CuttingBlobs | Health::Answering(_) => true,
    };
    let health = *state.health.subscribe().wait_for(answers).await.map_err(io::Error::other)?;
    if health == Health::CuttingBlobs && seen.is_for_blob() {
        return Err(io::ErrorKind::ConnectionAborted.into());
    }
    if let Health::Answering(status) = health {
        let response =
            Response::builder().status(status).header(WWW_AUTHENTICATE, "Basic realm=\"all\"");
        return Ok(response.body(Full::default()).unwrap());
    }
    ask_origin(Request::from_parts(head, Full::default())).await.map_err(io::Error::other)
}

async fn ask_origin(request: Request<Full<Bytes>>) -> anyhow::Result<Response<Full<Bytes>>> {
    let stream = TokioIo::new(tokio::net::TcpStream::connect(ORIGIN).await?);
    let (mut client, connection) = hyper::client::conn::http1::handshake(stream).await?;
    tokio::spawn(connection);
    let (head, body) = client.send_request(request).await?.into_parts();
    Ok(Response::from_parts(head, Full::new(body.collect().await?.to_bytes())))
}
