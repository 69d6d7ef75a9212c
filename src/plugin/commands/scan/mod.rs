//! `kubectl pullproof scan`.

mod inference;
mod uses;

use std::collections::HashSet;
use std::io;
use std::process::ExitCode;

use kube::{Api, ResourceExt};
use serde::Serialize;

use crate::plugin::cluster::{Cluster, READ, cannot, list, selecting};
use crate::terminal::format::{Format, FormatArgs, count};
use crate::terminal::output::{answer, heading, listed, note, section};
use inference::{Borrower, Exposure};
use uses::{Cache, Tenant};

const CANNOT_KNOW: [&str; 5] = [
    "Whether an image is private. It takes one for private if a pod with a pull secret uses it, so \
     a public sidecar in such a pod can be listed.",
    "Whether the nodes' own credentials can pull an image. Then every pod may run it anyway.",
    "What a Secret holds, since none is read. A pod whose pull secret is wrong or dead is not listed.",
    "Every image that is cached from a pod that is gone. A Node's status lists only its 50 largest.",
    "Whether the kubelet's own check, on by default from 1.35, stops a pod already.",
];

/// Tell whether this cluster needs pullproof. Nothing need be installed, and no Secret is read
///
/// Exits with 3 if a workload seems to run an image on another's credentials.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubectl pullproof scan\n  kubectl pullproof scan -n shop -o wide"
)]
pub struct ScanArgs {
    /// Only findings about the pods with these labels, such as app=web
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    #[command(flatten)]
    format: FormatArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Scan {
    pods: usize,
    nodes: usize,
    borrowers: Vec<Borrower>,
    exposed: Vec<Exposure>,
    left_behind: Vec<Exposure>,
    cannot_know: [&'static str; 5],
}

impl ScanArgs {
    pub async fn run(self, cluster: &Cluster) -> anyhow::Result<ExitCode> {
        // Whom a pod borrows from shows only among all of them.
        let mut pods = cluster.pods(None, selecting(None), Tenant::of).await?;
        let namespace = cluster.namespace.as_deref();
        let caches = list(&Api::all(cluster.client.clone()), selecting(None), Cache::of).await;
        let mut caches = caches.map_err(cannot("list nodes", READ)).unwrap_or_else(|error| {
            note(format_args!("images that no pod runs are left out: {error}"));
            Vec::new()
        });
        if namespace.is_some() || self.selector.is_some() {
            let params = selecting(self.selector.as_deref());
            let chosen =
                HashSet::<_>::from_iter(cluster.pods(namespace, params, |it| it.uid()).await?);
            pods.iter_mut().for_each(|pod| pod.is_chosen = chosen.contains(&pod.uid));
            let nodes = pods.iter().filter(|pod| pod.is_chosen).map(|pod| &pod.node);
            let nodes = HashSet::<_>::from_iter(nodes);
            caches.retain(|cache| nodes.contains(&cache.node));
        }
        let (borrowers, exposed, left_behind) = inference::infer(&pods, &caches);
        let chosen = Vec::from_iter(pods.iter().filter(|pod| pod.is_chosen));
        let nodes = HashSet::<_>::from_iter(chosen.iter().map(|pod| &pod.node)).len();
        let scan = Scan {
            pods: chosen.len(),
            nodes,
            borrowers,
            exposed,
            left_behind,
            cannot_know: CANNOT_KNOW,
        };
        self.format.print(&scan, || scan.print(*self.format))?;
        Ok(answer(scan.borrowers.is_empty()))
    }
}

impl Scan {
    fn print(&self, format: Format) -> io::Result<()> {
        let names = |set: &std::collections::BTreeSet<String>| listed(&Vec::from_iter(set));
        if !self.borrowers.is_empty() {
            heading("These workloads have no pull secret, and seem to run an image on another's:")?;
            let header =
                ["NAMESPACE", "WORKLOAD", "IMAGE", "PODS", "PULLED FOR", "CERTAINTY", "NODES"];
            let row = |it: &Borrower| {
                let [namespace, workload, image] =
                    [&it.namespace, &it.workload, &it.image].map(String::clone);
                let (pods, certainty) = (it.pods.len().to_string(), it.certainty.into());
                [
                    namespace,
                    workload,
                    image,
                    pods,
                    names(&it.pulled_for),
                    certainty,
                    names(&it.nodes),
                ]
            };
            format.table(header, 6, self.borrowers.iter().map(row))?;
            heading("")?;
        }
        let lists = [
            (&self.exposed, "These images seem private, and share a node with other namespaces:"),
            (
                &self.left_behind,
                "These images may be private, and are cached where no pod runs them any more:",
            ),
        ];
        for (images, title) in lists.into_iter().filter(|(images, _)| !images.is_empty()) {
            heading(title)?;
            let header = ["REPOSITORY", "PULLED FOR", "SHARED NODES", "WITHIN REACH OF", "NODES"];
            let row = |it: &Exposure| {
                let (shared, others) = (it.nodes.len().to_string(), names(&it.within_reach_of));
                [it.repository.clone(), names(&it.pulled_for), shared, others, names(&it.nodes)]
            };
            format.table(header, 4, images.iter().map(row))?;
            heading("")?;
        }
        let verdict = match (&self.borrowers[..], &self.exposed[..]) {
            ([], []) if self.left_behind.is_empty() => {
                "No image that seems private shares a node with another namespace, so pullproof would have nothing to guard today."
            }
            ([], _) => {
                "You need pullproof if those namespaces must not read these images. No workload seems to rely on that today."
            }
            _ => {
                "You need pullproof if tenants must not read each other's images. Give the workloads above a pull secret before you enforce."
            }
        };
        let (pods, nodes) = (count(self.pods, "pod"), count(self.nodes, "node"));
        heading(format_args!("Looked at {pods} on {nodes}. {verdict}"))?;
        section("This scan cannot know:")?;
        self.cannot_know.iter().try_for_each(|limit| heading(format_args!("  - {limit}")))?;
        heading(
            "In audit mode pullproof refuses nothing, and its report rests on the registry's answers.",
        )
    }
}
