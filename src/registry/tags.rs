//! Asks for a repository's tags.

use http::Method;
use serde::Deserialize;

use super::content;
use super::session::Session;
use crate::blocking::off_thread;
use crate::image::{Digest, is_tag};
use crate::policy::{Diagnosis, Failure};

const MAX_KNOWN_TAGS: usize = 3;
const MAX_LIST_BYTES: usize = 4 << 20;

/// For when the manifest that we know is gone.
pub async fn offers_any(session: &mut Session, known: Vec<String>) -> Result<(), Diagnosis> {
    let known = &known[..known.len().min(MAX_KNOWN_TAGS)];
    for tag in known {
        match content::offers(session, tag).await {
            Err(diagnosis) if diagnosis.failure == Failure::NotFound => {}
            answer => return answer.map(drop),
        }
    }
    let listed = match listed(session).await {
        // Listing can be a right of its own. After a 404, its refusal says nothing about pulling.
        Err(refusal) if refusal.failure != Failure::Outage && !known.is_empty() => Vec::new(),
        other => other?,
    };
    // The list alone proves nothing: some registries show it to those who may not pull.
    // The host chose its text, which becomes part of a URL.
    match listed.iter().find(|tag| is_tag(tag) && !known.contains(tag)) {
        Some(tag) => content::offers(session, tag).await.map(drop),
        None => Err(Diagnosis::of_http_status(404)),
    }
}

pub async fn any_leads_to(
    session: &mut Session,
    tags: Vec<String>,
    digest: Option<Digest>,
) -> Result<(), Diagnosis> {
    for tag in tags.iter().take(MAX_KNOWN_TAGS) {
        if content::offers(session, tag)
            .await
            .is_ok_and(|found| digest.is_none() || found == digest)
        {
            return Ok(());
        }
    }
    Err(Diagnosis::of_http_status(404))
}

/// The first page.
async fn listed(session: &mut Session) -> Result<Vec<String>, Diagnosis> {
    #[derive(Deserialize)]
    struct List {
        tags: Vec<String>,
    }

    let response = session.fetch(Method::GET, "tags", "list").await?;
    let body = session.transport.read_body(response, MAX_LIST_BYTES).await?;
    let list = off_thread(move || serde_json::from_slice::<List>(&body).ok()).await;
    Ok(list.map(|list| list.tags).unwrap_or_default())
}
