use std::io;
use std::process::ExitCode;

use super::locate::{Locate, Source};
use super::output::{OutputArgs, answer, field, heading, optional_field, short_id};
use crate::proto::admin as api;

/// Say why a pod may or may not use its images, or who may use an image
///
/// Exits with 3 if a container is refused, or would be.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  pullproof explain shop/web-6d4b75cb6d-x2x7k\n  pullproof explain registry.example/shop/web:1.4"
)]
pub struct ExplainArgs {
    /// NAMESPACE/POD, or an image's name or ID
    target: String,
    /// Read the target as an image, even if a pod has that name
    #[arg(long)]
    image: bool,
    #[command(flatten)]
    locate: Locate,
    #[command(flatten)]
    output: OutputArgs,
}

impl ExplainArgs {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let request = api::ExplainRequest { target: self.target, is_image: self.image };
        let reply = match self.locate.source()? {
            Source::Daemon(mut daemon) => daemon.explain(request).await?.into_inner(),
            Source::Files(files) => files.explain(&request)?,
        };
        self.output.print(&reply, |reply| {
            reply.pod.iter().try_for_each(print_pod)?;
            reply.image.iter().try_for_each(print_image)
        })?;
        let mut containers = reply.pod.iter().flat_map(|pod| &pod.containers);
        let is_refused =
            containers.any(|c| matches!(c.verdict.as_str(), "refused" | "would-refuse"));
        Ok(answer(!is_refused))
    }
}

fn print_pod(pod: &api::PodExplanation) -> io::Result<()> {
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
        heading("")?;
        heading(format_args!("{name}: {}", container.verdict))?;
        field("image", format_args!("{} ({id})", container.image))?;
        field("reason", format_args!("{}: {}", container.reason, container.why))?;
        optional_field("proof", container.proof.as_ref().map(describe_proof))?;
        optional_field("fix", container.fix.as_ref())?;
    }
    Ok(())
}

fn print_image(image: &api::Image) -> io::Result<()> {
    heading(format_args!("image {}: {}", short_id(&image.id), image.standing))?;
    field("reason", &image.why)?;
    optional_field("fix", image.fix.as_ref())?;
    image.names.iter().try_for_each(|name| field("name", name))?;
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
