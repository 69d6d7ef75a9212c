use rustix::process::Signal;

use super::{Pulled, command, json};
use crate::support::{Flavour, Node, eventually};

#[tokio::test]
async fn sighup_applies_a_good_file_and_keeps_the_old_settings_for_a_bad_one() {
    let mut it = Pulled::with_config("").await;
    it.node.daemon.config("\u{feff}# trusted\r\nexemptNamespaces: [ops-*]\r\n").signal(Signal::HUP);
    eventually(|| it.node.daemon.stderr().contains("reloaded")).await;
    assert!(it.runs(&it.pod("agent").namespace("ops-1")).await);

    it.node.daemon.config("mode: enforce\nexemptNamespace: []\n").signal(Signal::HUP);
    let complaint = r#"line 2: unknown key "exemptNamespace"; did you mean "exemptNamespaces"?"#;
    eventually(|| it.node.daemon.stderr().contains(complaint)).await;
    assert!(it.runs(&it.pod("agent").namespace("ops-2")).await);
    assert!(command(&it.node, &["status"]).await.stdout.contains(complaint));
    assert_eq!(json(&it.node, &["config", "show"]).await["exemptNamespaces"][0], "ops-*");
}

#[tokio::test]
async fn flags_beat_the_file() {
    let mut node = Node::new(Flavour::Containerd, 34);
    node.daemon
        .config("recheckPeriod: 7d\noutageGrace: 90m")
        .set("--recheck-period", "1h30m")
        .start()
        .await;
    let shown = json(&node, &["config", "show"]).await;
    assert_eq!(
        (shown["recheckPeriod"].as_str(), shown["outageGrace"].as_str()),
        (Some("1h30m"), Some("1h30m"))
    );
}

#[tokio::test]
async fn a_file_that_broke_since_the_start_still_leads_to_the_daemon() {
    let node = Node::start().await;
    let file = node.daemon.folder().join("broken.yaml");
    std::fs::write(&file, format!("listen: {}\nmode: [", node.daemon.socket().display())).unwrap();
    let file = file.to_str().unwrap();
    assert_eq!(node.daemon.run(&["config", "check", file]).await.status.code(), Some(1));
    assert!(node.daemon.run(&["mode", "off", "--config", file]).await.status.success());
}

#[tokio::test]
async fn bad_settings_stop_the_start_with_the_cause_and_the_fix() {
    for (flag, value, part) in [
        ("--recheck-period", "24", "such as 90m"),
        ("--recheck-period", "-1h", "such as 90m"),
        ("--policy", "Never", "NeverVerifyPreloadedImages"),
        ("--allowlist", "r.example/*", "NeverVerifyAllowlistedImages"),
        ("--runtime-endpoint", "tcp://127.0.0.1:1", "unix:///path"),
        ("--config", "/nonexistent.yaml", "cannot read the configuration file"),
        ("--state-dir", "/dev/null/state", "--state-dir"),
    ] {
        let mut node = Node::new(Flavour::Containerd, 34);
        node.daemon.set(flag, value);
        let exit = match node.daemon.try_start().await {
            Err(exit) => exit.stderr,
            // The socket opens before the ledger does.
            Ok(()) => (node.daemon.wait().await, node.daemon.stderr()).1,
        };
        assert!(exit.contains(part), "{flag}: {exit}");
    }
}

#[tokio::test]
async fn a_misleading_file_loads_and_check_and_doctor_warn_of_it() {
    let text =
        "revocations:\n- before: 2020-01-01T00:00:00Z\n  repository:\nexemptNamespaces: [ops]";
    let it = Pulled::with_config(text).await;
    let file = it.node.daemon.folder().join("config.yaml");
    let check = ["config", "check", file.to_str().unwrap()];
    let table = it.node.daemon.run(&check).await;
    assert!(table.status.success() && table.stdout.contains("is valid"), "{table:?}");
    let as_json = it.node.daemon.run(&[&check[..], &["-o", "json"]].concat()).await.stdout;
    for said in [table.stderr, as_json, command(&it.node, &["doctor"]).await.stdout] {
        for part in ["so it revokes everything", "leaves out kube-system"] {
            assert_eq!(said.matches(part).count(), 1, "{part} in {said}");
        }
    }
}
