use serde_json::{Value, json};

use super::fleet::{Fleet, ORDERS, ORDERS_SECRET, assert_shows};
use crate::support::{Content, Pod, api, eventually, soon};

fn leaked() -> Value {
    api::pull_secret("shop", "registry", "registry.test", "alice", "alice-secret")
}

/// Whether the password still starts a pod while the registry cannot be asked.
async fn still_counts(fleet: &Fleet, node: &str, image: &str) -> bool {
    let it = &fleet.nodes[node];
    it.node.registry.down();
    let runs = it.runs(&Pod::new("new", image).credentials(&it.alice)).await;
    it.node.registry.up();
    runs
}

#[tokio::test]
async fn leaked_credentials_end_on_every_node_for_every_repository_and_reach_no_disk() {
    let fleet = Fleet::of(&["a", "b"], "").await;
    let (a, b) = (&fleet.nodes["a"], &fleet.nodes["b"]);
    let tool = b.node.registry.push("other/tool:1", &Content::new("tool"));
    let copier = Pod::new("copier", &tool.name).namespace("bank").credentials(&b.alice);
    let bobs = a.pod("bobs").credentials(&a.node.registry.user("bob", "bob-secret"));
    assert!(b.runs(&copier).await && a.runs(&bobs).await);
    b.node.daemon.audit_line(|line| line["pod"]["name"] == "copier").await;
    b.node.kubelet.remove(&copier).await;
    let config = json!({"auths": {"anywhere": {"username": "alice", "password": "alice-secret"}}});
    std::fs::write(fleet.folder.path().join("leaked.json"), format!("\u{feff}{config}\r\n"))
        .unwrap();

    let dry = fleet.run("revoke --docker-config leaked.json --dry-run", 0).await.stdout;
    for part in ["Would revoke", "bank copier b no", "default owner a yes", "default owner b yes"] {
        assert_shows(&dry, part);
    }
    assert!(!dry.contains("bobs") && still_counts(&fleet, "b", &tool.name).await);
    assert_eq!([ORDERS, ORDERS_SECRET].map(|it| fleet.api.get(it)["data"].to_string()), ["{}"; 2]);

    fleet.run("revoke --docker-config leaked.json", 0).await;
    assert!(!still_counts(&fleet, "a", &a.app.name).await);
    assert!(!still_counts(&fleet, "b", &tool.name).await);
    a.node.registry.down();
    assert!(a.runs(&bobs).await);

    let mut search = std::process::Command::new("grep");
    search.args(["-rlsF", "-D", "skip", "-e", "alice-secret", "-e", "YWxpY2U6YWxpY2Utc2VjcmV0"]);
    let found = search.args([a, b].map(|it| it.node.daemon.folder())).output().unwrap();
    assert_eq!(found.status.code(), Some(1), "{found:?}");
    assert!(!fleet.api.get(ORDERS).to_string().contains("alice"));
}

#[tokio::test]
async fn a_secret_is_revoked_by_what_it_holds_and_a_repository_by_its_name() {
    for what in
        ["--secret shop/registry", "--secret registry -n shop", "--repository registry.test/team/*"]
    {
        let fleet = Fleet::of(&["a"], "").await;
        fleet.api.put(leaked());
        let revoked = fleet.json(&format!("revoke {what}"), 0).await;
        assert_eq!(revoked["order"]["action"]["revoke"]["credentials"], what.contains("--secret"));
        assert_eq!(
            (&revoked["images"][0]["proofs"], &revoked["pods"][0]["name"]),
            (&json!(1), &json!("owner"))
        );
        assert!(!still_counts(&fleet, "a", &fleet.nodes["a"].app.name).await, "{what}");
    }
}

#[tokio::test]
async fn a_node_that_was_down_revokes_when_it_is_back_and_only_once() {
    let mut fleet = Fleet::of(&["a"], "").await;
    let image = fleet.nodes["a"].app.name.clone();
    fleet.daemon("a").stop().await;
    let exit = fleet.run("revoke --repository registry.test/team/app", 4).await;
    assert_shows(&exit.stderr, "without a: pullproof is not running there");
    fleet.daemon("a").start().await;
    fleet.daemon("a").audit_line(|line| line["reason"] == "order-applied").await;
    assert_eq!(fleet.daemon("a").ask_json(&["status"]).await["counts"]["proofs"], 0);

    let it = &fleet.nodes["a"];
    assert!(it.runs(&it.pod("proven-anew").credentials(&it.alice)).await);
    let stored = fleet.daemon("a").state_dir().join("orders.json");
    eventually(|| std::fs::read_to_string(&stored).is_ok_and(|it| it.contains("revoke-"))).await;
    fleet.daemon("a").restart().await;
    // The second is delivered only after all of the first delivery has been carried out.
    for _ in 0..2 {
        fleet.run("mode audit --for 1m -n elsewhere", 0).await;
    }
    assert!(still_counts(&fleet, "a", &image).await);
}

#[tokio::test]
async fn a_revocation_whose_credentials_are_gone_is_malformed() {
    let fleet = Fleet::of(&["a"], "").await;
    let order =
        json!({"given": "2026-01-01T00:00:00Z", "action": {"revoke": {"credentials": true}}});
    fleet.write_order("bare", order);
    let daemon = &fleet.nodes["a"].node.daemon;
    daemon.audit_line(|line| line["reason"] == "order-rejected").await;
    assert_shows(&fleet.run("status", 3).await.stdout, "order bare is MALFORMED");
    assert!(still_counts(&fleet, "a", &fleet.nodes["a"].app.name).await);
}

#[tokio::test]
async fn a_revocation_is_confirmed_only_once_it_is_on_disk() {
    let fleet = Fleet::of(&["a"], "").await;
    let in_the_way = fleet.nodes["a"].node.daemon.state_dir().join("images/.staging");
    std::fs::create_dir(&in_the_way).unwrap();
    let exit = fleet.run("revoke --repository registry.test/team/app", 4).await;
    assert_shows(&exit.stderr, "a restart would undo this");
    fleet.run("orders", 4).await;

    std::fs::remove_dir(&in_the_way).unwrap();
    // Any delivery makes the node try again.
    fleet.run("mode audit --for 1m -n elsewhere", 0).await;
    soon(async { while !fleet.command("orders").output().await.unwrap().status.success() {} })
        .await;
}

#[tokio::test]
async fn preloaded_images_are_not_revoked_from_a_list_that_the_runtime_did_not_give() {
    let fleet = Fleet::of(&["a"], "").await;
    fleet.nodes["a"].node.runtime.fail("ListImages", tonic::Status::internal("broken"));
    let exit = fleet.run("revoke --preloaded --request-timeout 3s", 4).await;
    assert_shows(&exit.stderr, "it waits for the credentials, the runtime");
}

#[tokio::test]
async fn a_file_does_not_silently_take_the_place_of_a_secret() {
    let fleet = Fleet::of(&["a"], "").await;
    let exit = fleet.run("revoke --secret shop/registry --docker-config old.json", 1).await;
    assert_shows(&exit.stderr, "two commands");
}

#[tokio::test]
async fn a_hole_in_a_nodes_log_makes_the_list_of_pods_partial() {
    let mut fleet = Fleet::of(&["a"], "").await;
    let line = "revoke --repository registry.test/team/app --dry-run";
    assert!(!fleet.run(line, 0).await.stderr.contains("PARTIAL"));
    fleet.daemon("a").stop().await;
    let log = fleet.daemon("a").audit_log();
    std::fs::write(&log, std::fs::read_to_string(&log).unwrap() + "{\"time\": cut\n").unwrap();
    fleet.daemon("a").start().await;
    assert_shows(&fleet.run(line, 4).await.stderr, "PARTIAL list of pods on a: in its audit log");
}

#[tokio::test]
async fn a_revocation_that_is_withdrawn_while_it_waits_ends_nothing() {
    let fleet = Fleet::of(&["a"], "").await;
    let hold = fleet.nodes["a"].node.runtime.hold_next("ListImages");
    let order = json!({"given": "2026-01-01T00:00:00Z", "action": {"revoke": {"preloaded": true, "repository": "registry.test/*"}}});
    fleet.write_order("slip", order);
    hold.reached().await;
    fleet.run("withdraw slip", 0).await;
    hold.release().await;
    fleet.run("revoke --repository other.test/app", 0).await;
    assert!(still_counts(&fleet, "a", &fleet.nodes["a"].app.name).await);
}

#[tokio::test]
async fn logins_that_a_credential_helper_holds_are_named_as_missed() {
    let fleet = Fleet::of(&["a"], "").await;
    let login = json!({"username": "alice", "password": "alice-secret"});
    let config = json!({
        "auths": {"registry.test": login, "https://stored.test/v1/": {}},
        "credHelpers": {"helped.test": "ecr-login"},
        "credsStore": "desktop",
    });
    let file = fleet.folder.path().join("config.json");
    std::fs::write(&file, config.to_string()).unwrap();
    let missed = "the logins of helped.test, stored.test, the credsStore \"desktop\", so";
    let exit = fleet.run("revoke --docker-config config.json --dry-run", 4).await;
    assert_shows(&exit.stderr, missed);
    assert_shows(&exit.stdout, "Would revoke");
}
