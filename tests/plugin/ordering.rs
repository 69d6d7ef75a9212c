use serde_json::{Value, json};

use super::fleet::{Fleet, ORDERS, assert_shows};
use crate::support::{Content, Pod, PullPolicy};

async fn logged(fleet: &Fleet, node: &str, reason: &str) -> String {
    let line = fleet.nodes[node].node.daemon.audit_line(|line| line["reason"] == reason).await;
    line["detail"].as_str().unwrap().into()
}

#[tokio::test]
async fn the_switch_holds_on_every_node_until_it_is_reset() {
    let fleet = Fleet::of(&["a", "b"], "").await;
    let receipt = fleet.json("mode off --for 30m --reason drill", 0).await;
    assert_eq!(receipt["confirmed"], json!(["a", "b"]));
    for node in ["a", "b"] {
        assert!(fleet.lets_in(node, "shop").await, "the context's namespace must not narrow it");
        assert_shows(&logged(&fleet, node, "order-applied").await, "by sam (drill)");
    }
    assert_shows(&fleet.run("status", 0).await.stdout, "off (by order until");
    assert_shows(&fleet.run("orders", 0).await.stdout, "mode off standing 2/2");

    assert_shows(&fleet.run("mode reset -n shop", 1).await.stderr, "reaches beyond");
    assert_shows(&fleet.run("mode reset", 0).await.stdout, "Confirmed by 2 of 2 nodes");
    assert!(!fleet.lets_in("a", "shop").await && !fleet.lets_in("b", "shop").await);
    assert_shows(&logged(&fleet, "b", "order-ended").await, "withdrawn: mode off");
    let log = fleet.nodes["a"].node.daemon.folder().join("courier.log");
    assert_eq!(std::fs::read_to_string(log).unwrap(), "", "a delivery that works is no news");
}

#[tokio::test]
async fn the_switch_can_be_for_one_namespace_or_some_nodes() {
    let fleet = Fleet::of(&["a", "b"], "").await;
    fleet.run("mode off --for 30m -n shop", 0).await;
    assert!(fleet.lets_in("b", "shop").await && !fleet.lets_in("b", "bank").await);
    let status = fleet.run("status", 0).await.stdout;
    assert_shows(&status, "enforce, off by order in shop");
    assert_shows(&status, "a, b: only some namespaces are enforced");

    assert_eq!(fleet.json("mode audit --for 30m -l pool=a", 0).await["confirmed"], json!(["a"]));
    assert!(fleet.lets_in("a", "bank").await && !fleet.lets_in("b", "bank").await);
}

#[tokio::test]
async fn an_order_outlasts_a_crash_and_a_reload_and_ends_on_time_without_the_api() {
    let mut fleet = Fleet::of(&["a"], "").await;
    let id = fleet.json("mode off --for 1h -n bank", 0).await["id"].clone();
    fleet.run("mode off --for 8s -n shop", 0).await;
    fleet.stop_courier("a").await;
    let file = fleet.daemon("a").state_dir().join("orders.json");
    let is_saved = || std::fs::read_to_string(&file).is_ok_and(|it| it.contains("\"shop\""));
    crate::support::eventually(is_saved).await;
    fleet.daemon("a").kill().await;
    fleet.daemon("a").start().await;
    fleet.daemon("a").signal(rustix::process::Signal::HUP);
    logged(&fleet, "a", "reloaded").await;
    assert!(fleet.lets_in("a", "bank").await);
    assert_shows(&fleet.daemon("a").ask(&["status"]).await.stdout, id.as_str().unwrap());

    assert_shows(&logged(&fleet, "a", "order-ended").await, "expired: mode off in namespace shop");
    assert!(!fleet.lets_in("a", "shop").await);
}

#[tokio::test]
async fn a_node_that_was_away_is_named_and_catches_up() {
    let mut fleet = Fleet::of(&["a", "b"], "").await;
    fleet.stop_courier("b").await;
    let exit = fleet.run("mode off --for 30m --request-timeout 3s", 4).await;
    assert_shows(&exit.stderr, "PARTIAL, without b: its installer pod has not passed this on");
    assert!(!fleet.lets_in("b", "shop").await);
    assert_shows(&fleet.run("status", 3).await.stdout, "b: the order mode-");
    assert_shows(&fleet.run("orders", 4).await.stderr, "is not confirmed by b");

    fleet.start_courier("b");
    logged(&fleet, "b", "order-applied").await;
    assert!(fleet.lets_in("b", "shop").await);
    fleet.run("orders", 0).await;
}

#[tokio::test]
async fn an_exemption_is_for_one_namespace_and_its_grants_end_with_it() {
    let fleet = Fleet::of(&["a"], "").await;
    let receipt =
        fleet.json("allow registry.test/team/app -n shop --for 1h --reason INC-1", 0).await;
    let it = &fleet.nodes["a"];
    let guest = it.pod("guest").namespace("shop");
    assert!(it.runs(&guest).await && !fleet.lets_in("a", "bank").await);
    it.node.daemon.audit_line(|line| line["reason"] == "allowed-by-order").await;
    assert_eq!(
        fleet.json("report -n shop", 0).await["withoutProof"][0]["reason"],
        "allowed-by-order"
    );

    fleet.run(&format!("withdraw {}", receipt["id"].as_str().unwrap()), 0).await;
    assert!(!it.runs(&guest).await, "it could still restart");
}

#[tokio::test]
async fn an_exemption_does_not_cover_an_image_that_only_bears_the_name() {
    let fleet = Fleet::of(&["a"], "").await;
    fleet.run("allow own.test/* -n shop --for 1h --reason x --force", 0).await;
    let (it, alias) = (&fleet.nodes["a"], "own.test/app:1");
    let own = it.node.runtime.registry("own.test");
    let login = own.user("olga", "olga-secret");
    let theirs = own.push("tool:1", &Content::new("tool"));
    assert!(it.runs(&Pod::new("puller", &theirs.name).credentials(&login)).await);
    assert!(it.runs(&Pod::new("guest", &theirs.name).namespace("shop")).await);

    it.node.runtime.side_load(alias, &crate::support::app_content());
    assert_eq!(it.node.runtime.image(alias), it.node.runtime.image(&it.app.name));
    assert!(!it.runs(&Pod::new("thief", alias).namespace("shop").policy(PullPolicy::Never)).await);
}

#[tokio::test]
async fn a_malformed_order_changes_nothing_and_status_names_it() {
    let fleet = Fleet::of(&["a"], "").await;
    let id = fleet.json("mode off --for 1h -n shop", 0).await["id"].as_str().unwrap().to_owned();
    let order = &fleet.api.get(ORDERS)["data"][&id];
    fleet.write_order(&id, order.as_str().unwrap().replace("namespace", "namspace"));
    assert_shows(&logged(&fleet, "a", "order-rejected").await, "unknown field `namspace`");
    assert!(fleet.lets_in("a", "shop").await && !fleet.lets_in("a", "bank").await);
    assert_shows(&fleet.run("status", 3).await.stdout, &format!("order {id} is MALFORMED"));
    assert_shows(&fleet.run("orders", 3).await.stdout, "malformed");

    fleet.run(&format!("withdraw {id}"), 0).await;
    assert!(!fleet.lets_in("a", "shop").await);
    assert_eq!(fleet.json("status", 0).await["malformedOrders"], json!({}));
}

#[tokio::test]
async fn a_mistaken_command_says_what_to_do_and_gives_no_order() {
    let fleet = Fleet::of(&["a"], "").await;
    std::fs::write(fleet.folder.path().join("empty.json"), r#"{"auths": {"r": "hunter2"}}"#)
        .unwrap();
    for (line, code, advice) in [
        ("mode off", 1, "--for 30m"),
        ("mode off --for 0", 1, "give it more time"),
        ("mode enforce --for 1h", 1, "config.mode=enforce"),
        ("mode off --for 1h --node z", 1, "no node \"z\""),
        ("mode off --for 1h -l pool=z", 1, "no node matches"),
        ("mode off --for 1h -n team-*", 1, "one namespace"),
        ("mode off --for 1h -n shop -A", 1, "contradict"),
        ("allow r.test/app --for 1h --reason x", 1, "with -n"),
        ("allow r.test/app:1 -n shop --for 1h --reason x", 2, "no tag"),
        ("allow r.test/app -n shop --for 1h", 2, "--reason"),
        ("mode off --for 1h -n shpo", 1, "no namespace \"shpo\""),
        ("allow r.test/app -n shpo --for 1h --reason x", 1, "no namespace \"shpo\""),
        ("allow r.test/* -n shop --for 1h --reason x", 1, "every image of that registry"),
        ("allow r.test/team/* -n shop --for 3650d --reason x", 1, "over 7 days"),
        ("mode off --for 8d", 1, "over 7 days"),
        ("test --image r.test/app:1 --secret gone", 1, "no Secret \"gone\" in from-context"),
        ("test --image R:: --secret gone", 1, "R::"),
        ("revoke", 2, "required"),
        ("revoke --repository r.test/app -n shop", 1, "every namespace"),
        ("revoke --secret gone", 1, "Secret from-context/gone"),
        ("revoke --docker-config empty.json", 1, "no credentials"),
        ("withdraw mode-0", 1, "no order"),
        ("status --context other", 1, "--context"),
    ] {
        let exit = fleet.run(line, code).await;
        assert_shows(&exit.stderr, advice);
        assert!(!exit.stderr.contains("hunter2"));
    }
    assert_eq!(fleet.json("orders", 0).await["orders"], Value::Array(Vec::new()));
}

#[tokio::test]
async fn a_second_reset_names_the_node_that_the_first_did_not_reach() {
    let mut fleet = Fleet::of(&["a", "b"], "").await;
    fleet.run("mode off --for 30m", 0).await;
    fleet.stop_courier("b").await;
    fleet.run("mode reset --request-timeout 3s", 4).await;
    assert_shows(&fleet.run("mode reset", 4).await.stderr, "without b: it still holds mode-");
    fleet.start_courier("b");
    logged(&fleet, "b", "order-ended").await;
    fleet.run("mode reset", 0).await;
}

#[tokio::test]
async fn an_order_for_a_node_that_the_chart_leaves_out_is_not_confirmed() {
    let fleet = Fleet::of(&["a"], "").await;
    fleet.add_bare_node("spare", json!({"pullproof/exclude": "true"}));
    assert_shows(&fleet.run("mode off --for 30m --node spare", 4).await.stderr, "without spare");
}

#[tokio::test]
async fn the_report_names_what_ran_while_a_namespace_was_off() {
    let fleet = Fleet::of(&["a"], "").await;
    fleet.run("report", 0).await;
    fleet.run("mode off --for 30m -n shop", 0).await;
    logged(&fleet, "a", "order-applied").await;
    assert!(fleet.lets_in("a", "shop").await);
    fleet.nodes["a"].node.daemon.audit_line(|line| line["reason"] == "unenforced").await;
    assert_shows(&fleet.run("report", 0).await.stdout, "Pod/thief 1 allowed unenforced");
}

#[tokio::test]
async fn a_held_node_is_shown_and_takes_the_switch_and_keeps_a_revocation_for_the_daemon() {
    let mut fleet = Fleet::of(&["a", "b"], "").await;
    fleet.daemon("a").set("--hold", "own").restart().await;
    let status = fleet.run("status", 3).await.stdout;
    assert_shows(&status, "enforce held");
    assert_shows(&status, "keeps crashing");
    assert!(!fleet.lets_in("a", "shop").await);

    assert_eq!(fleet.json("mode off --for 1h", 0).await["confirmed"], json!(["a", "b"]));
    assert!(fleet.lets_in("a", "shop").await);
    fleet.run("mode reset", 0).await;
    assert!(!fleet.lets_in("a", "shop").await);

    let exit = fleet.run("revoke --repository registry.test/team/app", 4).await;
    assert_shows(&exit.stderr, "without a: its daemon keeps crashing");
    fleet.daemon("a").unset("--hold").restart().await;
    let is_revoke =
        |line: &Value| line["detail"].as_str().is_some_and(|it| it.starts_with("revoke-"));
    fleet.daemon("a").audit_line(|line| line["reason"] == "order-applied" && is_revoke(line)).await;
    assert_eq!(fleet.daemon("a").ask_json(&["status"]).await["counts"]["proofs"], 0);
}

#[tokio::test]
async fn the_switch_does_not_wait_behind_a_revocation_that_waits_for_the_runtime() {
    let fleet = Fleet::of(&["a"], "").await;
    let runtime = &fleet.nodes["a"].node.runtime;
    let holds = Vec::from_iter((0..64).map(|_| runtime.hold_next("ListImages")));
    fleet.run("revoke --preloaded --request-timeout 1s", 4).await;
    fleet.run("mode off --for 1h", 0).await;
    assert_shows(&fleet.run("orders", 4).await.stdout, "mode off standing 1/1");
    drop(holds);
}

#[tokio::test]
async fn status_lists_every_order_and_setting_that_weakens_a_node() {
    let config = "{exemptImages: [r.test/base/*], registries: {r.test: {verifyLayers: off}}}";
    let fleet = Fleet::of(&["a", "b"], config).await;
    fleet.run("allow r.test/* -n shpo --for 3650d --reason x --node b --force", 0).await;
    fleet.run("revoke --repository r.test/gone", 0).await;
    let status = fleet.run("status", 0).await.stdout;
    assert_shows(&status, "\n exemptImages: r.test/base/*\n exemptNamespaces: kube-system\n");
    assert_shows(&status, "registries.r.test.verifyLayers: off\n");
    assert_shows(&status, ": allow r.test/* in namespace shpo until ");
    assert_shows(&status, "(x) (on b)");
    assert!(!status.contains("revoke"), "{status}");
}
