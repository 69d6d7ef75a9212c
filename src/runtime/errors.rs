//! What a failed pull's text says about the registry. Status codes do not tell; only the text does.

use tonic::{Code, Status};

use crate::image::Reference;
use crate::policy::{Diagnosis, Failure};

/// In order of precedence: where a mirror and the origin disagree, the stricter answer counts.
const KNOWN_TEXTS: &[(&str, Failure)] = &[
    ("pull access denied", Failure::Denied),
    ("authentication required", Failure::Denied),
    ("invalid username/password", Failure::Denied),
    ("incorrect username or password", Failure::Denied),
    ("no basic auth credentials", Failure::Denied),
    ("access to the resource is denied", Failure::Denied),
    ("access denied", Failure::Denied),
    ("authorization failed", Failure::Denied),
    ("insufficient_scope", Failure::Denied),
    ("unauthorized", Failure::Denied),
    (": denied", Failure::Denied),
    ("manifest unknown", Failure::NotFound),
    ("name unknown", Failure::NotFound),
    (": not found", Failure::NotFound),
    ("signaturevalidationfailed", Failure::Rejected),
    ("source image rejected", Failure::Rejected),
    ("toomanyrequests", Failure::Outage),
    ("connection refused", Failure::Outage),
    ("connection reset", Failure::Outage),
    ("no such host", Failure::Outage),
    ("no route to host", Failure::Outage),
    ("certificate", Failure::Outage),
    ("no space left on device", Failure::Outage),
    ("deadline exceeded", Failure::Outage),
    ("timeout", Failure::Outage),
];

/// Reads the error of a pull of `name`.
pub fn diagnose(status: &Status, name: &str) -> Diagnosis {
    // A pod can cause this one with an annotation, and write the rest of the text too.
    if status.message().contains("failed to get sandbox runtime") {
        return Diagnosis::new(Failure::Rejected, "the pod names an unknown runtime handler");
    }
    let text = without_name(status.message(), name);
    let by_status = http_statuses(&text).map(Diagnosis::of_http_status);
    let by_text = KNOWN_TEXTS.iter().filter(|(phrase, _)| text.contains(phrase));
    let by_text =
        by_text.map(|(phrase, failure)| Diagnosis::new(*failure, phrase.trim_start_matches(": ")));
    let by_code = match status.code() {
        Code::Unauthenticated | Code::PermissionDenied => Some(Diagnosis::of_http_status(401)),
        Code::NotFound => Some(Diagnosis::of_http_status(404)),
        _ => None,
    };
    let leniency = |diagnosis: &Diagnosis| match diagnosis.failure {
        Failure::Denied => 0,
        Failure::Outage => 2,
        _ => 1,
    };
    let strictest = by_status.chain(by_text).chain(by_code).min_by_key(leniency);
    strictest.unwrap_or_else(|| {
        Diagnosis::new(Failure::Outage, format!("the runtime answered {:?}", status.code()))
    })
}

/// `text` without the query strings of its URLs, which can hold signatures.
pub fn without_queries(text: &str) -> String {
    let words = text.split(' ').map(|word| match word.split_once('?') {
        Some((url, query)) if url.contains("://") => {
            format!("{url}{}", &query[query.trim_end_matches(['"', ':', ')', ',']).len()..])
        }
        _ => word.to_owned(),
    });
    words.collect::<Vec<_>>().join(" ")
}

/// Lower case, without the words that the tenant chose: an image may be called `unauthorized`.
/// Whole words go, so that an image called `a` does not take letters out of the others.
fn without_name(text: &str, name: &str) -> String {
    let reference = name.parse::<Reference>().ok();
    let tag = reference.as_ref().and_then(|reference| reference.tag.as_deref());
    let host = reference.as_ref().map(|reference| reference.repository.host());
    let mut kept = String::new();
    let mut previous = "";
    for word in text.split_whitespace() {
        let bare = word.trim_matches(['"', '\\', ':', ',', '(', ')', '[', ']']);
        let is_chosen = (bare.contains('/') && bare != "username/password")
            || bare.contains(['@', '"'])
            || (bare == name && bare.contains(':'))
            || host.is_some_and(|host| {
                bare.starts_with(host.split(':').next().unwrap_or(host)) && bare.contains('.')
            })
            || (previous == "manifest" && Some(bare) == tag && !word.ends_with(':'));
        kept.push(' ');
        kept.push_str(if !is_chosen {
            word
        } else if word.ends_with(':') {
            "_:"
        } else {
            "_"
        });
        previous = word;
    }
    kept.to_lowercase()
}

/// The 4xx and 5xx codes in phrases such as `401 unauthorized`, `status: 503` or `403 (forbidden)`.
fn http_statuses(text: &str) -> impl Iterator<Item = u16> {
    let words: Vec<&str> =
        text.split(' ').map(|word| word.trim_matches([':', ',', '(', ')', '[', ']'])).collect();
    (0..words.len()).filter_map(move |at| {
        let status = http::StatusCode::from_bytes(words[at].as_bytes()).ok()?;
        let phrase = status.canonical_reason().and_then(|phrase| phrase.split(' ').next());
        let has_phrase =
            phrase.zip(words.get(at + 1)).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b));
        let has_label =
            at > 0 && matches!(words[at - 1], "status" | "code" | "statuscode" | "http");
        ((has_phrase || has_label) && status.as_u16() >= 400).then_some(status.as_u16())
    })
}

#[cfg(test)]
mod tests {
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
            ("experimental: failed to get sandbox runtime for bogus, err: no runtime", Rejected),
            ("experimental: failed to get sandbox runtime for 401 Unauthorized", Rejected),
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
            assert_eq!(
                failure("NAME: unexpected status: 401 Unauthorized", name),
                Denied,
                "{name}"
            );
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
}
