use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;

#[derive(clap::Subcommand)]
pub enum ManualCommand {
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(pullproof completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Print the man page, or write one for every command into a folder
    #[command(after_help = "Example:\n  pullproof man /usr/local/share/man/man1")]
    Man { dir: Option<PathBuf> },
}

impl ManualCommand {
    pub fn run(self, mut cli: clap::Command) -> anyhow::Result<()> {
        let mut text = Vec::new();
        match self {
            Self::Completions { shell } => {
                clap_complete::generate(shell, &mut cli, "pullproof", &mut text)
            }
            Self::Man { dir: None } => clap_mangen::Man::new(cli).render(&mut text)?,
            Self::Man { dir: Some(dir) } => std::fs::create_dir_all(&dir)
                .and_then(|()| clap_mangen::generate_to(cli, &dir))
                .with_context(|| format!("cannot write the man pages into {}", dir.display()))?,
        }
        io::stdout().write_all(&text)?;
        Ok(())
    }
}
