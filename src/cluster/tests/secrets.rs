use futures_util::future::join_all;

use super::*;

/// One pod that has read the password `one` from the secret `login`.
async fn cached() -> (Fixture, Arc<PodSpec>) {
    let fixture = Fixture::new();
    fixture.put_login("one");
    let pod = fixture.new_pod("a", &["login"]).await;
    assert_eq!(fixture.passwords(&pod).await, ["one"]);
    (fixture, pod)
}

#[tokio::test]
async fn a_secret_is_read_again_after_a_minute_and_no_sooner() {
    let (fixture, pod) = cached().await;
    fixture.put_login("two");
    skip(Duration::from_secs(40)).await;
    fixture.read("a").await.unwrap();
    assert_eq!(fixture.passwords(&pod).await, ["one"]);
    skip(Duration::from_secs(21)).await;
    assert_eq!(fixture.passwords(&pod).await, ["two"]);
    assert_eq!(fixture.api.count(SECRET), 2);
}

#[tokio::test]
async fn a_secret_leaves_memory_with_its_last_pod() {
    let (fixture, _) = cached().await;
    let second = fixture.new_pod("b", &["login"]).await;
    let keyring = Arc::downgrade(&fixture.cluster.pull_secrets(&second).await.keyrings[0].1);
    fixture.cluster.retain_pods(|uid| uid == "a");
    assert!(keyring.upgrade().is_some());
    fixture.cluster.retain_pods(|_| false);
    assert!(keyring.upgrade().is_none());

    assert_eq!(fixture.passwords(&second).await, ["one"]);
    let keyring = Arc::downgrade(&fixture.cluster.pull_secrets(&second).await.keyrings[0].1);
    assert!(keyring.upgrade().is_none(), "a dropped pod must not fill the cache again");
}

#[tokio::test]
async fn a_new_pod_sees_what_the_secret_holds_now() {
    let (fixture, _) = cached().await;
    fixture.put_login("two");
    let second = fixture.new_pod("b", &["login"]).await;
    assert_eq!(fixture.passwords(&second).await, ["two"]);
}

#[tokio::test]
async fn a_changed_pod_sees_what_the_secret_holds_now() {
    let (fixture, _) = cached().await;
    fixture.put_login("two");
    fixture.api.put(mock::pod("team", "a", "a", "r.example/app:2", &["login"]));
    skip(PAST_REUSE).await;
    assert_eq!(fixture.passwords(&fixture.read("a").await.unwrap()).await, ["two"]);
}

#[tokio::test]
async fn a_new_pod_does_not_share_a_request_that_is_older_than_itself() {
    let fixture = Fixture::new();
    fixture.put_login("one");
    let first = fixture.new_pod("a", &["login"]).await;
    fixture.api.fail(SECRET, Fault::Hang);
    let second = async {
        until(|| fixture.api.count(SECRET) == 1).await;
        fixture.put_login("two");
        let second = fixture.new_pod("b", &["login"]).await;
        tokio::join!(fixture.passwords(&second), async { fixture.api.recover() }).0
    };
    assert_eq!(tokio::join!(fixture.passwords(&first), second).1, ["two"]);
}

#[tokio::test]
async fn a_missing_secret_is_skipped_and_not_asked_for_again() {
    let fixture = Fixture::new();
    let pod = fixture.new_pod("a", &["login"]).await;
    assert!(fixture.passwords(&pod).await.is_empty());
    fixture.put_login("one");
    skip(PAST_REUSE).await;
    assert!(fixture.passwords(&pod).await.is_empty());
    assert_eq!(fixture.api.count(SECRET), 1);
    skip(PAST_LIFETIME).await;
    assert_eq!(fixture.passwords(&pod).await, ["one"]);
}

#[tokio::test]
async fn a_deleted_secret_stops_serving() {
    let (fixture, pod) = cached().await;
    fixture.api.delete(SECRET);
    skip(PAST_LIFETIME).await;
    assert!(fixture.passwords(&pod).await.is_empty());
}

#[tokio::test]
async fn the_last_value_serves_through_an_error_but_not_a_refusal() {
    let (fixture, pod) = cached().await;
    for (fault, expected) in [
        (Fault::Status(500), "one"),
        (Fault::Status(403), "?login"),
        (Fault::Status(500), "?login"),
    ] {
        fixture.api.fail(SECRET, fault);
        skip(PAST_LIFETIME).await;
        fixture.settle().await;
        assert_eq!(fixture.passwords(&pod).await, [expected]);
    }
    assert_eq!(fixture.api.count(SECRET), 4);
    fixture.api.recover();
    skip(PAST_REUSE).await;
    fixture.settle().await;
    assert_eq!(fixture.passwords(&pod).await, ["one"]);
}

#[tokio::test]
async fn an_older_version_never_replaces_a_newer() {
    let (fixture, pod) = cached().await;
    for (version, password, expected) in [("100", "new", "new"), ("99", "old", "new")] {
        let mut secret = mock::pull_secret("team", "login", "r.example", "alice", password);
        secret["metadata"]["resourceVersion"] = version.into();
        fixture.api.put(secret);
        skip(PAST_LIFETIME).await;
        assert_eq!(fixture.passwords(&pod).await, [expected]);
    }
    assert_eq!(fixture.api.count(SECRET), 3);
}

#[tokio::test]
async fn concurrent_readers_share_one_request() {
    let fixture = Fixture::new();
    fixture.put_login("one");
    let mut pods = Vec::new();
    for number in 0..20 {
        pods.push(fixture.new_pod(&format!("pod-{number}"), &["login"]).await);
    }
    let all = join_all(pods.iter().map(|pod| fixture.passwords(pod))).await;
    assert_eq!(all.concat(), ["one"; 20]);
    assert_eq!(fixture.api.count(SECRET), 1);
}

#[tokio::test]
async fn a_secret_of_the_same_name_in_another_namespace_is_another_secret() {
    let (fixture, _) = cached().await;
    fixture.api.put(mock::pod("other", "b", "b", IMAGE, &["login"]));
    let stranger = fixture.cluster.pod("other", "b", "b").await.unwrap();
    fixture.api.fail("/api/v1/namespaces/other/secrets", Fault::Status(500));
    assert_eq!(fixture.passwords(&stranger).await, ["?login"]);
}

#[tokio::test]
async fn only_the_types_that_the_kubelet_reads_give_credentials() {
    let fixture = Fixture::new();
    let mut opaque = mock::pull_secret("team", "opaque", "r.example", "alice", "ignored");
    opaque["type"] = "Opaque".into();
    let mut legacy = mock::secret("team", "legacy", r#"{"r.example": {"password": "old"}}"#);
    legacy["type"] = "kubernetes.io/dockercfg".into();
    legacy["data"] = json!({ ".dockercfg": legacy["data"][".dockerconfigjson"] });
    for secret in [opaque, legacy, mock::secret("team", "broken", "{")] {
        fixture.api.put(secret);
    }
    let pod = fixture.new_pod("a", &["opaque", "broken", "legacy"]).await;
    assert_eq!(fixture.passwords(&pod).await, ["old", "?broken"]);
}

#[tokio::test]
async fn a_name_that_no_secret_can_have_never_reaches_the_server() {
    let fixture = Fixture::new();
    let long = "a".repeat(254);
    let pod = fixture.new_pod("a", &["..", "a/b", "a?watch=1", "a b", "%2e", "Ü", &long]).await;
    assert!(fixture.passwords(&pod).await.is_empty());
    assert_eq!(fixture.cluster.pod("team", "", "a").await, Err(ApiError::Gone));
    assert_eq!(fixture.api.requests(), [mock::path("pods", "team", "a")]);
}

#[tokio::test]
async fn a_pod_cannot_make_us_read_any_number_of_secrets() {
    let fixture = Fixture::new();
    let names: Vec<_> = (0..34).map(|number| format!("s{number}")).collect();
    let pod = fixture.new_pod("a", &Vec::from_iter(names.iter().map(String::as_str))).await;
    assert_eq!(fixture.passwords(&pod).await, ["?s32", "?s33"]);
    assert_eq!(fixture.api.requests().iter().filter(|path| path.contains("secrets")).count(), 32);
}
