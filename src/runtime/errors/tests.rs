use super::Failure::*;
use super::*;

fn failure(text: &str, name: &str) -> Failure {
    diagnose(&Status::unknown(text.replace("NAME", name)), name).failure
}

#[test]
fn the_text_tells_a_denial_from_an_outage() {
    for (text, expected) in [
        (
            r#"failed to resolve reference "NAME": pulling from host r.example:403 failed with status code [manifests 1]: 401 Unauthorized"#,
            Denied,
        ),
        ("pull access denied, repository does not exist or may require authorization", Denied),
        (
            "unexpected status from HEAD request to https://r.example/v2/a/manifests/1: 403 Forbidden",
            Denied,
        ),
        ("failed to fetch oauth token: unexpected status: 400 Bad Request", Rejected),
        ("failed to fetch oauth token: unexpected status: 503 Service Unavailable", Outage),
        ("reading manifest 1 in r.example/a: authentication required", Denied),
        ("unable to retrieve auth token: invalid username/password: unknown", Denied),
        ("reading manifest 1 in r.example/a: denied: not for you", Denied),
        ("invalid status code from registry 402 (Payment Required)", Rejected),
        (r#"failed to resolve reference "NAME": NAME: not found"#, NotFound),
        ("reading manifest 1 in r.example/a: manifest unknown", NotFound),
        ("unexpected status code 429 Too Many Requests", Outage),
        ("received unexpected HTTP status: 408 Request Timeout", Outage),
        ("dial tcp 127.0.0.1:403: connect: connection refused", Outage),
        ("dial tcp 127.0.0.1:443: connect: permission denied", Outage),
        (
            "(Mirrors also failed: [m.example/a: 503 Service Unavailable]): NAME: unauthorized",
            Denied,
        ),
        ("experimental: failed to get sandbox runtime for bogus, err: no runtime", Blocked),
        ("experimental: failed to get sandbox runtime for 401 Unauthorized", Blocked),
        (r#"Head "https://r.example/v2/a/manifests/1": Proxy Authentication Required"#, Outage),
        ("unexpected status from HEAD request: 407 Proxy Authentication Required", Outage),
        (
            "reading manifest 1 in r.example/a: unknown: The image is not signed by cosign.",
            Rejected,
        ),
        (
            "reading manifest 1 in r.example/a: unknown: current image with 401 vulnerabilities cannot be pulled due to configured policy",
            Rejected,
        ),
        ("reading manifest 1 in r.example/a: unknown: artifact a/b:1 not found", NotFound),
        ("reading manifest 1 in r.example/a: unknown: Too Many Requests", Outage),
        ("something new", Outage),
    ] {
        assert_eq!(failure(text, "r.example:403/a:1"), expected, "{text}");
    }
}

#[test]
fn an_images_name_changes_no_diagnosis() {
    let outage = r#"pulling "NAME": reading manifest unauthorized in NAME: lookup unauthorized.example: no such host"#;
    assert_eq!(failure(outage, "unauthorized.example/unauthorized:unauthorized"), Outage);
    for name in ["a", "unauthorized", "r.example/401:401", "r.example/denied:unauthorized"] {
        assert_eq!(failure("NAME: unexpected status: 401 Unauthorized", name), Denied, "{name}");
        assert_eq!(failure("reading manifest 1 in x/y: unauthorized", name), Denied, "{name}");
    }
}

#[test]
fn signed_urls_lose_their_query() {
    assert_eq!(
        without_queries(r#"Get "https://b.example/x?X-Amz-Signature=abc&d=e": EOF, why?"#),
        r#"Get "https://b.example/x": EOF, why?"#
    );
}

#[test]
fn a_refusal_by_the_runtimes_own_policy_is_told_by_its_place_in_the_text() {
    let pulling = r#"failed to pull and unpack image "NAME""#;
    for (text, expected) in [
        (
            format!("{pulling}: image verifier bindir blocked pull of NAME for reason: unsigned"),
            Blocked,
        ),
        (
            format!(
                "{pulling}: image verifier v blocked pull of NAME for reason: 401 Unauthorized"
            ),
            Blocked,
        ),
        (
            format!("{pulling}: blocking pull of NAME: image verifier v returned error: timeout"),
            Blocked,
        ),
        ("SignatureValidationFailed: Source image rejected: key: access denied".into(), Blocked),
        (
            "Source image rejected: A signature was required, but no signature exists".into(),
            Blocked,
        ),
        // A registry may echo the user's name, which a tenant chooses.
        (
            format!(r#"{pulling}: 401 Unauthorized: no user "": image verifier v blocked pull"#),
            Denied,
        ),
        ("reading manifest 1 in x/y: unauthorized: SignatureValidationFailed: ".into(), Denied),
    ] {
        assert_eq!(failure(&text, "r.example/a:1"), expected, "{text}");
    }
}

#[test]
fn on_crio_the_origins_error_counts_and_no_mirrors() {
    for (mirror, origin, expected) in [
        ("authentication required", "connection refused", Outage),
        ("manifest unknown", "received unexpected HTTP status: 503 Service Unavailable", Outage),
        ("authentication required", "manifest unknown", NotFound),
        ("connection refused", "unauthorized: no user (Mirrors also failed: [", Denied),
    ] {
        let once = format!(
            "(Mirrors also failed: [m.example/a:1: {mirror}]\n[n.example/a:1: {mirror}]): NAME: {origin}"
        );
        let twice = format!("pull image err: initializing source: {once}; artifact err: {once}");
        for text in [once, twice] {
            assert_eq!(failure(&text, "r.example/a:1"), expected, "{text}");
        }
    }
}

#[test]
fn no_host_or_tag_passes_for_the_runtimes_words() {
    let outage = "pinging container registry unauthorized:5000: lookup unauthorized: no such host";
    assert_eq!(failure(outage, "unauthorized:5000/a:1"), Outage);
    for name in ["SignatureValidationFailed:5000/a:1", "r.example/proxy:SignatureValidationFailed"]
    {
        assert_eq!(failure("NAME: authentication required", name), Denied, "{name}");
        assert_eq!(failure("NAME: connection refused", name), Outage, "{name}");
    }
}

#[test]
fn a_checks_error_names_the_image_as_the_pod_did() {
    let [ours, other] = ["a", "b"].map(|digit| format!("sha256:{}", digit.repeat(64)));
    let error = |name: &str, version: &str| format!("pulling {name}: /manifests/{version}: 401");
    let checked = format!("r.example/a@{ours}");
    let status = Status::unknown(error(&checked, &ours));
    for (named, version) in [
        ("r.example/a:1".to_owned(), "1"),
        (format!("r.example/a:1@{ours}"), &ours),
        (format!("r.example/a:1@{other}"), &other),
        (format!("r.example/a@{other}"), &other),
    ] {
        let shown = as_the_pods_own(&status, &checked, &ours.parse().unwrap(), &named, None);
        assert_eq!(shown.message(), error(&named, version));
    }
}
