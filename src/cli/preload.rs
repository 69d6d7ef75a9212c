use std::io;

use super::locate::Locate;
use crate::proto::admin as api;
use crate::terminal::format::OutputArgs;
use crate::terminal::output::{heading, short_id};

/// Declare an image on this node preloaded, which by default lets any pod use it
///
/// For an image that you loaded, and that pullproof restricts because the runtime's store does not
/// show it as imported.
/// `pullproof revoke IMAGE` undoes this.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  pullproof preload registry.example/platform/agent:2.1")]
pub struct PreloadArgs {
    /// The image's name or ID
    image: String,
    #[command(flatten)]
    locate: Locate,
    #[command(flatten)]
    output: OutputArgs,
}

impl PreloadArgs {
    pub async fn run(self) -> anyhow::Result<()> {
        let request = api::PreloadRequest { image: self.image };
        let reply = self.locate.daemon()?.preload(request).await?.into_inner();
        self.output.print(&reply, || print(&reply))?;
        anyhow::ensure!(
            reply.saved,
            "the declaration holds now, but is not on disk and would not survive a restart; free \
             space in the state folder, and see that `pullproof status` no longer warns"
        );
        Ok(())
    }
}

fn print(reply: &api::PreloadReply) -> io::Result<()> {
    let Some(image) = &reply.image else { return Ok(()) };
    let (name, id) = (image.names.first().map_or("The image", String::as_str), short_id(&image.id));
    heading(format_args!("{name} ({id}) now counts as preloaded. It was {}.", reply.was))?;
    if let Some(fix) = &image.fix {
        return heading(format_args!("It is STILL RESTRICTED: {}. {fix}", image.why));
    }
    heading("Any pod on this node may use it.")?;
    if reply.was == "restricted" && !image.proofs.is_empty() {
        let undo = format!("To close it again, run `pullproof revoke {}`.", image.id);
        heading(format_args!(
            "Pods have pulled it with credentials, so it may be private. {undo}"
        ))?;
    }
    Ok(())
}
