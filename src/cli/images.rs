use super::locate::{Locate, Source};
use crate::proto::admin as api;
use crate::terminal::csv::print_csv;
use crate::terminal::explain::describe_access;
use crate::terminal::format::{Format, SheetArgs};
use crate::terminal::output::{listed, section, short_id};

/// List every image on the node: open, restricted or exempt, and why
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  pullproof images\n  pullproof images -o json | jq '.images[] | select(.reason == \"preloaded\") | .names'"
)]
pub struct ImagesArgs {
    #[command(flatten)]
    locate: Locate,
    #[command(flatten)]
    output: SheetArgs,
}

impl ImagesArgs {
    pub async fn run(self) -> anyhow::Result<()> {
        let reply = match self.locate.source()? {
            Source::Daemon(mut daemon) => daemon.images(api::ImagesRequest {}).await?.into_inner(),
            Source::Files(files) => files.images(),
        };
        let header = ["image", "imageId", "standing", "proofs", "nextExpiry", "why", "mayBeUsedIn"];
        let row = |it: &api::Image| row(it, &it.id, describe_access(&it.access).join(", "));
        let csv = || print_csv(header, reply.images.iter().map(row));
        Ok(self.output.print_sheet(&reply, || print(&reply, *self.output), csv)?)
    }
}

fn row(image: &api::Image, id: &str, access: String) -> [String; 7] {
    [
        image.names.first().map_or("<none>", String::as_str).into(),
        id.into(),
        image.standing.clone(),
        image.proofs.len().to_string(),
        image.next_expiry.clone().unwrap_or_default(),
        image.why.clone(),
        access,
    ]
}

fn print(reply: &api::ImagesReply, format: Format) -> std::io::Result<()> {
    let header = ["IMAGE", "ID", "STANDING", "PROOFS", "NEXT EXPIRY", "WHY", "MAY BE USED IN"];
    let row = |it: &api::Image| row(it, short_id(&it.id), listed(&describe_access(&it.access)));
    format.table(header, 6, reply.images.iter().map(row))?;
    if reply.images.iter().any(|image| image.origin_unknown) {
        section(
            "If you loaded an image whose origin cannot be told, and any pod may use it, run \
             `pullproof preload IMAGE`.",
        )?;
    }
    Ok(())
}
