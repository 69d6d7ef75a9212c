//! Changes to the node that could take pullproof out of the kubelet's path.

use super::{DROP_IN, GUARDED, USUAL_SETTINGS};
use crate::harness::{Cluster, eventually};
use crate::node::{NODE, private_image};

const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";
const CONTAINERD: &str = "unix:///run/containerd/containerd.sock";
const RESTART_KUBELET: &str = "systemctl daemon-reload && systemctl restart kubelet";

pub fn a_rewrite_by_kubeadm_leaves_us_in_the_path(cluster: &Cluster) {
    cluster.sh(&format!("echo '# not rewritten' >>{KUBELET_CONFIG}")).exits(0);
    cluster.rewrite_with_kubeadm();
    cluster.sh(&format!("grep 'not rewritten' {KUBELET_CONFIG}")).exits(1);
    cluster.sh(RESTART_KUBELET).exits(0);
    cluster.await_kubelet();
    cluster.assert_theft_fails("thief-after-kubeadm", GUARDED);
}

pub fn doctor_sees_an_endpoint_that_goes_past_us_and_its_pulls_are_not_exempt(cluster: &Cluster) {
    let (image, flag) = (private_image("bypassed"), "--image-service-endpoint");
    cluster.push(&image);
    let edit = format!("sed -i 's|{flag}=.*|{flag}={CONTAINERD}|' {DROP_IN}");
    cluster.sh(&format!("{edit} && {RESTART_KUBELET}")).exits(0);
    eventually("the kubelet connects", || {
        cluster.status(NODE)["daemon"]["kubelet"]["connected"] == true
    });
    let doctor = cluster.sh("pullproof doctor").exits(3).says("FAIL kubelet one of its endpoints");
    doctor.says(&format!("FAIL install {DROP_IN} is out of date"));
    let owner = cluster.pod("bypassed").create_with_login(&image);
    eventually("the pull has gone past us", || {
        cluster.sh("ctr --namespace k8s.io images list --quiet").has(&image)
    });
    owner.delete();

    cluster.run_installer("").says("the edits are kept");
    cluster.sh(&format!("rm {DROP_IN}.edited && pullproof doctor")).exits(0);
    cluster.assert_theft_fails("thief-of-bypassed", &image);
}

/// A second pullproof, with its mode off, stands in for a snapshotter: it passes the calls on, and
/// logs the pulls.
pub fn an_image_service_of_the_kubelets_own_stays_in_the_path(cluster: &Cluster) {
    let (image, service) = (private_image("served"), "unix:///run/images/images.sock");
    cluster.push(&image);
    let serve = format!(
        "echo {{}} >/run/images.yaml && systemd-run --unit images --service-type notify \
         /usr/bin/pullproof serve --config /run/images.yaml --mode off --listen {service} \
         --runtime-endpoint {CONTAINERD} --state-dir /run/images/state --audit-log /run/images/log \
         --kubeconfig none"
    );
    cluster.sh(&serve).exits(0);
    cluster.sh(&format!("echo 'imageServiceEndpoint: {service}' >>{KUBELET_CONFIG}")).exits(0);
    let doctor = cluster.sh("pullproof doctor").exits(3);
    doctor.says(&format!("FAIL install the kubelet's image service at {service} is left out"));

    cluster.run_installer("");
    cluster.pod("served").create_with_login(&image).assert_runs();
    cluster.sh("cat /run/images/log").says_in_one_line(&[&image, "\"pulled\""]);
    cluster.assert_theft_fails("thief-of-served", &image);

    cluster.rewrite_with_kubeadm();
    cluster.run_installer(&format!("--config-from {USUAL_SETTINGS}"));
    cluster.sh("systemctl stop images").exits(0);
}

pub fn the_guard_is_back_after_a_reboot(cluster: &Cluster) {
    cluster.reboot(NODE);
    cluster.await_kubelet();
    cluster.pod("owner-after-reboot").create_with_login(GUARDED).assert_runs();
    cluster.assert_theft_fails("thief-after-reboot", GUARDED);
    cluster.pod("web").assert_restarts_once();
}
