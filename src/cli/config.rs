use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;
use serde_json::json;

use super::locate::Locate;
use crate::config::{Config, DEFAULT_PATH};
use crate::terminal::format::OutputArgs;
use crate::terminal::output::{note, print_json};

#[derive(clap::Subcommand)]
pub enum ConfigCommand {
    /// Say whether a configuration file is valid, and warn of settings that mislead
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
                let loaded = Config::load_with_text(&path);
                let warnings = loaded.as_ref().map(|(_, text)| Config::warnings_in(text));
                let warnings = warnings.unwrap_or_default();
                let checked = loaded
                    .and_then(|(it, _)| it.validate().with_context(|| path.display().to_string()));
                if output.is_json() {
                    let error = checked.as_ref().err().map(|error| format!("{error:#}"));
                    let valid = error.is_none();
                    print_json(&json!({ "valid": valid, "error": error, "warnings": warnings }))?;
                } else if checked.is_ok() {
                    warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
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
