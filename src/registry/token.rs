//! Turns credentials and a challenge into an `Authorization` header.

#[cfg(fuzzing)]
#[path = "../../fuzz/src/checks/token.rs"]
pub mod fuzzing;

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use reqwest::Request;
use serde::Deserialize;
use url::{Url, form_urlencoded};
use zeroize::Zeroizing;

use super::challenge::Challenge;
use super::transport::Transport;
use crate::credentials::Credentials;
use crate::policy::{Diagnosis, Failure};

const MAX_TOKEN_BYTES: usize = 256 << 10;

/// `headers` are those that the runtime's settings have for the registry.
pub async fn answer(
    transport: &Transport,
    headers: &HeaderMap,
    challenge: Option<Challenge>,
    credentials: Option<&Credentials>,
) -> Result<HeaderValue, Diagnosis> {
    let parameters = match (challenge, credentials) {
        (Some(Challenge::Bearer(_)), Some(given)) if !given.registry_token().is_empty() => {
            return header("Bearer ", given.registry_token());
        }
        (Some(Challenge::Bearer(parameters)), _) => parameters,
        (Some(Challenge::Basic), Some(given)) => return basic(given),
        _ => return Err(Diagnosis::of_http_status(401)),
    };
    let send = async |method| {
        let mut request = token_request(transport, &parameters, credentials, method)?;
        let own = std::mem::replace(request.headers_mut(), headers.clone());
        request.headers_mut().remove(AUTHORIZATION);
        request.headers_mut().extend(own);
        Ok::<_, Diagnosis>(transport.send(request, |_| None).await?)
    };
    let has_password = credentials.is_some_and(|it| !uses_identity_token(it));
    let first = if has_password || credentials.is_none() { Method::GET } else { Method::POST };
    let mut response = send(first).await?;
    // Some services know only OAuth's form, which containerd tries too.
    if has_password && matches!(response.status().as_u16(), 400 | 404 | 405) {
        response = send(Method::POST).await?;
    }
    if !response.status().is_success() {
        let Diagnosis { failure, cause } = Diagnosis::of_http_status(response.status().as_u16());
        // A 404 here says nothing about the image.
        let failure = if failure == Failure::NotFound { Failure::Rejected } else { failure };
        return Err(Diagnosis::new(failure, format!("{cause} (asking for a token)")));
    }
    token_in(&Zeroizing::new(transport.read_body(response, MAX_TOKEN_BYTES).await?))
}

/// The service may lack TLS. The runtime sends it these credentials all the same.
fn token_request(
    transport: &Transport,
    parameters: &BTreeMap<String, String>,
    credentials: Option<&Credentials>,
    method: Method,
) -> Result<Request, Diagnosis> {
    let realm = parameters.get("realm").and_then(|realm| Url::parse(realm).ok());
    let mut realm = realm.ok_or_else(|| rejected("the registry names no token service"))?;
    let service = parameters.get("service").map(|service| ("service", service));
    let own_scope = format!("repository:{}:pull", transport.repository_path);
    let asked = parameters.get("scope").into_iter().flat_map(|scopes| scopes.split_whitespace());
    let scopes: BTreeSet<&str> = asked.chain([own_scope.as_str()]).collect();

    if let Some(given) = credentials.filter(|_| method == Method::POST) {
        let grant: &[(_, &[u8])] = match uses_identity_token(given) {
            true => &[("grant_type", b"refresh_token"), ("refresh_token", given.identity_token())],
            false => &[
                ("grant_type", b"password"),
                ("username", given.username()),
                ("password", given.password()),
            ],
        };
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("client_id", "pullproof")
            .extend_pairs(service)
            .append_pair("scope", &Vec::from_iter(scopes).join(" "))
            .extend_pairs(grant.iter().map(|(name, value)| (name, String::from_utf8_lossy(value))))
            .finish();
        let mut request = Request::new(Method::POST, realm);
        let form_type = HeaderValue::from_static("application/x-www-form-urlencoded");
        request.headers_mut().insert(CONTENT_TYPE, form_type);
        *request.body_mut() = Some(form.into());
        return Ok(request);
    }
    let scopes = scopes.into_iter().map(|scope| ("scope", scope));
    realm.query_pairs_mut().extend_pairs(service).extend_pairs(scopes);
    let mut request = Request::new(Method::GET, realm);
    if let Some(given) = credentials {
        request.headers_mut().insert(AUTHORIZATION, basic(given)?);
    }
    Ok(request)
}

/// `docker login` leaves a placeholder user, and no password, beside an identity token.
fn uses_identity_token(credentials: &Credentials) -> bool {
    !credentials.identity_token().is_empty() && credentials.password().is_empty()
}

fn token_in(body: &[u8]) -> Result<HeaderValue, Diagnosis> {
    #[derive(Default, Deserialize)]
    struct Reply {
        token: Option<String>,
        access_token: Option<String>,
    }

    let reply: Reply = serde_json::from_slice(body).unwrap_or_default();
    let mut tokens = [reply.access_token, reply.token].into_iter().flatten().map(Zeroizing::new);
    let token = tokens.find(|token| !token.is_empty());
    header("Bearer ", token.ok_or_else(|| rejected("the registry gave no token"))?.as_bytes())
}

fn basic(credentials: &Credentials) -> Result<HeaderValue, Diagnosis> {
    let pair = Zeroizing::new([credentials.username(), b":", credentials.password()].concat());
    header("Basic ", Zeroizing::new(STANDARD.encode(&*pair)).as_bytes())
}

fn header(scheme: &str, secret: &[u8]) -> Result<HeaderValue, Diagnosis> {
    let bytes = Zeroizing::new([scheme.as_bytes(), secret].concat());
    let mut value = HeaderValue::from_bytes(&bytes)
        .map_err(|_| rejected("the token holds characters that HTTP does not allow"))?;
    value.set_sensitive(true);
    Ok(value)
}

fn rejected(cause: &str) -> Diagnosis {
    Diagnosis::new(Failure::Rejected, cause)
}
