//! The command line. `docs/commands.md` lists the commands and their exit codes.

mod audit;
mod config;
mod doctor;
mod explain;
mod fleet;
mod images;
mod install;
mod locate;
mod manual;
mod mode;
mod preload;
mod report;
mod revoke;
mod serve;
mod service;
mod status;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Lets a pod run a cached private image only once its own credentials are known to pull it
///
/// pullproof is a proxy between the kubelet and containerd or CRI-O. `serve` runs it; the other
/// commands talk to it, and those that only read also work while it is down.
#[derive(Parser)]
#[command(name = "pullproof", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  pullproof status
  pullproof explain shop/web-6d4b75cb6d-x2x7k
  pullproof audit tail -f --outcome refused

Exit codes: 0 success, 1 failure, 2 wrong usage, 3 the answer is no.";

#[derive(Subcommand)]
enum Command {
    Serve(Box<serve::ServeArgs>),
    Status(status::StatusArgs),
    Explain(explain::ExplainArgs),
    Images(images::ImagesArgs),
    /// Read the audit log
    Audit {
        /// The configuration file that names the log
        #[arg(long, value_name = "FILE", env = "PULLPROOF_CONFIG", global = true)]
        config: Option<PathBuf>,
        #[command(subcommand)]
        command: audit::AuditCommand,
    },
    Report(report::ReportArgs),
    Revoke(revoke::RevokeArgs),
    Preload(preload::PreloadArgs),
    Mode(mode::ModeArgs),
    /// Check or show the configuration
    #[command(subcommand)]
    Config(config::ConfigCommand),
    Install(install::InstallArgs),
    Uninstall(install::UninstallArgs),
    Doctor(doctor::DoctorArgs),
    /// What the systemd unit runs
    #[command(subcommand, hide = true)]
    Service(service::ServiceCommand),
    /// What the Helm chart's pods run
    #[command(subcommand, hide = true)]
    Fleet(fleet::FleetCommand),
    #[command(flatten)]
    Manual(manual::ManualCommand),
}

/// Runs the `pullproof` command with this process's arguments.
pub fn main() -> ExitCode {
    crate::terminal::run(Cli::parse().command.run())
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            // These answer a question, and their exit code says yes or no.
            Self::Status(args) => return args.run().await,
            Self::Explain(args) => return args.run().await,
            Self::Report(args) => return args.run(),
            Self::Doctor(args) => return args.run().await,
            Self::Fleet(command) => return command.run().await,

            Self::Serve(args) => args.run().await?,
            Self::Images(args) => args.run().await?,
            Self::Audit { config, command: audit::AuditCommand::Tail(args) } => args.run(config)?,
            Self::Revoke(args) => return args.run().await,
            Self::Preload(args) => args.run().await?,
            Self::Mode(args) => args.run().await?,
            Self::Config(command) => command.run().await?,
            Self::Install(args) => args.run().await?,
            Self::Uninstall(args) => args.run().await?,
            Self::Service(command) => command.run().await?,
            Self::Manual(command) => command.run(Cli::command())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_flags_do_not_contradict_each_other() {
        super::Cli::command().debug_assert();
    }
}
