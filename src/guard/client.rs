//! Who is calling: the kubelet, or crictl or an agent.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::Guard;
use crate::kubelet::Kubelet;
use crate::relay::Peer;

const RUNTIME_SERVICE: u8 = 1;
const IMAGE_SERVICE: u8 = 2;
const BOTH_SERVICES: u8 = RUNTIME_SERVICE | IMAGE_SERVICE;

/// One process, however many connections it holds.
pub struct Client {
    peer: Peer,
    kubelet: OnceCell<Option<Arc<Kubelet>>>,
    /// A kubelet's image endpoint can bypass us while its runtime endpoint does not.
    services_called: AtomicU8,
}

impl Client {
    pub fn note_call(&self, path: &str) {
        let service = if path.contains(".ImageService/") { IMAGE_SERVICE } else { RUNTIME_SERVICE };
        self.services_called.fetch_or(service, Ordering::Relaxed);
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
        let client =
            Arc::new(Client { peer, kubelet: OnceCell::new(), services_called: AtomicU8::new(0) });
        clients.retain(|_, client| client.strong_count() > 0);
        clients.insert(peer.pid, Arc::downgrade(&client));

        let (guard, new) = (self.clone(), client.clone());
        tokio::spawn(async move {
            if guard.kubelet_behind(&new).await.is_some() {
                guard.catch_up().await;
                guard.review_soon();
            }
        });
        client
    }

    /// Waits, on a client's first call, until it is known who that is.
    pub(super) async fn kubelet_behind(&self, client: &Client) -> Option<Arc<Kubelet>> {
        let identify = async || {
            let kubelet = Arc::new(Kubelet::identify(client.peer.pid?, client.peer.uid).await?);
            let version = kubelet.version.map_or("of unknown version".into(), |v| v.to_string());
            tracing::info!("kubelet {version} connected, PID {}", kubelet.pid);
            *self.kubelet.write() = Some(kubelet.clone());
            self.apply_settings();
            self.metrics.kubelet_called();
            Some(kubelet)
        };
        client.kubelet.get_or_init(|| Box::pin(identify())).await.clone()
    }
}
