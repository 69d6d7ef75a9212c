//! The images that came onto a node without a pull through pullproof, and look private.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;

use crate::audit::{EventKind, Line};
use crate::image::looks_public;
use crate::policy::Reason;

/// One image, and the nodes on which the operator has not dealt with it since.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Arrival {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    pub image: String,
    pub image_id: String,
    /// `preloaded` or `unknown-origin`.
    pub reason: Reason,
    pub nodes: BTreeSet<String>,
    pub last_seen: Timestamp,
}

/// The time, reason and image name of the latest line on an image's origin.
#[derive(Default)]
pub struct Arrivals(BTreeMap<Place, (Timestamp, Reason, String)>);

/// A cluster, an image ID and a node.
type Place = (Option<String>, String, String);

impl Arrivals {
    pub fn add(&mut self, line: &Line) {
        use Reason::{DeclaredPreloaded, Preloaded, Revoked, UnknownOrigin};
        if line.known_event() == Some(EventKind::Admin)
            && let Some(reason @ (Preloaded | UnknownOrigin | DeclaredPreloaded | Revoked)) =
                line.known_reason()
            && let Some(id) = line.image.as_ref().and_then(|image| image.id.clone())
        {
            let news = (line.time, reason, line.image_name().to_owned());
            let key = (line.cluster.clone(), id, line.node.clone());
            let known = self.0.entry(key).or_insert_with(|| news.clone());
            if known.0 <= news.0 {
                *known = news;
            }
        }
    }

    /// `true_name` gives the node behind a name that was written before its kubelet connected.
    pub fn finish(self, true_name: impl Fn(&Option<String>, &str) -> String) -> Vec<Arrival> {
        let mut by_time = Vec::from_iter(self.0);
        by_time.sort_by_key(|(_, (time, ..))| *time);
        let renamed = by_time.into_iter().map(|((cluster, id, node), latest)| {
            let node = true_name(&cluster, &node);
            ((cluster, id, node), latest)
        });
        let mut latest = BTreeMap::new();
        latest.extend(renamed);

        let mut arrivals = BTreeMap::new();
        for ((cluster, image_id, node), (last_seen, reason, image)) in latest {
            if matches!(reason, Reason::Preloaded | Reason::UnknownOrigin) && !looks_public(&image)
            {
                let key = (cluster.clone(), image.clone(), image_id.clone(), reason);
                let nodes = BTreeSet::new();
                let new = Arrival { cluster, image, image_id, reason, nodes, last_seen };
                let arrival = arrivals.entry(key).or_insert(new);
                arrival.nodes.insert(node);
                arrival.last_seen = last_seen.max(arrival.last_seen);
            }
        }
        arrivals.into_values().collect()
    }
}
