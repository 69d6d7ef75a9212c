//! kubectl's usual flags, and the API server that they name.

use std::fmt::Debug;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::ListParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde::de::DeserializeOwned;

use crate::config::Period;

const PAGE: u32 = 500;
/// For an API server that falls silent. Each node has a shorter deadline of its own.
const API_DEADLINE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArgs {
    /// Only this namespace
    #[arg(short, long, global = true)]
    namespace: Option<String>,
    /// Every namespace. That is the default, except for `explain`, `allow` and `test`
    #[arg(short = 'A', long, global = true)]
    all_namespaces: bool,
    /// [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", global = true)]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME", global = true)]
    context: Option<String>,
    /// Act as this user
    #[arg(long = "as", value_name = "USER", global = true)]
    as_user: Option<String>,
    /// Act as a member of this group; needs --as
    #[arg(long, value_name = "GROUP", global = true)]
    as_group: Vec<String>,
    /// How long to wait for a node. Nodes are asked side by side
    #[arg(long, value_name = "DURATION", default_value = "8s", global = true)]
    request_timeout: Period,
    /// The chart's access.namespace, which holds the reader pods and the orders
    #[arg(
        long,
        value_name = "NAMESPACE",
        env = "PULLPROOF_ACCESS_NAMESPACE",
        default_value = "pullproof-access",
        global = true
    )]
    access_namespace: String,
}

pub struct Cluster {
    pub client: kube::Client,
    /// Only if `-n` named it. The context's namespace must not narrow a report or an order unseen.
    pub namespace: Option<String>,
    pub all_namespaces: bool,
    pub access_namespace: String,
    pub timeout: Duration,
}

impl ClusterArgs {
    /// The one that `-n` names.
    pub fn namespace(&self) -> anyhow::Result<Option<&str>> {
        anyhow::ensure!(
            !(self.all_namespaces && self.namespace.is_some()),
            "-n and -A contradict each other; give one of them"
        );
        Ok(self.namespace.as_deref())
    }

    pub async fn connect(&self) -> anyhow::Result<Cluster> {
        self.namespace()?;
        let mut config = self.load().await.map_err(|error| {
            anyhow!(
                "cannot use the kubeconfig: {error}; name another with --kubeconfig or --context"
            )
        })?;
        if self.as_user.is_some() || !self.as_group.is_empty() {
            config.auth_info.impersonate = self.as_user.clone();
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        // kubectl takes 0 for no limit.
        let timeout = Some(self.request_timeout.0).filter(|it| !it.is_zero());
        let timeout = timeout.unwrap_or(Duration::from_hours(24));
        config.connect_timeout = Some(timeout);
        config.read_timeout = Some(API_DEADLINE.max(timeout));
        Ok(Cluster {
            client: config.try_into().context("cannot use the kubeconfig")?,
            namespace: self.namespace.clone(),
            all_namespaces: self.all_namespaces,
            access_namespace: self.access_namespace.clone(),
            timeout,
        })
    }

    async fn load(&self) -> anyhow::Result<kube::Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..<_>::default() };
        let is_in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        Ok(match &self.kubeconfig {
            Some(file) => {
                kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?
            }
            None if is_in_pod && self.context.is_none() => kube::Config::infer().await?,
            None => kube::Config::from_kubeconfig(&options).await?,
        })
    }
}

impl Cluster {
    pub async fn pods<T>(
        &self,
        namespace: Option<&str>,
        params: ListParams,
        keep: impl Fn(Pod) -> Option<T>,
    ) -> anyhow::Result<Vec<T>> {
        let pods = match namespace {
            Some(namespace) => Api::<Pod>::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        };
        list(&pods, params, keep).await.map_err(cannot("list pods", READ))
    }

    pub fn chart_is_missing(&self) -> anyhow::Error {
        anyhow!(
            "the namespace {} does not have pullproof's readers and orders; install or upgrade the \
             Helm chart, or name its access.namespace with --access-namespace",
            self.access_namespace
        )
    }
}

/// A page at a time, so that only what `keep` makes of them is held.
pub async fn list<K: Clone + DeserializeOwned + Debug, T>(
    objects: &Api<K>,
    params: ListParams,
    keep: impl Fn(K) -> Option<T>,
) -> kube::Result<Vec<T>> {
    let (mut params, mut kept) = (params.limit(PAGE), Vec::new());
    loop {
        let page = objects.list(&params).await?;
        kept.extend(page.items.into_iter().filter_map(&keep));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(kept);
        }
    }
}

/// The chart's values that grant its two roles.
pub const READ: &str = "access.readers";
pub const ORDER: &str = "access.operators";

/// An API error, in the API server's own words, and who can lift a refusal.
pub fn cannot(action: &str, role: &str) -> impl Fn(kube::Error) -> anyhow::Error {
    move |error| match &error {
        kube::Error::Api(status) if status.code == http::StatusCode::FORBIDDEN => {
            anyhow!("{}; ask to be added to {role} in the chart's values", failed(action)(error))
        }
        _ => failed(action)(error),
    }
}

/// The same, for what none of the chart's roles allows.
pub fn failed(action: &str) -> impl Fn(kube::Error) -> anyhow::Error {
    move |error| match error {
        kube::Error::Api(status) => anyhow!("cannot {action}: {}", status.message),
        error => anyhow!("cannot {action}: {}", anyhow::Error::from(error).root_cause()),
    }
}

pub fn selecting(labels: Option<&str>) -> ListParams {
    ListParams { label_selector: labels.map(Into::into), ..ListParams::default() }
}
