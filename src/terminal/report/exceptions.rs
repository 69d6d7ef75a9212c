//! The entries of `exceptions` that would let a report's findings run.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use serde_json::json;

use crate::config::Exception;
use crate::image::{Repository, RepositoryPattern};
use crate::policy::{Reason, is_namespace};
use crate::proto::admin::Finding;
use crate::terminal::format::{Format, yaml};
use crate::terminal::output::{listed, note};

/// An exception stands in for credentials, and for nothing else.
const CURABLE: [Reason; 8] = [
    Reason::NoProof,
    Reason::ProofExpired,
    Reason::Denied,
    Reason::Rejected,
    Reason::NotFound,
    Reason::Outage,
    Reason::TooManyChecks,
    Reason::Unenforced,
];

const PREAMBLE: &str = "\
# Each entry lets a namespace run an image that it has shown no right to. Keep only those that the
# image's owner agrees to, and add them to any exceptions that your values have already.
";

pub fn print(findings: &[Finding], format: Format) -> io::Result<()> {
    let mut workloads = BTreeMap::<_, BTreeSet<_>>::new();
    for it in findings {
        let is_curable = CURABLE.iter().any(|reason| reason.to_string() == it.reason);
        let repository = it.repository.as_ref().and_then(|text| text.parse::<Repository>().ok());
        match repository.filter(|_| is_curable && is_namespace(&it.namespace)) {
            Some(repository) => {
                workloads.entry((&it.namespace, repository)).or_default().insert(&it.workload);
            }
            None => note(format_args!(
                "no exception helps {} in {} with {}: {}",
                it.workload,
                it.namespace,
                it.image,
                if is_curable { "its repository is not known" } else { &it.reason }
            )),
        }
    }
    let entries = workloads.into_iter().map(|((namespace, repository), workloads)| Exception {
        namespace: namespace.clone(),
        repository: RepositoryPattern::Exact(repository),
        reason: format!("no working pull secret in {}", listed(&Vec::from_iter(workloads))),
        until: None,
    });
    let values = json!({"config": {"exceptions": Vec::from_iter(entries)}});
    format.print(&values, || write!(io::stdout(), "{PREAMBLE}{}", yaml(values.clone())?))
}
