use std::io;

use super::csv::{Column, print_csv};
use super::output::{field, heading, optional_field, section, short_id};
use crate::policy::Reason;
use crate::proto::admin as api;

pub const ONLY_THE_PRESENT: &str =
    "--since and --until are for an image; for a pod's past, use `audit tail --pod`";

pub fn is_refused(pod: &api::PodExplanation) -> bool {
    pod.containers.iter().any(|it| matches!(it.verdict.as_str(), "refused" | "would-refuse"))
}

pub fn print_pod(pod: &api::PodExplanation) -> io::Result<()> {
    heading(format_args!("pod {}/{} ({} mode)", pod.namespace, pod.name, pod.mode))?;
    if pod.containers.is_empty() {
        heading("The kubelet has not asked for any of its images yet.")?;
    }
    for container in &pod.containers {
        let name = container
            .container
            .as_ref()
            .map_or("a container".into(), |name| format!("container {name}"));
        let id = container.image_id.as_deref().map_or("not on the node", short_id);
        section(format_args!("{name}: {}", container.verdict))?;
        field("image", format_args!("{} ({id})", container.image))?;
        field("reason", format_args!("{}: {}", container.reason, container.why))?;
        optional_field("proof", container.proof.as_ref().map(describe_proof))?;
        let replacement = container.replacement.as_ref();
        optional_field("new pod", replacement.map(|it| format!("{}: {}", it.verdict, it.why)))?;
        optional_field("fix", container.fix.as_ref())?;
    }
    Ok(())
}

/// Each pod comes with its node's name.
pub fn print_pods_csv<'a>(
    pods: impl IntoIterator<Item = (&'a str, &'a api::PodExplanation)>,
) -> io::Result<()> {
    let rows = pods
        .into_iter()
        .flat_map(|(node, pod)| pod.containers.iter().map(move |it| (node, pod, it)));
    let columns: [Column<(&str, &api::PodExplanation, &api::ContainerExplanation)>; _] = [
        ("namespace", |(_, pod, _)| pod.namespace.clone()),
        ("pod", |(_, pod, _)| pod.name.clone()),
        ("node", |(node, ..)| node.to_string()),
        ("container", |(.., it)| it.container().into()),
        ("image", |(.., it)| it.image.clone()),
        ("verdict", |(.., it)| it.verdict.clone()),
        ("reason", |(.., it)| it.reason.clone()),
        ("why", |(.., it)| it.why.clone()),
        ("replacement", |(.., it)| it.replacement.clone().unwrap_or_default().verdict),
        ("fix", |(.., it)| it.fix().into()),
    ];
    print_csv(&Vec::from_iter(rows), &columns)
}

/// Each namespace, with its basis unless that is its own credentials.
pub fn describe_access(access: &[api::Access]) -> Vec<String> {
    let describe = |it: &api::Access| match it.basis == Reason::OwnCredentials.to_string() {
        true => it.namespace.clone(),
        false => format!("{} ({})", it.namespace, it.basis),
    };
    access.iter().map(describe).collect()
}

pub fn print_image(image: &api::Image) -> io::Result<()> {
    heading(format_args!("image {}: {}", short_id(&image.id), image.standing))?;
    field("reason", &image.why)?;
    optional_field("fix", image.fix.as_ref())?;
    image.names.iter().try_for_each(|name| field("name", name))?;
    field("may use", describe_access(&image.access).join(", "))?;
    image.proofs.iter().try_for_each(|proof| field("proof", describe_proof(proof)))?;
    image.pods.iter().try_for_each(|pod| field("granted", pod))
}

fn describe_proof(proof: &api::Proof) -> String {
    let who = match (proof.holder.as_str(), &proof.auth_hash) {
        ("pod", Some(hash)) if proof.secrets.is_empty() => format!("credentials {hash}"),
        ("pod", Some(hash)) => format!("credentials {hash} (Secret {})", proof.secrets.join(", ")),
        (_, Some(hash)) => format!("the node's credentials {hash}"),
        (_, None) => "no credentials".into(),
    };
    let expiry = match (proof.state.as_str(), &proof.expires) {
        ("ended", _) => "since denied or revoked".into(),
        (_, None) => "never expires".into(),
        ("fresh", Some(time)) => format!("expires {time}"),
        ("grace", Some(time)) => format!("expired {time}, good in an outage"),
        (_, Some(time)) => format!("expired {time}"),
    };
    format!("{who} pulled {} at {}; {expiry}", proof.repository, proof.at)
}
