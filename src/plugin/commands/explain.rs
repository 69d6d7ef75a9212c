use std::collections::BTreeMap;
use std::io;
use std::process::ExitCode;

use anyhow::{bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde::Serialize;
use tonic::Code;

use super::images;
use crate::audit::Window;
use crate::image::ImageId;
use crate::plugin::cluster::{Cluster, selecting};
use crate::plugin::nodes::NodeArgs;
use crate::plugin::readers::{self, Absence, Absent, Client};
use crate::plugin::workload;
use crate::proto::admin as api;
use crate::terminal::explain::{ONLY_THE_PRESENT, is_refused, print_pod, print_pods_csv};
use crate::terminal::format::{SheetArgs, count};
use crate::terminal::output::{field, heading, listed};

/// Say why pods may or may not use their images, and how to fix a refusal, or who ran an image
///
/// Exits with 3 if a container is refused, or would be.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubectl pullproof explain web-6d4b75cb6d-x2x7k -n shop
  kubectl pullproof explain deploy/web -n shop
  kubectl pullproof explain -l app=web -A
  kubectl pullproof explain registry.example/shop/web:1.4 --since 7d")]
pub struct ExplainArgs {
    /// POD, NAMESPACE/POD, KIND/NAME of a deploy, sts, ds, rs, job or cronjob, or an image
    #[arg(required_unless_present = "selector")]
    target: Option<String>,
    /// The name, if the kind came as a word of its own
    name: Option<String>,
    /// The pods with these labels, such as app=web
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    /// Read the target as an image, even if it could be a pod's name
    #[arg(long, conflicts_with_all = ["name", "selector"])]
    image: bool,
    #[command(flatten)]
    window: Window,
    #[command(flatten)]
    output: SheetArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Explained {
    pods: Vec<OnNode>,
    /// As `namespace/name`: the pods that no node has tried to start.
    not_started: Vec<String>,
    #[serde(flatten)]
    absent: Absent,
}

#[derive(Serialize)]
struct OnNode {
    node: String,
    #[serde(flatten)]
    pod: api::PodExplanation,
}

impl ExplainArgs {
    pub async fn run(self, cluster: &Cluster) -> anyhow::Result<ExitCode> {
        self.window.check()?;
        if let Some(image) = self.target.as_deref().filter(|it| self.image || is_image(it)) {
            let search = image.parse().map_err(anyhow::Error::msg)?;
            return images::explain(cluster, search, self.window, *self.output).await;
        }
        ensure!(!self.window.is_set(), ONLY_THE_PRESENT);
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        for (node, pod) in self.find(cluster).await? {
            by_node.entry(node).or_default().push(pod);
        }
        let mut not_started = by_node.remove("").unwrap_or_default();
        let mut targets = NodeArgs::default().targets(cluster).await?;
        targets.retain(|target| by_node.contains_key(&target.node));
        let gone = by_node.keys().filter(|node| !targets.iter().any(|it| it.node == **node));
        let gone =
            gone.map(|it| Absence { node: it.clone(), why: "it has left the cluster".into() });
        let gone = Vec::from_iter(gone);

        let explain = async |mut client: Client, node: &str| {
            let mut explained = Vec::new();
            for pod in &by_node[node] {
                let request = api::ExplainRequest { target: pod.clone(), is_image: false };
                explained.push(match client.explain(request).await {
                    Ok(reply) => reply.into_inner().pod.ok_or(pod),
                    Err(status) if status.code() == Code::NotFound => Err(pod),
                    Err(status) => return Err(status),
                });
            }
            Ok(explained)
        };
        let answers = readers::ask(cluster, targets, explain).await;
        let (mut pods, mut absent) = (Vec::new(), answers.absent);
        // These very pods were asked about, so a node without pullproof leaves a hole too.
        absent.missing.extend(gone.into_iter().chain(absent.left_out.drain(..)));
        for (node, explained) in answers.by_node {
            for each in explained {
                match each {
                    Ok(pod) => pods.push(OnNode { node: node.clone(), pod }),
                    Err(name) => not_started.push(name.clone()),
                }
            }
        }
        pods.sort_by_key(|it| {
            (!is_refused(&it.pod), it.pod.namespace.clone(), it.pod.name.clone())
        });

        let all = Explained { pods, not_started, absent };
        let csv = || print_pods_csv(all.pods.iter().map(|it| (&*it.node, &it.pod)));
        self.output.print_sheet(&all, || all.print(self.output.is_wide()), csv)?;
        all.absent.tell();
        Ok(all.absent.exit_code(!all.pods.iter().any(|it| is_refused(&it.pod))))
    }

    /// Each pod's node, which is empty until it has one, and its `namespace/name`.
    async fn find(&self, cluster: &Cluster) -> anyhow::Result<Vec<(String, String)>> {
        let current = cluster.namespace.as_deref().unwrap_or(cluster.client.default_namespace());
        let mut namespace = Some(current).filter(|_| !cluster.all_namespaces);
        let parts = self.target.as_deref().map(|target| match &self.name {
            Some(name) => (target, name.as_str()),
            None => target.split_once('/').unwrap_or(("pod", target)),
        });
        let wanted = match parts.map(|(first, name)| (workload::kind_named(first), first, name)) {
            None => None,
            Some((Some(kind), _, name)) => Some(format!("{kind}/{name}")),
            Some((None, first, name)) if self.name.is_none() && cluster.namespace.is_none() => {
                namespace = Some(first);
                Some(format!("Pod/{name}"))
            }
            Some((None, first, _)) => {
                bail!(
                    "{first:?} is not pod, deploy, sts, ds, rs, job or cronjob; for another kind, use -l"
                )
            }
        };
        let mut params = selecting(self.selector.as_deref());
        let pod_name = wanted.as_deref().and_then(|it| it.strip_prefix("Pod/"));
        params.field_selector = pod_name.map(|name| format!("metadata.name={name}"));
        let jobs = match wanted.as_deref().and_then(|it| it.strip_prefix("CronJob/")) {
            Some(name) => workload::jobs_of(cluster, namespace, name).await,
            None => Vec::new(),
        };
        let keep = |pod: Pod| {
            let name = format!("{}/{}", pod.namespace()?, pod.name_any());
            let lineage = workload::lineage(&pod);
            let is_its = |[namespace, job]: &[String; 2]| {
                pod.metadata.namespace.as_ref() == Some(namespace) && lineage.contains(job)
            };
            let is_wanted = wanted.iter().all(|it| lineage.contains(it)) || jobs.iter().any(is_its);
            is_wanted.then_some((pod.spec?.node_name.unwrap_or_default(), name))
        };
        let pods = cluster.pods(namespace, params, keep).await?;
        ensure!(
            !pods.is_empty(),
            "found no pod for {} in {}; see `kubectl get pods`, name a namespace with -n, or add --image for an image",
            wanted.as_deref().or(self.selector.as_deref()).unwrap_or_default(),
            namespace.map_or("any namespace".into(), |it| format!("the namespace {it}"))
        );
        Ok(pods)
    }
}

/// Whether no pod or workload can be written so.
fn is_image(target: &str) -> bool {
    let has_host = target.split_once('/').is_some_and(|(first, rest)| {
        workload::kind_named(first).is_none() && (first.contains('.') || rest.contains('/'))
    });
    has_host || target.contains([':', '@']) || target.parse::<ImageId>().is_ok()
}

impl Explained {
    /// Pods with the same verdicts for the same reasons are shown once, unless `is_wide`.
    fn print(&self, is_wide: bool) -> io::Result<()> {
        let gist = |it: &OnNode| {
            let containers = it.pod.containers.iter();
            let verdicts = containers.map(|c| {
                (
                    [&c.image, &c.verdict, &c.reason].map(String::clone),
                    c.fix.clone(),
                    c.replacement.clone(),
                )
            });
            (it.pod.namespace.clone(), it.pod.mode.clone(), Vec::from_iter(verdicts))
        };
        let mut groups = Vec::<(&OnNode, Vec<&str>)>::new();
        for each in &self.pods {
            match groups.iter_mut().find(|(first, _)| !is_wide && gist(first) == gist(each)) {
                Some((_, alike)) => alike.push(&each.pod.name),
                None => groups.push((each, Vec::new())),
            }
        }
        for (index, (first, alike)) in groups.iter().enumerate() {
            if index > 0 {
                heading("")?;
            }
            print_pod(&first.pod)?;
            field("node", &first.node)?;
            if !alike.is_empty() {
                field(
                    "alike",
                    format_args!("{}: {}", count(alike.len(), "more pod"), listed(alike)),
                )?;
            }
        }
        if !self.not_started.is_empty() {
            heading(format_args!(
                "No node is trying to start these, so pullproof has not judged them: {}",
                listed(&self.not_started)
            ))?;
        }
        Ok(())
    }
}
