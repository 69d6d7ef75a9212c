//! What mirrors have shown under hosts that are no tenant's.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::settings::Remote;
use crate::files::{replace, write_private};
use crate::policy::{MirrorKind, Terms};

/// Another program may take over a cache's address.
const PROBED_AGAIN_AFTER: Duration = Duration::from_hours(1);
const FILE: &str = "caches.txt";

#[derive(Default)]
pub struct KnownKinds {
    /// With the time of the last probe, if that was in this run.
    by_address: Mutex<BTreeMap<String, (MirrorKind, Option<Instant>)>>,
    /// The caches are stored, so that they still answer after a restart during an outage.
    file: Option<Mutex<PathBuf>>,
}

impl KnownKinds {
    /// Only the daemon `writes`.
    pub fn stored_in(folder: &Path, writes: bool) -> Self {
        let (file, cache) = (folder.join(FILE), |it: &str| (it.into(), (MirrorKind::Cache, None)));
        let known = fs::read_to_string(&file).unwrap_or_default().lines().map(cache).collect();
        Self { by_address: Mutex::new(known), file: writes.then(|| file.into()) }
    }

    /// The kind, and whether a probe is due.
    pub fn of(&self, mirror: &Remote, terms: &Terms) -> (Option<MirrorKind>, bool) {
        let declared = mirror.authority.parse().ok().and_then(|it| terms.declared_kinds.get(&it));
        match (declared, self.by_address.lock().get(&mirror.address())) {
            (Some(kind), _) | (None, Some((kind @ MirrorKind::Peer, _))) => (Some(*kind), false),
            (None, Some((kind, at))) => {
                (Some(*kind), at.is_none_or(|at| at.elapsed() > PROBED_AGAIN_AFTER))
            }
            (None, None) => (None, true),
        }
    }

    /// One answer as a peer cache settles it.
    pub fn note(self: &Arc<Self>, mirror: &Remote, kind: MirrorKind) {
        let mut known = self.by_address.lock();
        let before = known.get(&mirror.address()).map(|(kind, _)| *kind);
        if before != Some(MirrorKind::Peer) {
            known.insert(mirror.address(), (kind, Some(Instant::now())));
            if before != Some(kind) {
                let this = self.clone();
                tokio::task::spawn_blocking(move || this.store());
            }
        }
    }

    /// A failure costs a probe after the next restart.
    fn store(&self) {
        let Some(file) = self.file.as_ref().map(Mutex::lock) else { return };
        let known = self.by_address.lock().clone();
        let caches = known.into_iter().filter(|(_, (kind, _))| *kind == MirrorKind::Cache);
        let text = String::from_iter(caches.map(|(address, _)| address + "\n"));
        replace(&file, ".caches.staging", |new| write_private(new, text.as_bytes())).ok();
    }
}
