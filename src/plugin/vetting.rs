//! Catches the order that was not meant, before it is given.

use anyhow::{bail, ensure};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;

use super::cluster::{Cluster, READ, cannot};
use crate::image::RepositoryPattern;
use crate::orders::{Action, Order};
use crate::policy::is_namespace;
use crate::terminal::output::note;

const LONGEST: SignedDuration = SignedDuration::from_hours(7 * 24);

pub async fn vet(cluster: &Cluster, order: &Order) -> anyhow::Result<()> {
    if let Action::Allow { repository: wide @ RepositoryPattern::Below(prefix), .. } = &order.action
    {
        ensure!(
            prefix.matches('/').count() > 1,
            "{wide} is every image of that registry; name a repository or a folder, or add --force"
        );
    }
    ensure!(
        order.until.is_none_or(|until| until.duration_since(order.given) <= LONGEST),
        "this would weaken the nodes for over 7 days; give a shorter --for, put what is meant to \
         last in the chart's values, or add --force"
    );
    // What cannot be a namespace's name gets a better message from the order's own check.
    let Some(name) = order.namespace().filter(|it| is_namespace(it)) else { return Ok(()) };
    match Api::<Namespace>::all(cluster.client.clone()).get_metadata_opt(name).await {
        Ok(Some(_)) => {}
        Ok(None) => bail!(
            "there is no namespace {name:?}; see `kubectl get namespaces`, or add --force if it is \
             yet to be created"
        ),
        // In an emergency, that must not hold the order up.
        Err(error) => note(cannot("check that the namespace exists", READ)(error)),
    }
    Ok(())
}
