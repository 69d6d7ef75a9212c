use super::*;

#[tokio::test]
async fn a_server_that_hangs_is_waited_for_once_and_used_again_when_it_is_back() {
    let fixture = Fixture::new();
    fixture.put_login("one");
    let pod = fixture.new_pod("a", &["login"]).await;
    assert_eq!(fixture.passwords(&pod).await, ["one"]);
    skip(PAST_LIFETIME).await;

    fixture.api.fail("/", Fault::Hang);
    assert!(matches!(fixture.read("b").await, Err(ApiError::Unavailable(_))));
    assert!(matches!(fixture.cluster.state(), ApiState::Down(_)));
    assert!(matches!(fixture.read("c").await, Err(ApiError::Unavailable(_))));
    assert_eq!(fixture.passwords(&pod).await, ["one"]);
    assert_eq!(fixture.api.count(&mock::path("pods", "team", "c")), 0);
    assert_eq!(fixture.api.count(SECRET), 1);

    fixture.api.recover();
    fixture.until_up().await;
    fixture.new_pod("d", &[]).await;
}

#[tokio::test]
async fn callers_who_give_up_early_still_reveal_an_outage() {
    let fixture = Fixture::new();
    fixture.api.fail("/", Fault::Hang);
    assert!(tokio::time::timeout(Duration::from_millis(50), fixture.read("a")).await.is_err());
    fixture.until_down().await;
}

#[tokio::test]
async fn a_failing_server_is_not_retried_and_a_stopped_one_is_down() {
    let fixture = Fixture::new();
    fixture.api.fail("/", Fault::Status(503));
    assert!(matches!(fixture.read("a").await, Err(ApiError::Unavailable(_))));
    assert!(fixture.until_down().await.contains("503"));
    assert_eq!(fixture.api.count(&mock::path("pods", "team", "a")), 1);

    let Fixture { api, cluster, folder: _folder } = fixture;
    drop(api);
    until(|| matches!(cluster.state(), ApiState::Down(why) if why.contains("refused"))).await;
}

#[tokio::test]
async fn one_tenants_bad_secrets_do_not_take_the_api_from_others() {
    let fixture = Fixture::new();
    fixture.api.put(mock::secret("team", "huge", &" ".repeat(4 << 20)));
    fixture.api.fail(&mock::path("secrets", "team", "failing"), Fault::Status(500));
    fixture.api.fail(&mock::path("secrets", "team", "slow"), Fault::Hang);
    let odd = fixture.new_pod("odd", &["huge", "failing"]).await;
    assert_eq!(fixture.passwords(&odd).await, ["?huge", "?failing"]);

    let names: Vec<_> = (0..32).map(|number| format!("slow-{number}")).collect();
    let slow = fixture.new_pod("slow", &Vec::from_iter(names.iter().map(String::as_str))).await;
    fixture.api.put(mock::pod("other", "b", "b", IMAGE, &[]));
    let neighbour = async {
        until(|| fixture.api.count(&mock::path("secrets", "team", "slow-7")) == 1).await;
        fixture.cluster.pod("other", "b", "b").await.unwrap();
        assert_eq!(fixture.api.count(&mock::path("secrets", "team", "slow-8")), 0);
    };
    assert_eq!(tokio::join!(fixture.passwords(&slow), neighbour).0.len(), 32);
}

#[tokio::test]
async fn one_object_that_hangs_is_no_outage() {
    let fixture = Fixture::new();
    fixture.new_pod("a", &[]).await;
    fixture.api.fail(&mock::path("pods", "team", "slow"), Fault::Hang);
    assert!(matches!(fixture.read("slow").await, Err(ApiError::Unavailable(_))));
    assert_eq!(fixture.cluster.state(), ApiState::Up);
}
