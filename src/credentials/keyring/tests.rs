use serde_json::json;

use super::*;

const ALICE: &str = "YWxpY2U6czNjcmV0";

fn logins(config: impl AsRef<[u8]>) -> Result<Vec<String>, KeyringError> {
    Ok(Keyring::parse_config_json(config.as_ref())?.all().map(spelt).collect())
}

fn spelt(credentials: &Credentials) -> String {
    assert!(credentials.identity_token().is_empty() && credentials.registry_token().is_empty());
    String::from_utf8([credentials.username(), b":", credentials.password()].concat()).unwrap()
}

fn with_entry(entry: &str) -> String {
    format!(r#"{{"auths": {{"r.example": {entry}}}}}"#).replace("ALICE", ALICE)
}

/// Each key's user is the key itself.
fn keyring(keys: &[&str]) -> Keyring {
    let map: serde_json::Map<_, _> =
        keys.iter().map(|&key| (key.to_owned(), json!({ "username": key }))).collect();
    Keyring::parse_dockercfg(json!(map).to_string().as_bytes()).unwrap()
}

fn tried(keyrings: &[Keyring], repository: &str) -> Vec<String> {
    lookup(keyrings.iter().enumerate(), &repository.parse().unwrap())
        .iter()
        .map(|(index, found)| format!("{index} {}", String::from_utf8_lossy(found.username())))
        .collect()
}

#[test]
fn every_way_of_writing_a_login_gives_the_same_credentials() {
    for entry in [
        r#"{"username": "alice", "password": "s3cret", "email": "a@example.com", "auth": "ALICE"}"#,
        r#"{"auth": "ALICE"}"#,
        r#"{"auth": "ALICE\n"}"#,
        r#"{"auth": "ALICE", "username": "bob", "password": "other"}"#,
        r#"{"auth": "ALICE", "identitytoken": "token", "registrytoken": 7}"#,
        r#"{"auth": "", "username": "alice", "password": "s\u0033cret"}"#,
        r#"{"auth": null, "email": null, "Username": "alice", "PASSWORD": "s3cret"}"#,
        r#"{"username": "bob", "Username": "alice", "password": "s3cret", "password": null}"#,
    ] {
        assert_eq!(logins(with_entry(entry)).unwrap(), ["alice:s3cret"], "{entry}");
    }
}

#[test]
fn layout_and_other_settings_make_no_difference() {
    for config in [
        "{\r\n\t\"auths\": {\r\n\t\t\"r.example\": {\"auth\": \"ALICE\"}\r\n\t}\r\n}\r\n\r\n",
        r#" {"Auths": {"r.example": {"Auth": "ALICE"}}, "HttpHeaders": {"User-Agent": "Docker"}}"#,
        r#"{"credsStore": "desktop", "auths": {"a": {}, "b": null, "r.example": {"auth": "ALICE"}}}"#,
        r#"{"auths": {"r.example": {"password": "old"}, "r.example": {"auth": "ALICE"}}}"#,
        r#"{"auths": {"r.example": {"auth": "ALICE"}}, "auths": {}}"#,
    ] {
        assert_eq!(logins(config.replace("ALICE", ALICE)).unwrap(), ["alice:s3cret"], "{config}");
    }
}

#[test]
fn a_password_reaches_the_registry_untouched() {
    // `echo alice:s3cret | base64` takes in the line break.
    assert_eq!(logins(with_entry(r#"{"auth": "ALICECg=="}"#)).unwrap(), ["alice:s3cret\n"]);
    let key = with_entry(r#"{"username": "_json_key", "password": "{\n \"a\": \"b:c\"} "}"#);
    assert_eq!(logins(key).unwrap(), ["_json_key:{\n \"a\": \"b:c\"} "]);
    let latin1 = b"{\"auths\": {\"r.example\": {\"password\": \"\xe9\xa0!\"}}}";
    assert_eq!(logins(latin1).unwrap(), [":\u{fffd}\u{fffd}!"]);
}

#[test]
fn a_config_without_logins_is_empty_rather_than_broken() {
    for config in ["{}", "null", r#"{"auths": null}"#, r#"{"r.example": {"username": "bare"}}"#] {
        assert_eq!(logins(config), Ok(Vec::new()), "{config}");
    }
    let wrapped = with_entry(r#"{"auth": "ALICE"}"#);
    assert_eq!(Keyring::parse_dockercfg(wrapped.as_bytes()).unwrap().all().count(), 0);
}

#[test]
fn what_the_kubelet_rejects_is_an_error_that_quotes_nothing() {
    let good = with_entry(r#"{"password": "hunter2"}"#);
    let many: serde_json::Map<_, _> =
        (0..=MAX_ENTRIES).map(|n| (n.to_string(), json!({}))).collect();
    for (config, expected) in [
        (format!("\u{feff}{good}"), "byte-order mark"),
        (format!("{good} hunter2"), "not JSON"),
        (good.replace('"', "'"), "not JSON"),
        (String::new(), "not JSON"),
        (with_entry(r#"{"password": "hunter2",}"#), "not JSON"),
        (with_entry(r#""hunter2""#), "wrong type"),
        (with_entry(r#"{"password": ["hunter2"]}"#), "wrong type"),
        (with_entry(r#"{"auth": "ALICE", "email": false}"#), "wrong type"),
        (r#"{"HttpHeaders": "hunter2"}"#.into(), "wrong type"),
        (with_entry(r#"{"auth": "alice:hunter2", "password": "hunter2"}"#), "base64"),
        (with_entry(r#"{"auth": "aHVudGVyMg=="}"#), "base64"),
        (with_entry(r#"{"auth": " ALICE"}"#), "base64"),
        (good.clone() + &" ".repeat(MAX_CONFIG_BYTES), "split it"),
        (json!({ "auths": many }).to_string(), "split it"),
    ] {
        let error = logins(&config).unwrap_err();
        let message = format!("{error} {error:?}");
        assert!(message.contains(expected) && !message.contains("hunter2"), "{config}: {message}");
    }
}

#[test]
fn a_key_covers_the_repositories_that_it_does_for_the_kubelet() {
    for (key, repository, expected) in [
        ("r.example", "r.example/team/app", true),
        ("https://r.example/", "r.example/app", true),
        ("http://r.example/v1/", "r.example/app", true),
        ("https://r.example/v2/team", "r.example/team/app", true),
        ("https://r.example/v2", "r.example/app", false),
        ("https://alice@r.example/?x#y", "r.example/app", true),
        ("oci://r.example", "r.example/app", false),
        ("R.example", "r.example/app", false),
        ("r.example ", "r.example/app", false),
        ("r.example", "r.example.evil/app", false),
        ("r.example", "sub.r.example/app", false),
        ("r.example/team", "r.example/team-b/app", true),
        ("r.example/team/", "r.example/team-b/app", false),
        ("r.example/team/app:1", "r.example/team/app", false),
        ("r.example/*", "r.example/app", false),
        ("r.example:443", "r.example/app", false),
        ("r.example", "r.example:5000/app", false),
        ("r.example:*", "r.example:5000/app", false),
        ("*.example:5000", "r.example:5000/app", true),
        ("*.example", "a.r.example/app", false),
        ("r**.example", "registry.example/app", true),
        ("*.dkr.ecr.*.amazonaws.com", "1.dkr.ecr.eu-west-1.amazonaws.com/app", true),
        ("[::1]:5000", "[::1]:5000/app", true),
        ("https://index.docker.io/v1/", "team/app", true),
        ("docker.io", "busybox", true),
        ("registry-1.docker.io", "team/app", false),
        ("index.docker.io/team", "team/app", false),
        ("index.docker.io", "r.example/app", false),
    ] {
        assert_eq!(!tried(&[keyring(&[key])], repository).is_empty(), expected, "{key}");
    }
}

#[test]
fn the_most_specific_key_of_any_secret_is_tried_first() {
    let keyrings = [keyring(&["r.example", "*.example"]), keyring(&["r.example/a", "r.example/"])];
    assert_eq!(
        tried(&keyrings, "r.example/a/b"),
        ["1 r.example/a", "0 r.example", "1 r.example/", "0 *.example"]
    );
}

#[test]
fn docker_hubs_old_name_serves_only_when_no_secret_has_a_match() {
    let old = keyring(&["https://index.docker.io/v1/"]);
    assert_eq!(tried(&[old.clone(), keyring(&["docker.io"])], "team/app"), ["1 docker.io"]);
    let anonymous = Keyring::parse_dockercfg(br#"{"docker.io": {}}"#).unwrap();
    assert!(tried(&[old, anonymous], "team/app").is_empty());
}

#[test]
fn a_providers_pattern_keeps_its_whole_path() {
    let repository = "r.example/app".parse().unwrap();
    assert!(url_matches("*.example/app", &repository));
    assert!(!url_matches("r.example/v2/", &repository));
    assert!(!url_matches("https://r.example", &repository));
}
