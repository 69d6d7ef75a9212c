//! Tells when a pod that has grants has ended.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::pods::PodTable;
use crate::ledger::Ledger;
use crate::policy::{Change, MissingPod, PodUid, ended_pods};
use crate::runtime::Sandbox;

#[derive(Default)]
pub struct EndedPods {
    /// Pods that have grants and no sandbox.
    missing_since: Mutex<HashMap<PodUid, Instant>>,
}

impl EndedPods {
    /// `live` is `None` where the runtime has not listed its pods.
    pub fn end_grants(
        &self,
        ledger: &Ledger,
        live: Option<&HashMap<PodUid, Arc<Sandbox>>>,
        pods: &PodTable,
    ) {
        let mut namespaces: HashMap<PodUid, String> = HashMap::new();
        let mut images = Vec::new();
        let is_live =
            |uid: &PodUid| live.map_or_else(|| pods.contains(uid), |it| it.contains_key(uid));
        ledger.read_all(|id, record| {
            for (uid, grant) in record.grants().iter().filter(|(uid, _)| !is_live(uid)) {
                namespaces.insert(uid.clone(), grant.namespace.clone());
                images.push((id, uid.clone()));
            }
        });
        let mut missing_since = self.missing_since.lock();
        missing_since.retain(|uid, _| namespaces.contains_key(uid));
        let missing = namespaces.into_iter().map(|(uid, namespace)| MissingPod {
            missing_for: missing_since.entry(uid.clone()).or_insert_with(Instant::now).elapsed(),
            is_recent: pods.contains(&uid),
            uid,
            namespace,
        });
        let ended = HashSet::<PodUid>::from_iter(ended_pods(missing.collect(), live.is_some()));
        let now = ledger.now().time;
        for (id, uid) in images.into_iter().filter(|(_, uid)| ended.contains(uid)) {
            ledger.apply(id, Change::PodsEnded(&[uid], now));
        }
    }
}
