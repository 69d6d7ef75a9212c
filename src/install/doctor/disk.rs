//! Who can get at our files, and whether there is room for them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::finding::{Check, Finding};
use crate::admin;
use crate::config::{Config, DEFAULT_PATH};
use crate::install::paths::{BINARY, LAST_GOOD_BINARY};
use crate::proto::admin as api;

const LOW_MIB: u64 = 100;

pub fn permissions(config: &Config) -> Finding {
    let check = Check("permissions");
    let (any_access, writing) = ((0o077, "go="), (0o022, "go-w"));
    let rules = [
        (config.listen.0.clone(), any_access),
        (admin::socket_path(config), any_access),
        (config.state_dir.clone(), any_access),
        (config.audit_log.clone(), writing),
        (PathBuf::from(DEFAULT_PATH), writing),
        (PathBuf::from(BINARY), writing),
        (PathBuf::from(LAST_GOOD_BINARY), writing),
    ];
    let fixes = rules.iter().filter_map(|(path, (forbidden, mode))| {
        let found = path.metadata().ok()?;
        if found.uid() != 0 && found.uid() != rustix::process::geteuid().as_raw() {
            return Some(format!("chown root {}", path.display()));
        }
        (found.mode() & forbidden != 0).then(|| format!("chmod {mode} {}", path.display()))
    });
    let fixes: Vec<_> = fixes.collect();
    if fixes.is_empty() {
        return check.ok("other users cannot reach the sockets or the ledger, or change any file");
    }
    check.fail("other users can get at pullproof's files", fixes.join("; "))
}

pub fn space(config: &Config, daemon: Option<&api::Daemon>) -> Finding {
    let (check, folder) = (Check("disk"), config.state_dir.display());
    if daemon.is_some_and(|daemon| !daemon.ledger_is_saving) {
        let fix = format!("free space in {folder} and make it writable; the daemon's log has more");
        return check.fail("the ledger is not being saved", fix);
    }
    if let Some(lines) = daemon.map(|daemon| daemon.dropped_audit_lines).filter(|&lines| lines > 0)
    {
        let fix = format!("free space for {} and make it writable", config.audit_log.display());
        return check.warn(format_args!("{lines} audit lines were dropped"), fix);
    }
    for path in [&config.state_dir, &config.audit_log] {
        if let Some(free) = free_mib(path).filter(|&free| free < LOW_MIB) {
            let message = format!("only {free} MiB are free for {}", path.display());
            return check.warn(message, "free some space there");
        }
    }
    check.ok("there is room for the ledger and the audit log")
}

fn free_mib(path: &Path) -> Option<u64> {
    let found = path.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok())?;
    Some(found.f_bavail.saturating_mul(found.f_frsize) >> 20)
}
