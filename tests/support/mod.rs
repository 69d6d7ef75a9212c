//! A node without root or a cluster: a scripted kubelet, the real binary, a scriptable runtime.
//!
//! ```ignore
//! let node = Node::start().await;
//! let alice = node.registry.user("alice", "secret");
//! let app = node.registry.push("team/app:v1", &Content::new("app").user("1234"));
//!
//! let owner = Pod::new("owner", &app.name).credentials(&alice);
//! assert_eq!(node.kubelet.start(&owner).await.unwrap().user, "1234");
//! assert!(node.kubelet.start_with_retries(&Pod::new("thief", &app.name)).await.is_err());
//! ```

// Each test binary uses its own part of this.
#![allow(dead_code, unused_imports)]

pub mod api;
mod auth;
mod client;
pub mod cri;
mod daemon;
pub mod grpc;
mod kubelet;
mod pod;
mod pulled;
pub mod record_file;
pub mod registry;
mod runtime;

use std::panic::Location;
use std::time::Duration;

pub use client::Client;
pub use daemon::{Daemon, Exit};
pub use kubelet::{Kubelet, PullPolicy, StartError, Started};
pub use pod::Pod;
pub use pulled::{Pulled, app_content, runs};
pub use registry::{Content, Credentials, Layer, Pushed, Registry, Reply, digest_of};
pub use runtime::{Exchange, Exchanges, Flavour, Hold, Received, Runtime, containerd_wire};

/// Long enough for a loaded machine. Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// A kubelet that talks through a daemon to a runtime, which knows one registry.
pub struct Node {
    pub kubelet: Kubelet,
    pub daemon: Daemon,
    pub runtime: Runtime,
    /// `registry.test`. [`Runtime::registry`] gives others.
    pub registry: Registry,
}

impl Node {
    /// containerd and kubelet 1.34, with the daemon running on its defaults.
    pub async fn start() -> Self {
        Self::start_with(Flavour::Containerd, 34).await
    }

    pub async fn start_with(flavour: Flavour, kubelet_minor: u32) -> Self {
        let mut node = Self::new(flavour, kubelet_minor);
        node.daemon.start().await;
        node
    }

    /// With the daemon not yet started, so that its flags and the runtime can be set up first.
    pub fn new(flavour: Flavour, kubelet_minor: u32) -> Self {
        let runtime = Runtime::new(flavour);
        let mut daemon = Daemon::new(&runtime.socket());
        daemon.set("--kubelet-version", format!("1.{kubelet_minor}.0"));
        let kubelet = Kubelet::new(&daemon.socket(), kubelet_minor);
        Self { kubelet, daemon, registry: runtime.registry("registry.test"), runtime }
    }

    /// The same kubelet on the runtime's own socket, as before pullproof was installed.
    pub fn stock_kubelet(&self) -> Kubelet {
        self.kubelet.on(&self.runtime.socket())
    }
}

/// Awaits `future`, and fails the test rather than hang.
#[track_caller]
pub fn soon<F: Future>(future: F) -> impl Future<Output = F::Output> {
    let caller = Location::caller();
    async move {
        let result = tokio::time::timeout(PATIENCE, future).await;
        result.unwrap_or_else(|_| panic!("gave up waiting at {caller}"))
    }
}

/// Waits until `condition` holds.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) -> impl Future<Output = ()> {
    soon(async move {
        while !condition() {
            pause().await;
        }
    })
}

/// The gap between two looks at a condition.
pub async fn pause() {
    tokio::time::sleep(Duration::from_millis(10)).await;
}

/// Waits until a new file is dated later than now. The kernel's clock for that lags by a tick.
pub async fn next_file_date() {
    use rustix::time::{ClockId, clock_gettime};
    let now = clock_gettime(ClockId::Realtime);
    while clock_gettime(ClockId::RealtimeCoarse) <= now {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}
