//! Which workloads were refused or would be, from the logs of one node or many.

mod arrivals;
mod coverage;
mod history;
mod sources;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;

use super::read::{Forward, is_damage, is_unsupported, missing_rotations};
use super::{Filter, Line, Outcome, cannot};
use crate::policy::Reason;
pub use arrivals::Arrival;
use arrivals::Arrivals;
pub use coverage::Coverage;
use coverage::Survey;
use history::{History, Trouble};

#[derive(Debug, Serialize)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub arrivals: Vec<Arrival>,
    pub coverage: Coverage,
}

/// The pods of one workload that are in the same trouble over one image.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    pub namespace: String,
    /// `Pod/NAME` where the log names none.
    pub workload: String,
    pub image: String,
    /// `refused`, `would-refuse` or `unknown`.
    pub outcome: Outcome,
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meaning: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<&'static str>,
    pub pods: BTreeSet<String>,
    pub nodes: BTreeSet<String>,
    pub last_seen: Timestamp,
}

impl Report {
    /// Each of `logs` is a log with its rotated files, a folder of logs, or `-`.
    pub fn of(logs: &[PathBuf], filter: &Filter) -> io::Result<Self> {
        let paths = sources::find(logs)?;
        let (mut tally, mut whole_files) = (Tally::default(), 0);
        for path in &paths {
            let read = (!is_unsupported(path))
                .then(|| sources::open(path).and_then(|reader| tally.read(reader, filter)));
            match read {
                Some(Ok(())) => whole_files += 1,
                Some(Err(error)) if !is_damage(&error) => return Err(cannot("read", path, error)),
                _ => tally.survey.coverage.skipped_files.push(path.display().to_string()),
            }
        }
        let has_other_text = tally.survey.coverage.unreadable_lines > 0;
        if !tally.has_audit_lines && (has_other_text || whole_files == 0) {
            let fix = "name the files that pullproof wrote, as plain text or packed with gzip";
            let message = format!("found no audit lines in {logs:?}; {fix}");
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        Ok(tally.finish(filter, &missing_rotations(&paths)))
    }

    pub fn names_refusals(&self) -> bool {
        self.findings.iter().any(|finding| finding.outcome != Outcome::Unknown)
    }
}

/// Keeps hashes of what it only needs to tell apart, since a fleet's logs are large.
#[derive(Default)]
struct Tally {
    hasher: RandomState,
    event_ids: HashSet<u64>,
    pods: HashMap<u64, History>,
    has_audit_lines: bool,
    arrivals: Arrivals,
    survey: Survey,
}

impl Tally {
    fn read(&mut self, reader: impl Read, filter: &Filter) -> io::Result<()> {
        let mut lines = Forward::new(reader);
        self.survey.begin_file();
        while let Some(raw) = lines.next_line()? {
            let Some(line) = Line::parse(raw.text) else {
                self.survey.coverage.unreadable_lines += u64::from(!raw.is_blank());
                continue;
            };
            self.has_audit_lines = true;
            self.survey.note_age(&line);
            if !filter.is_too_old(&line)
                && (line.id.is_empty() || self.event_ids.insert(self.hasher.hash_one(&line.id)))
            {
                self.survey.add(&line);
                if !filter.accepts(&line) {
                    continue;
                }
                self.arrivals.add(&line);
                if line.pod.is_some() {
                    let pod = self.hasher.hash_one((&line.cluster, &line.node, &line.pod));
                    let sequence = self.survey.coverage.lines;
                    self.pods.entry(pod).or_default().add(line, sequence, &self.hasher);
                }
            }
        }
        Ok(())
    }

    fn finish(mut self, filter: &Filter, missing: &[PathBuf]) -> Report {
        let mut findings = BTreeMap::new();
        self.survey.coverage.pods = self.pods.len();
        for history in self.pods.values() {
            let troubles = history.troubles();
            let is_unknown = troubles.iter().any(|trouble| trouble.outcome == Outcome::Unknown);
            self.survey.coverage.unknown_pods += usize::from(is_unknown);
            for finding in troubles.iter().map(|t| Finding::new(t, history.workload.as_deref())) {
                if let Some(same) = findings.get_mut(&finding.key()) {
                    Finding::merge(same, finding);
                } else {
                    findings.insert(finding.key(), finding);
                }
            }
        }
        let arrivals = self.arrivals.finish(|cluster, node| self.survey.true_name(cluster, node));
        let coverage = self.survey.finish(filter, missing);
        Report { findings: findings.into_values().collect(), arrivals, coverage }
    }
}

impl Finding {
    fn new(trouble: &Trouble<'_>, workload: Option<&str>) -> Self {
        let line = trouble.cause;
        let pod = line.pod.clone().unwrap_or_default();
        Self {
            cluster: line.cluster.clone(),
            namespace: pod.namespace,
            workload: workload.map_or_else(|| format!("Pod/{}", pod.name), str::to_owned),
            image: line.image_name().to_owned(),
            outcome: trouble.outcome,
            reason: line.reason.clone(),
            meaning: line.known_reason().map(Reason::meaning),
            remedy: line.known_reason().and_then(Reason::remedy),
            pods: [pod.name].into(),
            nodes: [line.node.clone()].into(),
            last_seen: trouble.last_seen,
        }
    }

    fn key(&self) -> (Option<String>, [String; 5]) {
        let outcome = self.outcome.to_string();
        let parts = [&self.namespace, &self.image, &self.workload, &outcome, &self.reason];
        (self.cluster.clone(), parts.map(String::clone))
    }

    fn merge(&mut self, other: Self) {
        self.pods.extend(other.pods);
        self.nodes.extend(other.nodes);
        self.last_seen = self.last_seen.max(other.last_seen);
    }
}
