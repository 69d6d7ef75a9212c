//! Who is calling: the kubelet, or crictl or an agent.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio::time::{Instant, timeout_at};

use super::Guard;
use crate::kubelet::Kubelet;
use crate::relay::Peer;

/// After this, decisions go on without knowing who calls, until that is found out.
const WAIT_FOR_IDENTITY: Duration = Duration::from_secs(8);

const RUNTIME_SERVICE: u8 = 1;
const IMAGE_SERVICE: u8 = 2;
const BOTH_SERVICES: u8 = RUNTIME_SERVICE | IMAGE_SERVICE;

/// One process, however many connections it holds.
pub struct Client {
    connected: Instant,
    kubelet: SetOnce<Option<Arc<Kubelet>>>,
    /// A kubelet's image endpoint can bypass us while its runtime endpoint does not.
    services_called: AtomicU8,
}

impl Client {
    pub fn note_call(&self, path: &str) {
        let service = if path.contains(".ImageService/") { IMAGE_SERVICE } else { RUNTIME_SERVICE };
        self.services_called.fetch_or(service, Ordering::Relaxed);
    }

    pub async fn kubelet(&self) -> Option<Arc<Kubelet>> {
        let known = timeout_at(self.connected + WAIT_FOR_IDENTITY, self.kubelet.wait());
        known.await.ok()?.clone()
    }

    pub fn is_known_kubelet(&self) -> bool {
        matches!(self.kubelet.get(), Some(Some(_)))
    }
}

/// By PID. An entry dies with the process's last connection, so a reused PID is asked anew.
#[derive(Default)]
pub struct Clients(Mutex<HashMap<Option<i32>, Weak<Client>>>);

impl Guard {
    /// `None` while no kubelet is connected, else whether it has called both services.
    pub fn kubelet_uses_both_services(&self) -> Option<bool> {
        let clients = self.clients.0.lock();
        let kubelets = clients.values().filter_map(Weak::upgrade).filter(|c| c.is_known_kubelet());
        kubelets
            .map(|kubelet| kubelet.services_called.load(Ordering::Relaxed) == BOTH_SERVICES)
            .max()
    }

    pub(super) fn greet(self: &Arc<Self>, peer: Peer) -> Arc<Client> {
        let mut clients = self.clients.0.lock();
        if let Some(known) = clients.get(&peer.pid).and_then(Weak::upgrade) {
            return known;
        }
        let client = Arc::new(Client {
            connected: Instant::now(),
            kubelet: SetOnce::new(),
            services_called: AtomicU8::new(0),
        });
        clients.retain(|_, client| client.strong_count() > 0);
        clients.insert(peer.pid, Arc::downgrade(&client));

        let (guard, new) = (self.clone(), client.clone());
        tokio::spawn(async move {
            new.kubelet.set(guard.identify(peer).await).ok();
            if new.is_known_kubelet() {
                guard.catch_up().await;
                guard.review_soon();
            }
        });
        client
    }

    async fn identify(&self, peer: Peer) -> Option<Arc<Kubelet>> {
        let kubelet = Arc::new(Kubelet::identify(peer.pid?, peer.uid).await?);
        let version = kubelet.version.map_or("of unknown version".into(), |v| v.to_string());
        tracing::info!("kubelet {version} connected, PID {}", kubelet.pid);
        *self.kubelet.write() = Some(kubelet.clone());
        self.follow_kubelet();
        self.metrics.kubelet_called();
        Some(kubelet)
    }
}
