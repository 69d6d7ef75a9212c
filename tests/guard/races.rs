//! An answer that was on its way while something else happened.

use rustix::process::Signal;

use crate::commands::command;
use crate::support::{Credentials, Pod, PullPolicy, Pulled};

const EXPIRED: &str = "recheckPeriod: 1ns";

#[tokio::test]
async fn a_password_that_is_revoked_during_its_pull_or_check_starts_no_pod() {
    for policy in [PullPolicy::Always, PullPolicy::IfNotPresent] {
        for is_by_command in [true, false] {
            let Pulled { mut node, app, .. } = Pulled::with_config("").await;
            let bob = node.registry.user("bob", "bob-secret");
            let bobs = |name| Pod::new(name, &app.name).credentials(&bob);
            let (racer, kubelet) = (bobs("racer").policy(policy), node.kubelet.clone());
            let accepted = node.runtime.hold_next_reply("PullImage");
            let revoke = async {
                accepted.reached().await;
                node.registry.revoke(&bob);
                if is_by_command {
                    assert!(command(&node, &["revoke", "--all"]).await.status.success());
                } else {
                    let now = jiff::Timestamp::now();
                    node.daemon.config(&format!("revocations: [{{before: {now}}}]"));
                    node.daemon.signal(Signal::HUP);
                }
                node.daemon.audit_line(|line| line["reason"] == "revoked").await;
                accepted.release().await;
            };
            let (raced, ()) = tokio::join!(kubelet.start(&racer), revoke);
            let case = format!("{policy:?}, by command: {is_by_command}");
            assert!(kubelet.start_with_retries(&bobs("later")).await.is_err(), "{case}");
            assert!(raced.is_err() && kubelet.create(&racer, &app.id).await.is_err(), "{case}");
        }
    }
}

#[tokio::test]
async fn a_pull_that_a_revocation_overtook_succeeds_at_the_next_try() {
    let it = Pulled::new().await;
    let pod = it.pod("honest").credentials(&it.node.registry.user("bob", "bob-secret"));
    let accepted = it.node.runtime.hold_next_reply("PullImage");
    let revoke = async {
        accepted.reached().await;
        command(&it.node, &["revoke", "--all"]).await;
        accepted.release().await;
    };
    let (raced, ()) = tokio::join!(it.node.kubelet.start(&pod), revoke);
    assert!(super::message(raced.unwrap_err()).contains("revoked"));
    it.node.kubelet.start(&pod).await.unwrap();
}

#[tokio::test]
async fn one_tenants_hanging_check_does_not_cut_anothers_short() {
    let it = Pulled::new().await;
    let _hanging = it.node.runtime.hold_next("PullImage");
    let stuck = it.pod("stuck").namespace("a").credentials(&Credentials::new("u", "p"));
    // The last try ends when the check has hung for ten seconds.
    assert!(!it.runs(&stuck).await);
    tokio::time::sleep(std::time::Duration::from_millis(200)).await;

    let bob = it.node.registry.user("bob", "bob-secret");
    let (honest, slow) =
        (it.pod("honest").namespace("b").credentials(&bob), it.node.runtime.hold_next("PullImage"));
    let answer = async {
        slow.reached().await;
        tokio::time::sleep(std::time::Duration::from_millis(1500)).await;
        slow.release().await;
    };
    tokio::join!(it.node.kubelet.start(&honest), answer).0.unwrap();
}

#[tokio::test]
async fn a_late_denial_ends_only_the_grace_that_was_given_while_it_was_awaited() {
    let mut it = Pulled::with_config(EXPIRED).await;
    let [in_outage, awaiting] = ["one", "two"].map(|name| it.pod(name).credentials(&it.alice));
    it.node.registry.down();
    assert!(it.runs(&in_outage).await);
    it.node.daemon.restart().await;
    it.node.registry.up();

    it.node.registry.revoke(&it.alice);
    let late = it.node.runtime.hold_next("PullImage");
    it.node.kubelet.start(&awaiting).await.unwrap();
    late.release().await;
    it.node.daemon.audit_line(|line| line["reason"] == "denied").await;
    assert!(!it.runs(&awaiting).await);
    assert!(it.runs(&in_outage).await && it.runs(&it.owner).await);
}

#[tokio::test]
async fn one_tenants_stuck_check_is_not_anothers_though_they_share_a_password() {
    let it = Pulled::new().await;
    let bob = it.node.registry.user("bob", "bob-secret");
    let hanging = it.node.runtime.hold_next("PullImage");
    let [stuck, honest] = ["a", "b"].map(|name| it.pod(name).namespace(name).credentials(&bob));
    let later = async {
        hanging.reached().await;
        it.node.kubelet.start(&honest).await.unwrap();
    };
    tokio::select! {
        _ = it.node.kubelet.start(&stuck) => panic!("the second pod waited for the first"),
        () = later => {}
    }
}
