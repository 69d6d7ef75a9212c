//! Whether the kubelet's calls come through us, now and after its next start.

use std::time::Duration;

use super::finding::{Check, Finding};
use crate::config::Config;
use crate::file_tree::Tree;
use crate::install::layout::Layout;
use crate::install::record::State;
use crate::install::settings::{self, CRIO_ENDING};
use crate::install::systemctl::Systemd;
use crate::install::{Record, Target, services};
use crate::proto::admin as api;

/// A kubelet asks for the image file system's size every 10 s.
const IMAGE_CALL: Duration = Duration::from_secs(15);

pub async fn through_us(config: &Config, daemon: &api::Daemon) -> Vec<Finding> {
    let runtime_state = daemon.runtime.clone().unwrap_or_default();
    let kubelet_state = daemon.kubelet.clone().unwrap_or_default();
    let mut findings = vec![runtime(&runtime_state)];
    if runtime_state.name.as_deref() == Some("cri-o") {
        findings.push(crio_socket(config));
    }
    findings.push(kubelet(config, &kubelet_state).await);
    findings
}

pub async fn at_next_start(config: &Config) -> Finding {
    let check = Check("install");
    let target = Target { tree: Tree::at("/"), systemd: Systemd::find().ok() };
    let installed = settings::installed(&target.tree);
    let is_this_daemon = installed.is_none_or(|installed| installed.listen == config.listen);
    let mut record = match Record::load(&target.tree) {
        Ok(Some(record)) if is_this_daemon => record,
        Ok(_) => {
            return check.warn(
                "not set up by `pullproof install`, so nothing is known of the next boot",
                "run `pullproof install`, or see to it that pullproof starts before the kubelet",
            );
        }
        Err(error) => return check.fail("the install record is unusable", error),
    };
    if record.state != State::Installed {
        return check
            .fail("a run was interrupted", "run `pullproof install` or `pullproof uninstall`");
    }
    let changes = match Layout::discover(&target, &record).await {
        Ok(layout) => match settings::image_service(&target.tree, &layout, config) {
            Some(service) if config.image_endpoint.is_none() => {
                let problem = format!("the kubelet's image service at {service} is left out");
                return check.fail(problem, "run `pullproof install`");
            }
            _ => layout.changes(&target.tree, &mut record, &config.listen),
        },
        Err(error) => Err(error),
    };
    match changes.as_deref() {
        Ok([]) => check.ok("the kubelet will come through at its next start"),
        Ok([change, ..]) => check.fail(
            format_args!(
                "{} is out of date: the kubelet would bypass pullproof, or miss a change to its command",
                change.path.display()
            ),
            "run `pullproof install`",
        ),
        Err(error) => check.fail(
            error.to_string().lines().next().unwrap_or_default(),
            "see what `pullproof install --dry-run` says",
        ),
    }
}

fn runtime(state: &api::RuntimeState) -> Finding {
    let check = Check("runtime");
    let [name, version] = [&state.name, &state.version].map(|text| text.as_deref().unwrap_or(""));
    let socket = state.socket.as_deref().unwrap_or("any usual socket");
    if state.up {
        return check.ok(format_args!("{name} {version} answers at {socket}"));
    }
    check.fail(format_args!("none answers at {socket}"), "start it, or correct runtimeEndpoint")
}

fn crio_socket(config: &Config) -> Finding {
    let check = Check("socket");
    if config.listen.0.ends_with(CRIO_ENDING) {
        return check.ok("its path tells the kubelet that it has CRI-O");
    }
    check.fail(
        format_args!("{} hides CRI-O from the kubelet, which then gets wrong stats", config.listen),
        format_args!("uninstall, set `listen: /run/pullproof/{CRIO_ENDING}`, and install again"),
    )
}

async fn kubelet(config: &Config, state: &api::KubeletState) -> Finding {
    let (check, listen) = (Check("kubelet"), &config.listen);
    let comes_through = async || services::kubelet_state(config).await.comes_through;
    if !state.connected {
        check.fail(
            "it is down or bypasses pullproof, so nothing is guarded",
            format_args!("run `pullproof install`, or point both its endpoints at {listen}"),
        )
    } else if state.comes_through || services::within(IMAGE_CALL, comes_through).await {
        check.ok("its runtime and image endpoints both come through")
    } else {
        check.fail(
            "one of its endpoints, most likely the image endpoint, bypasses pullproof",
            format_args!("run `pullproof install`, or set imageServiceEndpoint to {listen}"),
        )
    }
}
