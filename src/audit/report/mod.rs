//! Which workloads were refused or would be, from the logs of one node or many.

mod history;
mod sources;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;

use super::read::{Forward, is_compressed};
use super::{Filter, Line, Outcome, cannot};
use crate::policy::Reason;
use history::{History, Trouble};

#[derive(Debug, Serialize)]
pub struct Report {
    pub findings: Vec<Finding>,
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

/// What the report rests on, and what it could not see.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Coverage {
    /// `CLUSTER/NODE` where the log names a cluster.
    pub nodes: BTreeSet<String>,
    pub modes: BTreeSet<String>,
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    pub lines: u64,
    pub pods: usize,
    pub unknown_pods: usize,
    pub dropped_lines: u64,
    pub unreadable_lines: u64,
    /// Lines with an event or an outcome that this version does not know.
    pub unrecognized_lines: u64,
    pub skipped_files: Vec<String>,
}

impl Report {
    /// Each of `logs` is a log with its rotated files, a folder of logs, or `-`.
    pub fn of(logs: &[PathBuf], filter: &Filter) -> io::Result<Self> {
        let (compressed, readable): (Vec<_>, Vec<_>) =
            sources::find(logs)?.into_iter().partition(|path| is_compressed(path));
        let mut tally = Tally::default();
        for path in &readable {
            let read = sources::open(path).and_then(|reader| tally.read(reader, filter));
            read.map_err(|error| cannot("read", path, error))?;
        }
        let skipped = compressed.iter().map(|path| path.display().to_string());
        tally.coverage.skipped_files = skipped.collect();
        if !tally.has_audit_lines && (tally.coverage.unreadable_lines > 0 || readable.is_empty()) {
            let fix =
                "name the files that pullproof wrote, and pipe compressed ones in through zcat";
            let message = format!("found no audit lines in {logs:?}; {fix}");
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        Ok(tally.finish())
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
    coverage: Coverage,
}

impl Tally {
    fn read(&mut self, reader: impl Read, filter: &Filter) -> io::Result<()> {
        let mut lines = Forward::new(reader);
        while let Some(raw) = lines.next_line()? {
            let Some(line) = Line::parse(raw.text) else {
                self.coverage.unreadable_lines += u64::from(!raw.is_blank());
                continue;
            };
            self.has_audit_lines = true;
            if !filter.is_too_old(&line)
                && (line.id.is_empty() || self.event_ids.insert(self.hasher.hash_one(&line.id)))
            {
                self.coverage.add(&line);
                if line.pod.is_some() && filter.accepts(&line) {
                    let pod = self.hasher.hash_one((&line.cluster, &line.node, &line.pod));
                    self.pods.entry(pod).or_default().add(line, self.coverage.lines, &self.hasher);
                }
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Report {
        let mut findings = BTreeMap::new();
        self.coverage.pods = self.pods.len();
        for history in self.pods.values() {
            let troubles = history.troubles();
            let is_unknown = troubles.iter().any(|trouble| trouble.outcome == Outcome::Unknown);
            self.coverage.unknown_pods += usize::from(is_unknown);
            for finding in troubles.iter().map(|t| Finding::new(t, history.workload.as_deref())) {
                if let Some(same) = findings.get_mut(&finding.key()) {
                    Finding::merge(same, finding);
                } else {
                    findings.insert(finding.key(), finding);
                }
            }
        }
        Report { findings: findings.into_values().collect(), coverage: self.coverage }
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

impl Coverage {
    fn add(&mut self, line: &Line) {
        self.lines += 1;
        self.from = Some(self.from.map_or(line.time, |from| from.min(line.time)));
        self.to = self.to.max(Some(line.time));
        self.nodes.insert(match &line.cluster {
            Some(cluster) => format!("{cluster}/{}", line.node),
            None => line.node.clone(),
        });
        if line.pod.is_some() && !self.modes.contains(&line.mode) {
            self.modes.insert(line.mode.clone());
        }
        if line.known_reason() == Some(Reason::LinesDropped) {
            self.dropped_lines = self.dropped_lines.saturating_add(line.count.unwrap_or(1));
        }
        if line.known_event().is_none() || line.known_outcome().is_none() {
            self.unrecognized_lines += 1;
        }
    }
}
