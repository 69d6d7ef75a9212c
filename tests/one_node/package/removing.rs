//! Taking pullproof out.

use super::GUARDED;
use crate::harness::Cluster;
use crate::node::private_image;

pub fn uninstall_works_with_the_daemon_dead(cluster: &Cluster) {
    let folder = "/run/systemd/system/pullproof.service.d";
    let dead = "[Service]\nExecStart=\nExecStart=/usr/bin/false";
    cluster.sh(&format!("mkdir -p {folder} && echo '{dead}' >{folder}/dead.conf")).exits(0);
    cluster.sh("systemctl daemon-reload").exits(0);
    cluster.sh("systemctl restart pullproof").exits(1);
    cluster.sh(&format!("pullproof uninstall && rm -r {folder}")).exits(0);
    cluster.assert_stock_files();
    cluster.sh("test -e /run/pullproof/pullproof.sock").exits(1);
}

pub fn a_pull_made_while_uninstalled_is_not_exempt(cluster: &Cluster) {
    let image = private_image("meanwhile");
    cluster.push(&image);
    cluster.pod("meanwhile").create_with_login(&image).assert_runs().delete();
    cluster.run_installer("--mode enforce");
    cluster.assert_theft_fails("thief-of-meanwhile", &image);
}

pub fn removing_the_package_points_the_kubelet_back(cluster: &Cluster) {
    cluster.sh("dpkg --remove pullproof").exits(0);
    cluster.assert_stock_files();
    cluster.pod("owner-at-the-end").create_with_login(GUARDED).assert_runs();
}
