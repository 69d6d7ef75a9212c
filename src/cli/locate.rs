//! The flags that say which daemon is meant. A default install needs none.

use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::admin::{self, Client, Files};
use crate::config::{self, Config, Endpoint};
use crate::proto::admin::ConfigRequest;

#[derive(clap::Args, Default)]
pub struct Locate {
    /// The YAML configuration file; flags beat it [default: /etc/pullproof/config.yaml, if there]
    #[arg(long, value_name = "FILE", env = "PULLPROOF_CONFIG")]
    config: Option<PathBuf>,
    /// The socket for the kubelet [default: unix:///run/pullproof/pullproof.sock]
    #[arg(long, value_name = "ENDPOINT")]
    listen: Option<Endpoint>,
    /// The ledger's folder [default: /var/lib/pullproof]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// A file, or `stdout` or `journald` [default: /var/log/pullproof/audit.log]
    #[arg(long, value_name = "FILE")]
    audit_log: Option<PathBuf>,
}

/// Where answers come from.
pub enum Source {
    Daemon(Box<Client>),
    Files(Box<Files>),
}

/// The log that the daemon writes.
pub fn audit_log(config: Option<PathBuf>) -> anyhow::Result<PathBuf> {
    Ok(Locate { config, ..Locate::default() }.load()?.audit_log)
}

impl Locate {
    /// The configuration file with these flags laid over it, not yet validated.
    pub fn load(&self) -> anyhow::Result<Config> {
        let usual =
            Some(Path::new(config::DEFAULT_PATH)).filter(|path| path.try_exists().unwrap_or(true));
        let file = self.config.as_deref().or(usual).map(Config::load).transpose()?;
        Ok(self.laid_over(file.unwrap_or_default()))
    }

    /// What may mislead in the configuration file.
    pub fn warnings(&self) -> Vec<String> {
        let path = self.config.as_deref().unwrap_or(Path::new(config::DEFAULT_PATH));
        Config::load_with_text(path).map(|(_, text)| Config::warnings_in(&text)).unwrap_or_default()
    }

    /// The running daemon's settings, or else the file's. Also tells which.
    pub async fn settings(&self) -> anyhow::Result<(Config, bool)> {
        let Some(mut daemon) = self.connect()? else { return Ok((self.load()?, false)) };
        let json = daemon.config(ConfigRequest {}).await?.into_inner().json;
        let config =
            serde_json::from_str(&json).context("the daemon is of another version; restart it")?;
        Ok((config, true))
    }

    /// The running daemon's log, or else the file's.
    pub async fn audit_log(&self) -> anyhow::Result<PathBuf> {
        match &self.audit_log {
            Some(named) => Ok(named.clone()),
            None => Ok(self.settings().await?.0.audit_log),
        }
    }

    /// For commands that only read.
    pub fn source(&self) -> anyhow::Result<Source> {
        if let Some(daemon) = self.connect()? {
            return Ok(Source::Daemon(daemon.into()));
        }
        let files = Files::read(self.load()?)?;
        crate::terminal::output::note("the daemon is not running; this is from its files");
        Ok(Source::Files(files.into()))
    }

    /// For commands that change something.
    pub fn daemon(&self) -> anyhow::Result<Client> {
        self.connect()?.map_or_else(|| self.nobody_listens(), Ok)
    }

    /// For the few commands that a held node answers.
    pub fn daemon_or_hold(&self) -> anyhow::Result<Client> {
        let socket = admin::socket_path(&self.lenient()?);
        admin::connect_to_daemon_or_hold(socket)?.map_or_else(|| self.nobody_listens(), Ok)
    }

    fn nobody_listens(&self) -> anyhow::Result<Client> {
        anyhow::bail!(
            "no daemon listens on {}; start it, or name it with --config or --listen",
            admin::socket_path(&self.load()?).display()
        )
    }

    fn connect(&self) -> anyhow::Result<Option<Client>> {
        admin::connect(&self.lenient()?)
    }

    /// A mistake in the file must not cut the operator off from a daemon that still runs.
    fn lenient(&self) -> anyhow::Result<Config> {
        let is_misnamed = self.config.as_ref().is_some_and(|path| !path.exists());
        self.load().or_else(|error| {
            let path = self.config.as_deref().unwrap_or(Path::new(config::DEFAULT_PATH));
            let defaults = Config::default();
            let listen = Config::listen_in(path).unwrap_or(defaults.listen);
            if is_misnamed { Err(error) } else { Ok(self.laid_over(Config { listen, ..defaults })) }
        })
    }

    fn laid_over(&self, config: Config) -> Config {
        Config {
            listen: self.listen.clone().unwrap_or(config.listen),
            state_dir: self.state_dir.clone().unwrap_or(config.state_dir),
            audit_log: self.audit_log.clone().unwrap_or(config.audit_log),
            ..config
        }
    }
}
