use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use serde::Serialize;
use tonic::{Response, Status};
use zeroize::Zeroizing;

use crate::config::SecretName;
use crate::credentials::keyring::credentials_in;
use crate::image::RepositoryPattern;
use crate::orders::{Action, Order, Revoke};
use crate::plugin::cluster::{Cluster, failed};
use crate::plugin::confirm::{self, Receipt};
use crate::plugin::nodes::NodeArgs;
use crate::plugin::readers::{self, Answers, Client};
use crate::plugin::store::Store;
use crate::proto::admin as api;
use crate::terminal::format::{Format, FormatArgs};
use crate::terminal::output::{heading, listed, note, partial, section};
use crate::terminal::revoke::{
    AT_THE_REGISTRY_TOO, note_missed_logins, print_images, read_docker_config,
};

/// A dry run is an order too, since credentials travel only in a Secret. This ends one that is left over.
const DRY_RUN_LASTS: Duration = Duration::from_mins(15);

/// End proofs, grants and grace on every node, and list the pods that used them
///
/// Running containers are not touched.
#[derive(clap::Args)]
#[command(
    group(clap::ArgGroup::new("what").required(true).multiple(true)
        .args(["repository", "secret", "docker_config", "unproven", "preloaded"])),
    after_help = "\
Examples:
  kubectl pullproof revoke --docker-config leaked.json --dry-run
  kubectl pullproof revoke --secret shop/registry
  kubectl pullproof revoke --repository 'registry.example/shop/*'"
)]
pub struct RevokeArgs {
    /// The credentials in this docker config, whichever Secrets hold copies; - is standard input
    #[arg(long, value_name = "FILE")]
    docker_config: Option<PathBuf>,
    /// Likewise the credentials that this Secret holds now, and all that nodes have seen in it
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    secret: Option<String>,
    /// Do not read the Secret. This misses the nodes on which only a copy of it was used
    #[arg(long, requires = "secret")]
    by_name_only: bool,
    /// Every image of a repository, or of a prefix that ends in /*
    #[arg(long)]
    repository: Option<RepositoryPattern>,
    /// The grants that pods got without proof: while they were not enforced, or before the install
    #[arg(long)]
    unproven: bool,
    /// Restrict every preloaded image
    #[arg(long)]
    preloaded: bool,
    /// Only show what would end
    #[arg(long)]
    dry_run: bool,
    /// Why, for the audit logs
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    nodes: NodeArgs,
    #[command(flatten)]
    format: FormatArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Revoked<'a> {
    #[serde(flatten)]
    receipt: Receipt<'a>,
    images: Vec<api::RevokedImage>,
    pods: Vec<User<'a>>,
    /// The nodes whose ended pods are not listed, and why.
    unlisted: BTreeMap<&'a str, &'a str>,
    /// The nodes whose logs do not reach back to every pod, and why.
    log_gaps: BTreeMap<&'a str, &'a BTreeSet<String>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct User<'a> {
    #[serde(flatten)]
    pod: api::User,
    node: &'a str,
    /// It is running, and has lost its grant.
    relies_on_it: bool,
}

struct Outcome {
    revoked: api::RevokeReply,
    users: Vec<api::User>,
    trouble: Option<String>,
    log_gaps: BTreeSet<String>,
}

impl RevokeArgs {
    pub async fn run(self, cluster: &Cluster) -> anyhow::Result<ExitCode> {
        let secret = self.secret_name(cluster)?;
        let file = match (&self.docker_config, &secret) {
            (Some(_), Some(_)) if !self.by_name_only => bail!(
                "one order carries one docker config; revoke the Secret and the file in two commands"
            ),
            (Some(path), _) => Some(read_docker_config(path)?),
            (None, Some(name)) if !self.by_name_only => Some(read_secret(cluster, name).await?),
            (None, _) => None,
        };
        let file = file.map(Zeroizing::new);
        file.as_ref().map(|file| credentials_in(file)).transpose().map_err(anyhow::Error::msg)?;

        let Self { repository, preloaded, unproven, dry_run, format, .. } = self;
        let credentials = file.is_some();
        let revoke = Revoke { repository, secret, credentials, preloaded, unproven, dry_run };
        let (store, nodes) = (Store::of(cluster), self.nodes.chosen(cluster).await?);
        let lasts = dry_run.then_some(DRY_RUN_LASTS);
        let draft = store.draft(Action::Revoke(revoke.clone()), lasts).await?;
        let order = Order { reason: self.reason, nodes, ..draft };
        let id = store.give(&order, file.as_deref().map(Vec::as_slice)).await?;
        let ask = async |node, _: &str| outcome(cluster, node, &id, &revoke).await;
        let answers = match confirm::targets(cluster, &id, &order).await {
            Ok(targets) => Ok(readers::ask(cluster, targets, ask).await),
            Err(error) => Err(error),
        };
        if dry_run {
            store.withdraw(&[(id.clone(), Ok(order.clone()))].into()).await?;
        }

        let answers = answers?;
        let revoked = Revoked::new(Receipt::new(&id, &order, &answers), &answers);
        format.print(&revoked, || revoked.print(dry_run, *format))?;
        if let Some(name) = revoke.secret.as_ref().filter(|_| self.docker_config.is_none()) {
            note(format_args!(
                "copies of what {name} {} are not covered; revoke that with --docker-config",
                if self.by_name_only { "holds" } else { "held before its last change" }
            ));
        }
        if let Some(first) = revoked.log_gaps.values().find_map(|gaps| gaps.first()) {
            note(format_args!(
                "PARTIAL list of ended pods on {}; for example, {first}",
                listed(&Vec::from_iter(revoked.log_gaps.keys()))
            ));
        }
        for (node, why) in &revoked.unlisted {
            note(format_args!("PARTIAL list of pods on {node}: {why}"));
        }
        let from_file = file.filter(|_| self.docker_config.is_some());
        let has_all_logins = !from_file.is_some_and(|file| note_missed_logins(&file));
        answers.absent.tell();
        let is_whole = has_all_logins && revoked.unlisted.is_empty() && revoked.log_gaps.is_empty();
        Ok(if is_whole { answers.absent.exit_code(true) } else { partial() })
    }

    fn secret_name(&self, cluster: &Cluster) -> anyhow::Result<Option<SecretName>> {
        let is_bare = self.secret.as_ref().is_some_and(|name| !name.contains('/'));
        ensure!(
            is_bare || cluster.namespace.is_none(),
            "a revocation holds in every namespace; leave out -n"
        );
        let namespace = cluster.namespace.as_deref().unwrap_or(cluster.client.default_namespace());
        let prefix = if is_bare { format!("{namespace}/") } else { String::new() };
        let name = self.secret.as_ref().map(|name| format!("{prefix}{name}").parse());
        name.transpose().map_err(|error: String| anyhow!(error))
    }
}

async fn read_secret(cluster: &Cluster, name: &SecretName) -> anyhow::Result<Vec<u8>> {
    let text = name.to_string();
    let (namespace, name) = text.split_once('/').unwrap_or_default();
    let secret = Api::<Secret>::namespaced(cluster.client.clone(), namespace).get(name).await;
    let secret = secret.map_err(|error| {
        let error = failed(&format!("read the Secret {text}, which is how its copies are found"))(error);
        anyhow!("{error}. Give its content with --docker-config in place of --secret, or add --by-name-only")
    })?;
    let mut data = secret.data.unwrap_or_default();
    let file = data.remove(".dockerconfigjson").or_else(|| data.remove(".dockercfg"));
    Ok(file.with_context(|| format!("{text} is not a pull secret; see `kubectl get secrets`"))?.0)
}

/// The audit log also tells of the pods that have ended, and of the Secret that each used.
async fn outcome(
    cluster: &Cluster,
    mut node: Client,
    id: &str,
    revoke: &Revoke,
) -> Result<Outcome, Status> {
    let api::OrderState { revoked, auth_hashes, .. } =
        confirm::applied(cluster, &mut node, id).await?;
    let trouble = revoked.is_none().then(|| "pullproof restarted there meanwhile".into());
    let (revoked, (users, log_gaps)) = (revoked.unwrap_or_default(), Default::default());
    let mut outcome = Outcome { revoked, users, trouble, log_gaps };
    let any = api::LogFilter::default;
    let filters = [
        (!auth_hashes.is_empty()).then(|| api::LogFilter { auth_hashes, ..any() }),
        revoke.secret.as_ref().map(|it| api::LogFilter { secret: Some(it.to_string()), ..any() }),
        revoke
            .repository
            .as_ref()
            .map(|it| api::LogFilter { image: Some(it.to_string()), ..any() }),
    ];
    for filter in filters.into_iter().flatten() {
        match node.users(filter).await.map(Response::into_inner) {
            Ok(reply) => {
                if reply.is_cut_short {
                    outcome.trouble = Some("there are too many; see `audit tail`".into());
                }
                for gap in reply.gaps {
                    // These are no fault of one node, and so are told once for all.
                    if ["starts-late", "mode-off"].contains(&gap.cause.as_str()) {
                        outcome.log_gaps.insert(gap.message);
                    } else {
                        outcome.trouble = Some(format!("in its audit log, {}", gap.message));
                    }
                }
                outcome.users.extend(reply.users);
            }
            Err(status) => outcome.trouble = Some(readers::describe(&status, cluster).to_string()),
        }
    }
    Ok(outcome)
}

impl<'a> Revoked<'a> {
    fn new(receipt: Receipt<'a>, answers: &'a Answers<Outcome>) -> Self {
        let (mut images, mut pods, mut unlisted) =
            (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        let gaps = answers.by_node.iter().map(|(node, it)| (node.as_str(), &it.log_gaps));
        let log_gaps = gaps.filter(|(_, gaps)| !gaps.is_empty()).collect();
        for (node, Outcome { revoked, users, trouble, .. }) in &answers.by_node {
            unlisted.extend(trouble.as_deref().map(|why| (node.as_str(), why)));
            for image in &revoked.images {
                let key =
                    (&image.repositories, &image.id, image.was_preloaded, &image.still_usable);
                let none = || api::RevokedImage { proofs: 0, grants: 0, ..image.clone() };
                let total = images.entry(key).or_insert_with(none);
                total.proofs += image.proofs;
                total.grants += image.grants;
            }
            let running = revoked.running_pods.iter().map(|it| api::User {
                namespace: it.namespace.clone(),
                name: it.name.clone(),
                uid: it.uid.clone(),
                ..api::User::default()
            });
            for pod in running.chain(users.iter().cloned()) {
                let relies_on_it = revoked.running_pods.iter().any(|it| it.uid == pod.uid);
                let key = (pod.namespace.clone(), pod.name.clone(), pod.uid.clone());
                pods.insert(key, User { pod, node, relies_on_it });
            }
        }
        let (images, pods) = (images.into_values().collect(), pods.into_values().collect());
        Self { receipt, images, pods, unlisted, log_gaps }
    }

    fn print(&self, is_dry_run: bool, format: Format) -> io::Result<()> {
        self.receipt.print(format)?;
        heading("")?;
        if self.images.is_empty() {
            let nodes = listed(&self.receipt.confirmed);
            heading(format_args!("No proof or grant matches on the nodes that answered: {nodes}"))?;
        } else {
            print_images(&self.images, is_dry_run)?;
        }
        if !self.pods.is_empty() {
            section(
                "These pods used it. Those that run on it go on, and need new proof to restart:",
            )?;
            let header = ["NAMESPACE", "POD", "NODE", "RUNS ON IT", "SOURCE", "LAST USE", "UID"];
            let row = |User { pod, node, relies_on_it }: &User| {
                let api::User { namespace, name, uid, source, last_seen } = pod.clone();
                let [source, last_seen] = [source, last_seen].map(Option::unwrap_or_default);
                let runs = if *relies_on_it { "yes" } else { "no" };
                [namespace, name, node.to_string(), runs.into(), source, last_seen, uid]
            };
            format.table(header, 6, self.pods.iter().map(row))?;
        }
        section(AT_THE_REGISTRY_TOO)
    }
}
