use super::locate::{Locate, Source};
use crate::proto::admin as api;
use crate::terminal::csv::{Column, print_csv};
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
        let csv = || print_csv(&reply.images, &COLUMNS);
        Ok(self.output.print_sheet(&reply, || print(&reply, *self.output), csv)?)
    }
}

const COLUMNS: [Column<api::Image>; 7] = [
    ("image", |it| it.names.first().map_or("<none>", String::as_str).into()),
    ("imageId", |it| it.id.clone()),
    ("standing", |it| it.standing.clone()),
    ("proofs", |it| it.proofs.len().to_string()),
    ("nextExpiry", |it| it.next_expiry().into()),
    ("why", |it| it.why.clone()),
    ("mayBeUsedIn", |it| describe_access(&it.access).join(", ")),
];

fn print(reply: &api::ImagesReply, format: Format) -> std::io::Result<()> {
    let header = ["IMAGE", "ID", "STANDING", "PROOFS", "NEXT EXPIRY", "WHY", "MAY BE USED IN"];
    let row = |it: &api::Image| {
        let [name, id, standing, proofs, expiry, why, _] = COLUMNS.map(|(_, cell)| cell(it));
        let access = listed(&describe_access(&it.access));
        [name, short_id(&id).into(), standing, proofs, expiry, why, access]
    };
    format.table(header, 6, reply.images.iter().map(row))?;
    if reply.images.iter().any(|image| image.origin_unknown) {
        section(
            "If you loaded an image whose origin cannot be told, and any pod may use it, run \
             `pullproof preload IMAGE`.",
        )?;
    }
    Ok(())
}
