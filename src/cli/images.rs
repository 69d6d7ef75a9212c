use super::fields::short_id;
use super::locate::{Locate, Source};
use super::output::{OutputArgs, Table, print_json};
use crate::proto::admin as api;

/// List every image on the node: open, restricted or exempt, and why
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  pullproof images\n  pullproof images -o json | jq '.images[] | select(.reason == \"preloaded\") | .names'"
)]
pub struct ImagesArgs {
    #[command(flatten)]
    locate: Locate,
    #[command(flatten)]
    output: OutputArgs,
}

impl ImagesArgs {
    pub async fn run(self) -> anyhow::Result<()> {
        let reply = match self.locate.source()? {
            Source::Daemon(mut daemon) => daemon.images(api::ImagesRequest {}).await?.into_inner(),
            Source::Files(files) => files.images(),
        };
        if self.output.is_json() {
            print_json(&reply)?;
            return Ok(());
        }
        let mut table = Table::new(["IMAGE", "ID", "STANDING", "PROOFS", "NEXT EXPIRY", "WHY"]);
        for image in &reply.images {
            table.row([
                image.names.first().map_or("<none>", String::as_str),
                short_id(&image.id),
                &image.standing,
                &image.proofs.len().to_string(),
                image.next_expiry.as_deref().unwrap_or("-"),
                &image.why,
            ]);
        }
        table.print()?;
        Ok(())
    }
}
