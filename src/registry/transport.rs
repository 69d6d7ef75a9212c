//! HTTP to one registry: proxies, redirects and size limits.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use http::header::{AUTHORIZATION, COOKIE, LOCATION};
use reqwest::{Client, NoProxy, Proxy, Request, Response, redirect};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use url::Url;

use super::settings::{Remote, RuntimeRegistryConfig, Scheme};
use super::tls;
use crate::policy::{Diagnosis, Failure};
use crate::process::Environment;

const MAX_REDIRECTS: usize = 10;
/// Manifests and tokens are nearly always smaller. What an answer has beyond it comes from the next.
const SMALL_BODY_BYTES: usize = 64 << 10;
static LARGE_BODY_BYTES: Semaphore = Semaphore::const_new(16 << 20);

#[derive(Clone)]
pub struct Transport {
    client: Client,
    /// Where the host's API begins.
    base: Url,
    /// The same without TLS, while that is still an option.
    plain_base: Option<Url>,
    pub repository_path: String,
    mirrored_host: Option<String>,
    first_byte_within: Duration,
    large_answers: Arc<Semaphore>,
}

/// Why a request has no response. The library's own errors quote URLs that the host chose.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Unanswered {
    #[error("the registry cannot be reached")]
    NoConnection,
    #[error("the registry's certificate is not trusted; add its CA to the runtime's certs.d")]
    Untrusted,
    #[error("the registry did not answer in time")]
    Late,
    #[error("the connection to the registry broke")]
    Broken,
    #[error("the registry redirects too often, or to where the request cannot follow")]
    BadRedirect,
}

impl Transport {
    /// Reads certificates from disk.
    pub fn new(
        remote: &Remote,
        config: &RuntimeRegistryConfig,
        large_answers: Arc<Semaphore>,
    ) -> Result<Self, Diagnosis> {
        let url = |scheme| {
            Url::parse(&format!("{scheme}://{}", remote.address()))
                .map_err(|_| Diagnosis::new(Failure::Rejected, "the registry has no valid URL"))
        };
        let base = url(if remote.scheme == Scheme::Http { "http" } else { "https" })?;
        let plain_base = (remote.scheme == Scheme::Either).then(|| url("http")).transpose()?;
        let builder = Client::builder()
            .user_agent(concat!("pullproof/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .tls_backend_preconfigured(tls::client_config(&remote.tls, config)?)
            .connect_timeout(remote.connects_within)
            .no_proxy();
        let builder =
            proxies(&config.environment, &base).fold(builder, |it, proxy| it.proxy(proxy));
        let client = builder
            .build()
            .map_err(|_| Diagnosis::new(Failure::Outage, "the HTTP client cannot be set up"))?;
        Ok(Self {
            client,
            base,
            plain_base,
            repository_path: remote.repository_path.clone(),
            mirrored_host: remote.mirrored_host.clone(),
            first_byte_within: config.manners().first_byte_within,
            large_answers,
        })
    }

    pub fn url(&self, kind: &str, name: &str) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(self.repository_path.split('/')).extend([kind, name]);
        }
        if let Some(host) = &self.mirrored_host {
            url.query_pairs_mut().append_pair("ns", host);
        }
        url
    }

    /// For a repository beside this one that does not exist.
    pub fn invented(&self) -> Self {
        let repository_path = format!("{}-{}", self.repository_path, uuid::Uuid::now_v7().simple());
        Self { repository_path, ..self.clone() }
    }

    /// Gives up TLS, if the runtime would too.
    pub fn fall_back_to_http(&mut self) -> bool {
        self.plain_base.take().map(|plain| self.base = plain).is_some()
    }

    /// Rules that fallback out, once the registry has answered.
    pub fn keep_scheme(&mut self) {
        self.plain_base = None;
    }

    /// Follows redirects. Credentials stay with the scheme, host and port they were meant for, and
    /// `authorize` gives those of each place on the way.
    pub async fn send(
        &self,
        mut request: Request,
        authorize: impl Fn(&Url) -> Option<HeaderValue>,
    ) -> Result<Response, Unanswered> {
        for _ in 0..=MAX_REDIRECTS {
            if let Some(value) = authorize(request.url()) {
                request.headers_mut().insert(AUTHORIZATION, value);
            }
            let mut next = request.try_clone().ok_or(Unanswered::Broken)?;
            let response = timeout(self.first_byte_within, self.client.execute(request));
            let response = response.await.map_err(|_| Unanswered::Late)??;
            if !response.status().is_redirection() {
                return Ok(response);
            }
            let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
            let target = location.and_then(|location| next.url().join(location).ok());
            let target = target.ok_or(Unanswered::BadRedirect)?;
            if target.origin() != next.url().origin() {
                if next.body().is_some() {
                    break;
                }
                next.headers_mut().remove(AUTHORIZATION);
                next.headers_mut().remove(COOKIE);
            }
            *next.url_mut() = target;
            request = next;
        }
        Err(Unanswered::BadRedirect)
    }

    pub async fn read_body(
        &self,
        mut response: Response,
        limit: usize,
    ) -> Result<Vec<u8>, Diagnosis> {
        let (mut body, mut shares, mut turn) = (Vec::new(), Vec::new(), None);
        while let Some(chunk) = response.chunk().await.map_err(Unanswered::from)? {
            if body.len() + chunk.len() > limit {
                return Err(Diagnosis::new(
                    Failure::Rejected,
                    "the registry's answer is too large",
                ));
            }
            if body.len() + chunk.len() > SMALL_BODY_BYTES {
                if turn.is_none() {
                    turn = self.large_answers.acquire().await.ok();
                }
                let crowded = |_| {
                    Diagnosis::new(
                        Failure::TooManyChecks,
                        "too many large answers are on their way",
                    )
                };
                shares
                    .push(LARGE_BODY_BYTES.try_acquire_many(chunk.len() as u32).map_err(crowded)?);
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}

/// As Go reads the variables: loopback is never proxied, and an exception may have `*.` or a port.
fn proxies(environment: &Environment, registry: &Url) -> impl Iterator<Item = Proxy> {
    let port = format!(":{}", registry.port_or_known_default().unwrap_or_default());
    let exceptions = environment.get("NO_PROXY").unwrap_or_default().split(',').map(|entry| {
        let entry = entry.trim().trim_start_matches("*.");
        entry.strip_suffix(&port).unwrap_or(entry)
    });
    let exceptions: Vec<&str> = exceptions.chain(["localhost", "127.0.0.0/8", "::1"]).collect();
    let exceptions = NoProxy::from_string(&exceptions.join(","));
    let http = environment.get("HTTP_PROXY").and_then(|url| Proxy::http(url).ok());
    let https = environment.get("HTTPS_PROXY").and_then(|url| Proxy::https(url).ok());
    http.into_iter().chain(https).map(move |proxy| proxy.no_proxy(exceptions.clone()))
}

impl From<reqwest::Error> for Unanswered {
    fn from(error: reqwest::Error) -> Self {
        let mut causes = std::iter::successors(error.source(), |&cause| {
            // An I/O error's `source` skips the error that it wraps.
            let wrapped = cause.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
            wrapped.map(|wrapped| wrapped as &dyn Error).or_else(|| cause.source())
        });
        if causes.any(|it| matches!(it.downcast_ref(), Some(rustls::Error::InvalidCertificate(_))))
        {
            Self::Untrusted
        } else if error.is_connect() {
            Self::NoConnection
        } else {
            Self::Broken
        }
    }
}

impl From<Unanswered> for Diagnosis {
    fn from(unanswered: Unanswered) -> Self {
        let failure = match unanswered {
            Unanswered::BadRedirect => Failure::Rejected,
            _ => Failure::Outage,
        };
        Self::new(failure, unanswered.to_string())
    }
}
