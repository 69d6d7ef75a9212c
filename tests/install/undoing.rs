use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::nodes::{self, KUBELET_CONFIG, OWN_UNIT};
use super::tree::{CONFIG, DROP_IN, RECORD, assert_contains, succeeded};

#[test]
fn uninstall_leaves_every_kind_of_node_byte_for_byte_as_it_was() {
    let private = nodes::by_hand();
    fs::set_permissions(private.path(OWN_UNIT), Permissions::from_mode(0o600)).unwrap();
    let own_service =
        nodes::kubeadm().with("/etc/systemd/system/pullproof.service", "# mine\n").with_link(
            "/etc/systemd/system/multi-user.target.wants/pullproof.service",
            "../pullproof.service",
        );
    for node in nodes::all().into_iter().chain([private, own_service]) {
        let before = node.snapshot();
        node.install(&[]);
        node.install(&["--mode", "enforce"]);
        node.uninstall();
        assert_eq!(node.snapshot(), before);
        assert_contains(&node.uninstall(), "not installed");
        assert_eq!(succeeded(node.run(&["uninstall", "--dry-run"])), "Nothing would change.\n");
    }
}

#[test]
fn uninstall_loses_nothing_that_the_operator_has_written_since() {
    let node = nodes::by_hand();
    let original = node.read(OWN_UNIT);
    node.install(&[]);
    node.append(CONFIG, "clusterName: mine\n");
    node.install(&[]);
    node.append(OWN_UNIT, "\r\nNice=5");
    node.append(DROP_IN, "# mine\n");
    node.uninstall();

    assert_eq!(node.read(OWN_UNIT), original + "\r\nNice=5");
    assert_contains(&node.read(CONFIG), "clusterName: mine");
    assert!(!node.path(DROP_IN).exists());
    assert_contains(&node.read(&format!("{DROP_IN}.edited")), "# mine");
}

#[test]
fn uninstall_never_leaves_a_kubelet_pointing_at_nothing() {
    let node = nodes::kubeadm();
    node.install(&[]);
    node.append(KUBELET_CONFIG, "imageServiceEndpoint: unix:///run/pullproof/pullproof.sock\n");
    node.assert_refuses(|node| node.run(&["uninstall"]), "at the runtime, restart it");
}

#[test]
fn uninstall_fails_on_a_node_that_was_set_up_by_hand() {
    let node = nodes::kubeadm();
    node.append(KUBELET_CONFIG, "imageServiceEndpoint: unix:///run/pullproof/pullproof.sock\n");
    node.assert_refuses(|node| node.run(&["uninstall"]), "at the runtime, restart it");
}

#[test]
fn install_keeps_the_edits_to_a_drop_in_that_it_writes_anew() {
    let node = nodes::kubeadm();
    node.install(&[]);
    let ours = node.read(DROP_IN);
    node.append(DROP_IN, "Nice=5\n");
    let output = node.try_install(&[]);
    assert_contains(&String::from_utf8_lossy(&output.stderr), "has been edited");
    assert_eq!(node.read(DROP_IN), ours);
    assert_eq!(node.read(&format!("{DROP_IN}.edited")), ours + "Nice=5\n");
}

#[test]
fn an_upgrade_moves_neither_socket() {
    let node = nodes::kubeadm();
    node.install(&[]);
    fs::write(node.outside("program"), "\x7fELF two").unwrap();
    let installed = node.read(CONFIG);
    let moved = installed.replace("containerd.sock", "other.sock");
    for edited in [installed + "listen: /run/other.sock\n", moved] {
        node.write(CONFIG, &edited);
        node.assert_refuses(|node| node.try_install(&["--upgrade-only"]), "cut the kubelet off");
    }
}

#[test]
fn uninstall_tells_the_ledger_that_it_will_miss_pulls_even_with_broken_settings() {
    let node = nodes::kubeadm().with(CONFIG, "stateDir: /srv/ledger\n");
    node.install(&[]);
    node.write("/srv/ledger/node.json", "{}");
    node.append(CONFIG, "[broken");
    node.uninstall();
    assert!(node.path("/srv/ledger/bypassed").exists());
    assert!(!node.path(DROP_IN).exists());
}

#[test]
fn uninstall_finds_its_files_when_the_record_is_lost() {
    let node = nodes::kubeadm();
    node.install(&[]);
    node.write(RECORD, "{");
    node.assert_refuses(|node| node.run(&["uninstall"]), "delete it and run this again");
    fs::remove_dir_all(node.path("/opt/pullproof")).unwrap();
    node.uninstall();
    assert!(node.snapshot().keys().all(|path| {
        !path.starts_with(node.path("/etc/systemd")) || path.symlink_metadata().unwrap().is_dir()
    }));
}

#[test]
fn an_install_that_cannot_write_the_kubelets_file_rolls_back() {
    let node = nodes::kubeadm().with("/etc/systemd/system/kubelet.service.d", "not a folder");
    node.assert_refuses(|node| node.try_install(&[]), "The change was rolled back");
}

#[test]
fn a_later_change_that_fails_halfway_goes_back_to_what_was_installed() {
    let node = nodes::kubeadm();
    node.install(&[]);
    fs::write(node.outside("program"), "\x7fELF two").unwrap();
    fs::remove_dir_all(node.path("/etc/systemd/system/kubelet.service.d")).unwrap();
    node.write("/etc/systemd/system/kubelet.service.d", "not a folder");
    node.assert_refuses(|node| node.try_install(&["--mode", "enforce"]), "was rolled back");
}

#[test]
fn an_interrupted_install_can_be_finished_or_undone() {
    let node = nodes::kubeadm();
    let before = node.snapshot();
    let interrupt = || {
        node.write(RECORD, &node.read(RECORD).replace("\"installed\"", "\"partial\""));
        [DROP_IN, CONFIG].iter().for_each(|path| fs::remove_file(node.path(path)).unwrap());
        fs::remove_file(node.path("/opt/pullproof/last-good.yaml")).unwrap();
    };
    node.install(&[]);
    let whole = node.snapshot();
    interrupt();
    node.install(&[]);
    assert_eq!(node.snapshot(), whole);
    interrupt();
    node.uninstall();
    assert_eq!(node.snapshot(), before);
}
