use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;

use super::locate::Locate;
use super::output::{OutputArgs, print_json};
use crate::config::{Config, DEFAULT_PATH};

#[derive(clap::Subcommand)]
pub enum ConfigCommand {
    /// Say whether a configuration file is valid, before a reload
    #[command(after_help = "Example:\n  pullproof config check && systemctl reload pullproof")]
    Check {
        /// [default: /etc/pullproof/config.yaml]
        file: Option<PathBuf>,
        /// The same as FILE
        #[arg(long, value_name = "FILE", env = "PULLPROOF_CONFIG")]
        config: Option<PathBuf>,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Print every setting: the running daemon's, or else the file's
    #[command(after_help = "Example:\n  pullproof config show -o json")]
    Show {
        #[command(flatten)]
        locate: Locate,
        #[command(flatten)]
        output: OutputArgs,
    },
}

impl ConfigCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Check { file, config, output } => {
                let path = file.or(config).unwrap_or(DEFAULT_PATH.into());
                let checked = Config::load(&path).map_err(anyhow::Error::from);
                let checked =
                    checked.and_then(|c| c.validate().with_context(|| path.display().to_string()));
                if output.is_json() {
                    let error = checked.as_ref().err().map(|error| format!("{error:#}"));
                    print_json(&serde_json::json!({ "valid": error.is_none(), "error": error }))?;
                } else if checked.is_ok() {
                    writeln!(io::stdout(), "{} is valid", path.display())?;
                }
                checked?;
            }
            Self::Show { locate, output } => {
                let (config, is_live) = locate.settings().await?;
                if output.is_json() {
                    print_json(&config)?;
                } else {
                    let source = if is_live {
                        "the running daemon"
                    } else {
                        "the file; no daemon is running"
                    };
                    write!(
                        io::stdout(),
                        "# From {source}.\n{}",
                        serde_saphyr::to_string(&config)?
                    )?;
                }
            }
        }
        Ok(())
    }
}
