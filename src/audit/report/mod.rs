//! Who was refused, who would be, and who ran what, from the logs of one node or many.
//!
//! It reads each line once, so that standard input serves too. What lines share is kept in tables,
//! and the rest as a step of a few bytes. The steps are then taken pod by pod.

mod arrivals;
mod coverage;
mod findings;
mod history;
mod kind;
mod logs;
mod merge;
mod sources;
mod steps;

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::PathBuf;

use super::read::{Borrowed, Forward, is_damage, is_unsupported, missing_rotations};
use super::{Filter, Line, Outcome, cannot};
use crate::proto::admin::ReportReply;
use arrivals::Arrivals;
use coverage::Survey;
use findings::{Findings, Sighting, Statement};
use history::{History, Stage};
use kind::Kind;
use logs::Logs;
pub use merge::merge;
use steps::{Step, Steps, Table};

const NO_WORKLOAD: u32 = u32::MAX;

/// Each of `logs` is a log with its rotated files, a folder of logs, or `-`. `on_progress` gets the
/// bytes read so far, and their total if that is known.
pub fn of(
    logs: &[PathBuf],
    filter: &Filter,
    on_progress: &mut dyn FnMut(u64, Option<u64>),
) -> io::Result<ReportReply> {
    let paths = sources::find(logs)?;
    let (mut tally, total, mut done) = (Tally::new(filter), sources::size_of(&paths), 0);
    let mut count = |bytes| {
        done += bytes;
        on_progress(done, total);
    };
    let (mut has_audit_lines, mut whole_files) = (false, 0);
    for path in &paths {
        tally.logs.begin_file();
        let mut read = || {
            let mut lines = Forward::new(sources::open(path, &mut count)?);
            while let Some(raw) = lines.next_line()? {
                let Some(line) = Line::borrowing(raw.text) else {
                    tally.survey.coverage.unreadable_lines += u64::from(!raw.is_blank());
                    continue;
                };
                has_audit_lines = true;
                if let Err(error) = tally.add(&line) {
                    return Ok(Err(error));
                }
            }
            io::Result::Ok(Ok(()))
        };
        match (!is_unsupported(path)).then(&mut read) {
            Some(Ok(kept)) => whole_files += kept.map(|()| 1)?,
            Some(Err(error)) if !is_damage(&error) => return Err(cannot("read", path, error)),
            _ => tally.survey.coverage.skipped_files.push(path.display().to_string()),
        }
    }
    let has_other_text = tally.survey.coverage.unreadable_lines > 0;
    if !has_audit_lines && (has_other_text || whole_files == 0) {
        let fix = "give the lines as pullproof wrote them, one JSON object to a line, as plain text \
                   or packed with gzip";
        let message = format!("found no audit lines in {logs:?}; {fix}");
        return Err(io::Error::new(io::ErrorKind::InvalidData, message));
    }
    tally.finish(&missing_rotations(&paths))
}

impl ReportReply {
    pub fn names_refusals(&self) -> bool {
        self.findings.iter().any(|finding| finding.outcome != Outcome::Unknown.to_string())
    }
}

struct Tally<'a> {
    filter: &'a Filter,
    hasher: RandomState,
    kinds: Table<Kind>,
    workloads: Table<Box<str>>,
    logs: Logs,
    steps: Steps,
    arrivals: Arrivals,
    survey: Survey,
}

impl<'a> Tally<'a> {
    fn new(filter: &'a Filter) -> Self {
        let (hasher, kinds, workloads, logs, arrivals, survey) = Default::default();
        Self { filter, hasher, kinds, workloads, logs, steps: Steps::new(), arrivals, survey }
    }

    fn add(&mut self, line: &Line<Borrowed<'_>>) -> io::Result<()> {
        let node = self.logs.add(line, self.filter.window);
        let is_news = self.survey.add(line, self.filter.window);
        // Any line can tell an image's name, also one that the question is not about.
        let kind = self.kinds.position(Kind::key(line), || Kind::of(line));
        if !is_news {
            return Ok(());
        }
        self.arrivals.add(line, self.filter);
        let Some(pod) = line.pod.as_ref().filter(|_| self.filter.accepts_any_image(line)) else {
            return Ok(());
        };
        let is_named = self.filter.lists_uses || self.kinds[kind].may_be_listed();
        let workload = line.workload.as_deref();
        let time = line.time.as_nanosecond().clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        self.steps.add(Step {
            pod: self.hasher.hash_one((&line.cluster, &line.node, pod)),
            at: (time, line.seq.unwrap_or(self.survey.coverage.lines)),
            kind,
            node,
            workload: workload.map_or(NO_WORKLOAD, |it| self.workloads.position(it, || it.into())),
            pod_name: if is_named { pod.name.as_bytes() } else { &[] },
        })
    }

    fn finish(self, missing: &[PathBuf]) -> io::Result<ReportReply> {
        let Self { filter, mut kinds, workloads, logs, steps, arrivals, mut survey, .. } = self;
        let mut search = filter.image.clone();
        if let Some(search) = &mut search {
            search.learn_all(kinds.items.iter().map(|it| &it.image).chain(arrivals.images()));
        }
        kind::complete(&mut kinds.items, search.as_ref());

        let (nodes, coverage) = (logs.true_names(), &mut survey.coverage);
        let [mut findings, mut without_proof, mut uses] = <[Findings; 3]>::default();
        steps.by_pod(|steps| {
            let history = History::of(steps, &kinds);
            let workload = steps.iter().rfind(|it| it.workload != NO_WORKLOAD);
            let name = steps.iter().map(|it| it.pod_name).max().unwrap_or_default();
            let name = str::from_utf8(name).unwrap_or_default();
            let sighting = |stage: &Stage, last_seen| Sighting {
                pod: stage.last.pod,
                name,
                workload: workload.map(|it| &*workloads[it.workload]),
                node: &nodes[stage.last.node as usize],
                repository: kinds[stage.last.kind].image.repository.as_deref(),
                times: (stage.first, last_seen),
            };
            let troubles = history.troubles();
            coverage.pods += u64::from(history.is_wanted());
            coverage.unknown_pods +=
                u64::from(troubles.iter().any(|it| it.outcome == Outcome::Unknown));
            for it in troubles {
                let statement = trouble_of(&kinds[it.cause.last.kind], it.outcome);
                findings.add(statement, &sighting(it.cause, it.last_seen));
            }
            for (stage, start) in history.starts() {
                let Some(statement) = start_of(&kinds[stage.last.kind]) else { continue };
                let seen = sighting(stage, stage.last.at.0);
                if start.lacks_proof {
                    without_proof.add(statement, &seen);
                }
                if filter.lists_uses {
                    uses.add(statement, &seen);
                }
            }
        })?;
        let true_name =
            |cluster: Option<&str>, node: &str, series: &str| logs.true_name(cluster, node, series);
        Ok(ReportReply {
            findings: findings.into_sorted(),
            without_proof: without_proof.into_sorted(),
            uses: uses.into_sorted(),
            arrivals: arrivals.finish(search.as_ref(), true_name),
            coverage: Some(survey.finish(&logs, filter.window, missing)),
        })
    }
}

fn trouble_of(kind: &Kind, outcome: Outcome) -> Statement<'_> {
    Statement {
        cluster: kind.cluster.as_deref(),
        namespace: &kind.namespace,
        image: kind.image.shown_name(),
        image_id: None,
        outcome,
        reason: &kind.reason,
        source: None,
    }
}

fn start_of(kind: &Kind) -> Option<Statement<'_>> {
    let start = kind.start.as_ref()?;
    Some(Statement {
        image_id: kind.image.id.as_deref(),
        reason: &start.basis,
        source: start.source.as_deref(),
        ..trouble_of(kind, start.outcome)
    })
}
