//! What must hold for any challenge and any token. Nothing here sends a request.

use std::path::Path;
use std::sync::LazyLock;

use http::header::WWW_AUTHENTICATE;

use super::*;
use crate::registry::settings::{Remote, RuntimeRegistryConfig, Tls};

static TRANSPORT: LazyLock<Transport> = LazyLock::new(|| {
    let tls = Tls { skip_verify: true, ..Tls::default() };
    let remote = Remote { tls, ..Remote::new("r.example", "team/app") };
    Transport::new(
        &remote,
        &RuntimeRegistryConfig::default(),
        tokio::sync::Semaphore::new(1).into(),
    )
    .unwrap()
});

/// Each line is a `WWW-Authenticate` header. Whatever they say, we ask for our own repository, and
/// a credential never travels in a URL. Any text survives being quoted.
pub fn challenge(input: &[u8], _: &Path) {
    let values = input.split(|b| *b == b'\n').filter_map(|it| HeaderValue::from_bytes(it).ok());
    if let Some(Challenge::Bearer(parameters)) = read(values) {
        let request = |user: &[u8], password: &[u8], identity: &[u8]| {
            let credentials = Credentials::new(user, password, identity, b"");
            let method = if identity.is_empty() { Method::GET } else { Method::POST };
            token_request(&TRANSPORT, &parameters, credentials.as_ref(), method)
        };
        let own_scope = ("scope".into(), "repository:team/app:pull".into());
        let anonymous = request(b"", b"", b"");
        if let Ok(anonymous) = &anonymous {
            assert!(anonymous.url().query_pairs().any(|pair| pair == own_scope));
        }
        if let Ok(with_password) = request(b"user", b"password", b"") {
            assert_eq!(with_password.url(), anonymous.unwrap().url());
            assert!(with_password.headers()[AUTHORIZATION].is_sensitive());
        }
        if let Ok(with_token) = request(b"", b"", b"identity") {
            let form = form_urlencoded::parse(with_token.body().unwrap().as_bytes().unwrap());
            let tokens = Vec::from_iter(form.filter(|(name, _)| name == "refresh_token"));
            assert_eq!(tokens, [("refresh_token".into(), "identity".into())]);
        }
    }

    let text = String::from_utf8_lossy(input).replace(|c| !matches!(c, ' '..='~'), "");
    let quoted = text.replace('\\', r"\\").replace('"', r#"\""#);
    let header = HeaderValue::from_str(&format!(r#"Bearer realm="{quoted}""#)).unwrap();
    assert_eq!(read([header]), Some(Challenge::Bearer([("realm".into(), text)].into())));
}

/// A token service's answer gives one header that is never printed, or a refusal that neither
/// quotes it nor earns grace. A plain token arrives as it was sent.
pub fn token(input: &[u8], _: &Path) {
    let text = String::from_utf8_lossy(input);
    let wrapped = token_in(serde_json::json!({ "token": text }).to_string().as_bytes());
    if !text.is_empty() && text.bytes().all(|b| b.is_ascii_graphic()) {
        assert_eq!(wrapped.as_ref().unwrap(), &format!("Bearer {text}"));
    }
    for result in [token_in(input), wrapped] {
        match result {
            Ok(header) => {
                let token = header.as_bytes().strip_prefix(b"Bearer ").unwrap();
                assert!(header.is_sensitive() && !token.is_empty());
                assert!(!token.iter().any(|b| b"\r\n\0".contains(b)));
            }
            Err(refusal) => {
                let usual = [token_in(b""), token_in(br#"{"token":"\n"}"#)].map(Result::unwrap_err);
                assert!(refusal.failure == Failure::Rejected && usual.contains(&refusal));
            }
        }
    }
}

fn read(values: impl IntoIterator<Item = HeaderValue>) -> Option<Challenge> {
    Challenge::best_of(&HeaderMap::from_iter(values.into_iter().map(|it| (WWW_AUTHENTICATE, it))))
}
