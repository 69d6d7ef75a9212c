use super::locate::Locate;
use crate::config::Period;
use crate::proto::admin::{SetModeRequest, StatusRequest};
use crate::terminal::format::OutputArgs;
use crate::terminal::mode::describe_mode;
use crate::terminal::output::{heading, note};

/// Override the configured mode, at once and across restarts. `off` is the emergency exit
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  pullproof mode off --for 30m\n  pullproof mode enforce\n  pullproof mode reset"
)]
pub struct ModeArgs {
    /// `reset` returns to the configured mode
    #[arg(value_parser = ["enforce", "audit", "off", "reset"])]
    mode: String,
    /// End the override after this long, such as 30m or 7d
    #[arg(long = "for", value_name = "DURATION")]
    period: Option<Period>,
    #[command(flatten)]
    locate: Locate,
    #[command(flatten)]
    output: OutputArgs,
}

impl ModeArgs {
    pub async fn run(self) -> anyhow::Result<()> {
        let mode = Some(self.mode).filter(|mode| mode != "reset");
        let for_millis =
            self.period.map(|period| u64::try_from(period.0.as_millis())).transpose()?;
        anyhow::ensure!(mode.is_some() || for_millis.is_none(), "reset takes no --for");
        anyhow::ensure!(
            for_millis != Some(0),
            "--for 0 would end at once; leave it out for no end"
        );
        let mut daemon = self.locate.daemon_or_hold()?;
        let state = daemon.set_mode(SetModeRequest { mode, for_millis }).await?.into_inner();
        self.output.print(&state, || heading(format!("The mode is {}.", describe_mode(&state))))?;
        if state.current == "off"
            && let Ok(status) = daemon.status(StatusRequest {}).await
            && status.into_inner().daemon.and_then(|it| it.kubelet?.own_check).is_some()
        {
            note(
                "the kubelet's own credential check is still on, and may refuse pods; `pullproof \
                 explain NAMESPACE/POD` says whether it does",
            );
        }
        Ok(())
    }
}
