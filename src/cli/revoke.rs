use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use super::locate::Locate;
use crate::proto::admin as api;
use crate::terminal::format::OutputArgs;
use crate::terminal::output::{heading, partial, section, short_id};
use crate::terminal::revoke::{
    AT_THE_REGISTRY_TOO, note_missed_logins, print_images, read_docker_config,
};

/// End proofs, grants and grace on this node, at once. Running containers are not touched
#[derive(clap::Args)]
#[command(
    group(clap::ArgGroup::new("one").args(["name", "image", "repository", "auth_hash", "docker_config", "all", "unproven"])),
    group(clap::ArgGroup::new("any").required(true).multiple(true)
        .args(["name", "image", "repository", "auth_hash", "docker_config", "all", "unproven", "preloaded"])),
    after_help = "\
Examples:
  pullproof revoke --docker-config leaked.json --dry-run
  pullproof revoke --image registry.example/shop/web:1.4
  pullproof revoke --repository 'registry.example/shop/*'
  pullproof revoke --preloaded"
)]
pub struct RevokeArgs {
    /// The same as --image
    #[arg(value_name = "IMAGE")]
    name: Option<String>,
    /// One image, by name or ID; if it was preloaded, it becomes restricted
    #[arg(long)]
    image: Option<String>,
    /// Likewise every image of a repository, or of a prefix that ends in /*
    #[arg(long)]
    repository: Option<String>,
    /// One set of credentials, as this node's audit log shows it
    #[arg(long, value_name = "HASH")]
    auth_hash: Option<String>,
    /// Every set of credentials in this docker config file; - is standard input
    #[arg(long, value_name = "FILE")]
    docker_config: Option<PathBuf>,
    /// Every proof and grant
    #[arg(long)]
    all: bool,
    /// The grants that pods got without proof: while they were not enforced, or before the install
    #[arg(long)]
    unproven: bool,
    /// Restrict every preloaded image
    #[arg(long)]
    preloaded: bool,
    /// Only show what would end
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    locate: Locate,
    #[command(flatten)]
    output: OutputArgs,
}

impl RevokeArgs {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let request = api::RevokeRequest {
            image: self.image.or(self.name),
            repository: self.repository,
            auth_hash: self.auth_hash,
            docker_config: self.docker_config.as_deref().map(read_docker_config).transpose()?,
            all: self.all,
            unproven: self.unproven,
            preloaded: self.preloaded,
            dry_run: self.dry_run,
        };
        let is_partial = request.docker_config.as_deref().is_some_and(note_missed_logins);
        let reply = self.locate.daemon()?.revoke(request).await?.into_inner();
        self.output.print(&reply, || print(&reply))?;
        anyhow::ensure!(
            reply.saved,
            "the revocation holds now, but is not all on disk yet and would not survive a crash. If \
             `pullproof status` warns of the ledger, free space in the state folder; if not, the \
             disk is slow, and the same command succeeds once it has caught up"
        );
        Ok(if is_partial { partial() } else { ExitCode::SUCCESS })
    }
}

fn print(reply: &api::RevokeReply) -> io::Result<()> {
    if reply.images.is_empty() {
        heading("Nothing on this node matches.")?;
    } else {
        print_images(&reply.images, reply.dry_run)?;
    }
    if !reply.running_pods.is_empty() {
        section(
            "These pods relied on it. They keep running, and need new proof to restart a container:",
        )?;
        for pod in &reply.running_pods {
            let id = short_id(&pod.image_id);
            heading(format_args!("  {}/{} ({id})", pod.namespace, pod.name))?;
        }
    }
    section(AT_THE_REGISTRY_TOO)
}
