//! Carries the cluster's orders from the API to this node's daemon. It waits for no turn.
//!
//! It watches the API and mounts nothing, because a node that is NotReady updates no volume.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use futures_util::TryStreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use kube::runtime::watcher::{self, Event, watcher};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::complaint::Complaint;
use super::patience::{self, jittered};
use crate::admin;
use crate::orders::STORE;
use crate::proto::admin::DeliverOrdersRequest;

/// A connection that has died silently is noticed soon after this.
const WATCH_SECONDS: u32 = 45;
const API_DEADLINE: Duration = Duration::from_secs(60);
/// A newer order waits for this too.
const SECRET_DEADLINE: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(1);
const API_RETRY: Duration = Duration::from_secs(3);
/// For a daemon that has lost them.
const REPEAT: Duration = Duration::from_secs(10);

type Orders = BTreeMap<String, Vec<u8>>;

pub struct Courier {
    config_maps: Api<ConfigMap>,
    secrets: Api<Secret>,
    node: String,
}

impl Courier {
    pub async fn new(namespace: &str, node: &str) -> anyhow::Result<Self> {
        let client = patience::connect(API_DEADLINE).await?;
        let config_maps = Api::namespaced(client.clone(), namespace);
        Ok(Self { config_maps, secrets: Api::namespaced(client, namespace), node: node.into() })
    }

    /// `socket` finds the admin socket, which an install may move.
    pub async fn run(&self, socket: impl Fn() -> PathBuf) -> Infallible {
        // Nothing is delivered until the API has answered, since that would withdraw every order.
        let (latest, changes) = watch::channel(None);
        tokio::select! {
            never = self.keep_watching(&latest) => never,
            never = self.keep_delivering(changes, socket) => never,
        }
    }

    async fn keep_watching(&self, latest: &watch::Sender<Option<Orders>>) -> Infallible {
        let only_ours = format!("metadata.name={STORE}");
        let config = watcher::Config::default().fields(&only_ours).timeout(WATCH_SECONDS);
        let mut complaint = Complaint::default();
        loop {
            let (began, mut orders) = (Instant::now(), Orders::new());
            let watch = watcher(self.config_maps.clone(), config.clone()).try_for_each(|event| {
                let is_whole = !matches!(event, Event::Init | Event::InitApply(_));
                match event {
                    Event::InitApply(store) | Event::Apply(store) => orders = orders_in(store),
                    Event::Init | Event::Delete(_) => orders.clear(),
                    Event::InitDone => {}
                }
                if is_whole {
                    latest.send_replace(Some(orders.clone()));
                }
                std::future::ready(Ok(()))
            });
            let Err(error) = watch.await else { continue };
            if began.elapsed() > API_DEADLINE {
                complaint.drop();
            }
            complaint.make(anyhow::anyhow!("cannot watch the cluster's orders: {error}"));
            sleep(jittered(API_RETRY)).await;
        }
    }

    async fn keep_delivering(
        &self,
        mut changes: watch::Receiver<Option<Orders>>,
        socket: impl Fn() -> PathBuf,
    ) -> Infallible {
        let mut complaint = Complaint::default();
        loop {
            let orders = changes.borrow_and_update().clone();
            let mut pause = REPEAT;
            if let Some(orders) = orders {
                let is_urgent = !orders.is_empty();
                match admin::quietly(self.deliver(orders, socket())).await {
                    Ok(true) => complaint.drop(),
                    Ok(false) => pause = RETRY,
                    Err(error) if is_urgent => {
                        complaint.make(error.context("cannot deliver the cluster's orders"));
                        pause = API_RETRY;
                    }
                    Err(_) => pause = API_RETRY,
                }
            }
            timeout(jittered(pause), changes.changed()).await.ok();
        }
    }

    /// False if no daemon listens.
    async fn deliver(&self, orders: Orders, socket: PathBuf) -> anyhow::Result<bool> {
        let Some(mut daemon) = admin::connect_to_daemon_or_hold(socket)? else {
            return Ok(false);
        };
        let mut request =
            DeliverOrdersRequest { node: self.node.clone(), orders, credentials: BTreeMap::new() };
        let wanted = daemon.deliver_orders(request.clone()).await?.into_inner().needs_credentials;
        if !wanted.is_empty() {
            let secret = timeout(SECRET_DEADLINE, self.secrets.get_opt(STORE)).await;
            let secret = secret.context("the API server did not send their credentials in time")?;
            let mut files = secret?.and_then(|secret| secret.data).unwrap_or_default();
            // An order whose credentials are missing gets none, and the daemon calls it malformed.
            let with_file = |id: String| (id.clone(), files.remove(&id).unwrap_or_default().0);
            request.credentials = wanted.into_iter().map(with_file).collect();
            daemon.deliver_orders(request).await?;
        }
        Ok(true)
    }
}

fn orders_in(store: ConfigMap) -> Orders {
    store.data.into_iter().flatten().map(|(id, text)| (id, text.into_bytes())).collect()
}
