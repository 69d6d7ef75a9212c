//! The systemd units that run a kubelet.

use super::unit::Unit;
use super::{Record, Target, refusals};
use crate::file_tree::Tree;

pub const USUAL: [&str; 5] = [
    "k3s.service",
    "k3s-agent.service",
    "rke2-server.service",
    "rke2-agent.service",
    "kubelet.service",
];
const RANCHER: [&str; 2] = ["k3s", "rke2"];

/// Those that install can change. The scripts of k3s and RKE2 let the operator name the unit.
pub fn supported(tree: &Tree) -> Vec<String> {
    let mut renamed = Unit::mentioning(tree, &RANCHER);
    renamed.retain(|name| !USUAL.contains(&name.as_str()) && runs_rancher(tree, name));
    let usual = USUAL.into_iter().filter(|name| Unit::path(tree, name).is_some());
    usual.map(str::to_owned).chain(renamed).collect()
}

/// The unit that runs, or else one that is enabled, or else the first. Tells whether it runs.
pub async fn in_charge(target: &Target) -> Option<(String, bool)> {
    let tree = &target.tree;
    let refused = refusals::units().filter(|name| Unit::path(tree, name).is_some());
    let present = Vec::from_iter(supported(tree).into_iter().chain(refused.map(str::to_owned)));
    if let Some(systemd) = &target.systemd {
        for name in &present {
            if systemd.main_pid(name).await.is_some() {
                return Some((name.clone(), true));
            }
        }
    }
    let enabled = present.iter().find(|name| Unit::is_enabled(tree, name));
    Some((enabled.or(present.first())?.clone(), false))
}

/// The main process of the unit that runs this machine's kubelet.
pub async fn kubelet_pid() -> Option<u32> {
    let target = Target::new(None).ok()?;
    let (unit, _) = in_charge(&target).await?;
    target.systemd?.main_pid(&unit).await
}

fn runs_rancher(tree: &Tree, name: &str) -> bool {
    let Ok(unit) = Unit::read(tree, name, &Record::default()) else { return false };
    unit.commands.iter().any(|command| {
        let words = unit.expand(command);
        let program = words.first().and_then(|path| path.rsplit('/').next());
        program.is_some_and(|it| RANCHER.contains(&it))
            && words.iter().any(|word| word == "server" || word == "agent")
    })
}
