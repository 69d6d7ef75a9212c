//! Asks many nodes at once, and keeps count of those that did not answer.

use std::collections::BTreeMap;
use std::error::Error;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures_util::{StreamExt, stream};
use http::{Request, Response, Uri};
use hyper::body::Incoming;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use serde::Serialize;
use tokio::time::timeout;
use tonic::body::Body;
use tonic::{Code, Status};
use tower::util::BoxCloneSyncService;

use super::cluster::{Cluster, READ, cannot};
use super::nodes::{Reader, Target};
use crate::config::Period;
use crate::proto::admin::installer_client::InstallerClient;
use crate::proto::admin::reading_client::ReadingClient;
use crate::terminal::output::{answer, listed, note, partial};

/// The ports are as in the chart. Each connection takes a file descriptor, and macOS gives a program 256.
const DAEMONS: Route = Route { port: 9479, at_once: 200 };
const INSTALLERS: Route = Route { port: 9480, at_once: 40 };
const READER_POD: &str = "pullproof-reader-*";
const MAX_REPLY_BYTES: usize = 256 << 20;
/// For a node that still answers pings.
const LONGEST_WORK: Duration = Duration::from_mins(10);

pub type Client = ReadingClient<Channel>;
pub type Installer = InstallerClient<Channel>;
type Channel = BoxCloneSyncService<Request<Body>, Response<Incoming>, hyper::Error>;

#[derive(Clone, Copy)]
struct Route {
    port: u16,
    at_once: usize,
}

pub struct Answers<T> {
    pub by_node: BTreeMap<String, T>,
    pub absent: Absent,
}

/// The nodes that an answer does not cover.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Absent {
    /// These should have answered.
    pub missing: Vec<Absence>,
    pub left_out: Vec<Absence>,
}

#[derive(Serialize)]
pub struct Absence {
    pub node: String,
    pub why: String,
}

pub async fn ask<T>(
    cluster: &Cluster,
    targets: Vec<Target>,
    question: impl AsyncFn(Client, &str) -> Result<T, Status>,
) -> Answers<T> {
    ask_by(DAEMONS, cluster, targets, async |it, node| question(client(it), node).await).await
}

pub async fn ask_installers<T>(
    cluster: &Cluster,
    targets: Vec<Target>,
    question: impl AsyncFn(Installer, &str) -> Result<T, Status>,
) -> Answers<T> {
    let installer =
        |it| Installer::with_origin(it, origin()).max_decoding_message_size(MAX_REPLY_BYTES);
    ask_by(INSTALLERS, cluster, targets, async |it, node| question(installer(it), node).await).await
}

async fn ask_by<T>(
    route: Route,
    cluster: &Cluster,
    targets: Vec<Target>,
    question: impl AsyncFn(Channel, &str) -> Result<T, Status>,
) -> Answers<T> {
    let mut answers = Answers { by_node: BTreeMap::new(), absent: Absent::default() };
    let mut pods = Vec::new();
    for Target { node, reader } in targets {
        match reader {
            Reader::Pod(pod) => pods.push((node, pod)),
            Reader::Missing(why) => answers.absent.missing.push(Absence { node, why }),
            Reader::LeftOut(why) => answers.absent.left_out.push(Absence { node, why: why.into() }),
        }
    }
    let ask_one = async |node: &str, pod: &str| {
        let client = open(cluster, pod, route.port, cluster.timeout / 8).await?;
        let answer = timeout(LONGEST_WORK.max(cluster.timeout), question(client, node)).await;
        answer.context("it took too long")?.map_err(|status| describe(&status, cluster))
    };
    let asked = pods.iter().map(async |(node, pod)| (node.clone(), ask_one(node, pod).await));
    let mut asked = stream::iter(asked).buffer_unordered(route.at_once);
    while let Some((node, answer)) = asked.next().await {
        match answer {
            Ok(answer) => drop(answers.by_node.insert(node, answer)),
            Err(error) => answers.absent.missing.push(Absence { node, why: error.to_string() }),
        }
    }
    answers.absent.missing.sort_by(|a, b| a.node.cmp(&b.node));
    answers
}

/// A call fails once the daemon has not answered a ping in time, however long its work takes.
pub async fn connect(cluster: &Cluster, pod: &str, ping_every: Duration) -> anyhow::Result<Client> {
    open(cluster, pod, DAEMONS.port, ping_every).await.map(client)
}

fn client(channel: Channel) -> Client {
    Client::with_origin(channel, origin()).max_decoding_message_size(MAX_REPLY_BYTES)
}

fn origin() -> Uri {
    Uri::from_static("http://reader")
}

async fn open(
    cluster: &Cluster,
    pod: &str,
    port: u16,
    ping_every: Duration,
) -> anyhow::Result<Channel> {
    let pods = Api::<Pod>::namespaced(cluster.client.clone(), &cluster.access_namespace);
    let forwarder = timeout(cluster.timeout, pods.portforward(pod, &[port])).await;
    let forwarder = forwarder.map_err(|_| silence(cluster))?;
    // Without the pod's name, the nodes that fail alike are named together.
    let forwarder = forwarder.map_err(cannot("port-forward to its reader", READ));
    let mut forwarder = forwarder.map_err(|it| anyhow!(it.to_string().replace(pod, READER_POD)))?;
    let stream = forwarder.take_stream(port).context("the port-forward has no stream")?;
    let (sender, connection) = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(ping_every)
        .keep_alive_timeout(cluster.timeout - cluster.timeout / 8)
        .handshake(TokioIo::new(stream))
        .await?;
    tokio::spawn(async move {
        connection.await.ok();
        forwarder.abort();
    });
    let service = tower::service_fn(move |request| sender.clone().send_request(request));
    Ok(BoxCloneSyncService::new(service))
}

pub fn describe(status: &Status, cluster: &Cluster) -> anyhow::Error {
    match status.source().and_then(|cause| cause.downcast_ref::<hyper::Error>()) {
        Some(error) if error.is_timeout() => silence(cluster),
        Some(_) => anyhow!("the connection to its reader broke"),
        None if status.code() == Code::Unimplemented => {
            anyhow!("its pullproof is older than this plugin; upgrade the chart")
        }
        None => anyhow!(status.message().to_owned()),
    }
}

fn silence(cluster: &Cluster) -> anyhow::Error {
    anyhow!("it did not answer within {}", Period(cluster.timeout))
}

impl Absent {
    /// Names them on standard error, which keeps JSON whole.
    pub fn tell(&self) {
        for (why, nodes) in by_cause(&self.left_out) {
            note(format_args!("not covered, since {why}: {}", listed(&nodes)));
        }
        for (why, nodes) in by_cause(&self.missing) {
            note(format_args!("PARTIAL, without {}: {why}", nodes.join(", ")));
        }
    }

    pub fn exit_code(&self, is_yes: bool) -> ExitCode {
        if self.missing.is_empty() { answer(is_yes) } else { partial() }
    }
}

fn by_cause(absences: &[Absence]) -> BTreeMap<&str, Vec<&str>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    absences.iter().for_each(|it| groups.entry(it.why.as_str()).or_default().push(&*it.node));
    groups
}
