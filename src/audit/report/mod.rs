//! Which workloads were refused or would be, from the logs of one node or many.

mod arrivals;
mod coverage;
mod findings;
mod history;
mod overflow;
mod sources;

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::path::PathBuf;

use serde::Serialize;

use super::read::{Forward, is_damage, is_unsupported, missing_rotations};
use super::{Filter, Line, Outcome, cannot};
pub use arrivals::Arrival;
use arrivals::Arrivals;
pub use coverage::Coverage;
use coverage::Survey;
pub use findings::Finding;
use findings::Findings;
use history::History;
use overflow::Overflow;

/// About 60 MB. The lines of any further pods wait on disk.
const MAX_PODS_IN_MEMORY: usize = 50_000;

#[derive(Debug, Serialize)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub arrivals: Vec<Arrival>,
    pub coverage: Coverage,
}

impl Report {
    /// Each of `logs` is a log with its rotated files, a folder of logs, or `-`.
    pub fn of(logs: &[PathBuf], filter: &Filter) -> io::Result<Self> {
        Self::in_rounds_of(MAX_PODS_IN_MEMORY, logs, filter)
    }

    fn in_rounds_of(max_pods: usize, logs: &[PathBuf], filter: &Filter) -> io::Result<Self> {
        let paths = sources::find(logs)?;
        let (mut tally, mut whole_files) = (Tally { max_pods, ..Tally::default() }, 0);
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
        tally.settle_pods(filter)?;
        Ok(tally.finish(filter, &missing_rotations(&paths)))
    }

    pub fn names_refusals(&self) -> bool {
        self.findings.iter().any(|finding| finding.outcome != Outcome::Unknown)
    }
}

#[derive(Default)]
struct Tally {
    max_pods: usize,
    round: Round,
    has_audit_lines: bool,
    findings: Findings,
    arrivals: Arrivals,
    survey: Survey,
}

/// Some of the pods, with all their lines. It keeps hashes of what it only needs to tell apart.
#[derive(Default)]
struct Round {
    hasher: RandomState,
    event_ids: HashSet<u64>,
    pods: HashMap<u64, History>,
    overflow: Overflow,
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
            if filter.is_too_old(&line) {
                self.survey.add_too_old(line);
            } else {
                self.add(line, filter)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, line: Line, filter: &Filter) -> io::Result<()> {
        let Round { hasher, event_ids, pods, overflow } = &mut self.round;
        let is_wanted = filter.accepts(&line);
        let pod = line.pod.as_ref().filter(|_| is_wanted);
        let pod = pod.map(|pod| hasher.hash_one((&line.cluster, &line.node, pod)));
        if let Some(pod) = pod.filter(|pod| pods.len() >= self.max_pods && !pods.contains_key(pod))
        {
            return overflow.add(pod, &line.json);
        }
        if !line.id.is_empty() && !event_ids.insert(hasher.hash_one(&line.id)) {
            return Ok(());
        }
        self.survey.add(&line);
        if is_wanted {
            self.arrivals.add(&line);
        }
        if let Some(pod) = pod {
            pods.entry(pod).or_default().add(line, self.survey.coverage.lines, hasher);
        }
        Ok(())
    }

    /// Turns this round's pods into findings, and then those that it set aside.
    fn settle_pods(&mut self, filter: &Filter) -> io::Result<()> {
        let Round { pods, overflow, .. } = std::mem::take(&mut self.round);
        self.survey.coverage.pods += pods.len();
        for history in pods.into_values() {
            let troubles = history.troubles();
            let is_unknown = troubles.iter().any(|trouble| trouble.outcome == Outcome::Unknown);
            self.survey.coverage.unknown_pods += usize::from(is_unknown);
            troubles.iter().for_each(|it| self.findings.add(it, history.workload.as_deref()));
        }
        for part in overflow.into_parts()? {
            let mut lines = Forward::new(part);
            while let Some(raw) = lines.next_line()? {
                Line::parse(raw.text).map_or(Ok(()), |line| self.add(line, filter))?;
            }
            self.settle_pods(filter)?;
        }
        Ok(())
    }

    fn finish(self, filter: &Filter, missing: &[PathBuf]) -> Report {
        let arrivals = self.arrivals.finish(|cluster, node| self.survey.true_name(cluster, node));
        let coverage = self.survey.finish(filter, missing);
        Report { findings: self.findings.into_sorted(), arrivals, coverage }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn pods_that_are_set_aside_on_disk_give_the_same_report() {
        let line = |pod: u32, second: u32, outcome: &str| {
            json!({
                "id": format!("{pod}-{second}"),
                "time": format!("2026-01-01T00:00:0{second}Z"),
                "event": "create",
                "pod": { "namespace": "a", "name": format!("p{pod}") },
                "workload": format!("Job/{}", pod % 4),
                "outcome": outcome,
            })
        };
        let fixed = (0..300).step_by(3).map(|pod| line(pod, 2, "allowed"));
        let refused_twice = (0..600).map(|n| line(n % 300, 1, "refused"));
        let text = String::from_iter(fixed.chain(refused_twice).map(|line| format!("{line}\n")));
        let log = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&log, text).unwrap();
        let [small, large] = [5, 1000].map(|max_pods| {
            json!(Report::in_rounds_of(max_pods, &[log.path().into()], &Filter::default()).unwrap())
        });
        assert_eq!(small, large);
        assert_eq!([&small["coverage"]["lines"], &small["findings"][0]["podCount"]], [400, 50]);
    }

    #[test]
    fn of_too_many_pods_without_a_workload_the_first_by_name_are_named() {
        let line = |pod: u32| {
            let pod = json!({"namespace": "a", "name": format!("p{pod:04}")});
            json!({"time": "2026-01-01T00:00:00Z", "event": "create", "pod": pod, "outcome": "refused"})
        };
        let log = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&log, String::from_iter((0..1500).map(|n| format!("{}\n", line(n)))))
            .unwrap();
        let findings = Report::of(&[log.path().into()], &Filter::default()).unwrap().findings;
        assert_eq!((&*findings[0].workload, findings[0].pod_count), ("Pod/*", 500));
        assert_eq!((findings.len(), &*findings[1000].workload), (1001, "Pod/p0999"));
    }
}
