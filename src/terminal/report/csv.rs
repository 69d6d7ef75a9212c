//! A report as one sheet. It holds what was covered too, so that it can be handed on alone.

use std::io;

use crate::proto::admin::{Arrival, Finding, ReportReply};
use crate::terminal::csv::{self, Column};

pub fn print_csv(report: &ReportReply) -> io::Result<()> {
    let coverage = report.coverage.clone().unwrap_or_default();
    let arrivals = Vec::from_iter(report.arrivals.iter().cloned().map(arrival));
    let gaps = Vec::from_iter(coverage.gaps.into_iter().map(|gap| Finding {
        reason: gap.cause,
        meaning: Some(gap.message),
        ..Finding::default()
    }));
    let spans = Vec::from_iter(coverage.spans.into_iter().map(|span| Finding {
        nodes: vec![span.node],
        first_seen: span.from,
        last_seen: span.to,
        ..Finding::default()
    }));
    let lists = [
        ("findings", &report.findings),
        ("withoutProof", &report.without_proof),
        ("uses", &report.uses),
        ("arrivals", &arrivals),
        ("gaps", &gaps),
        ("spans", &spans),
    ];
    let rows = lists.into_iter().flat_map(|(list, all)| all.iter().map(move |it| (list, it)));
    let columns: [Column<(&str, &Finding)>; _] = [
        ("list", |(list, _)| list.to_string()),
        ("cluster", |(_, it)| it.cluster().into()),
        ("namespace", |(_, it)| it.namespace.clone()),
        ("workload", |(_, it)| it.workload.clone()),
        ("image", |(_, it)| it.image.clone()),
        ("imageId", |(_, it)| it.image_id().into()),
        ("outcome", |(_, it)| it.outcome.clone()),
        ("reason", |(_, it)| it.reason.clone()),
        ("source", |(_, it)| it.source().into()),
        (
            "podCount",
            |(_, it)| if it.pod_count == 0 { "".into() } else { it.pod_count.to_string() },
        ),
        ("firstSeen", |(_, it)| it.first_seen.clone()),
        ("lastSeen", |(_, it)| it.last_seen.clone()),
        ("nodes", |(_, it)| it.nodes.join(" ")),
        ("pods", |(_, it)| it.pods.join(" ")),
        ("meaning", |(_, it)| it.meaning().into()),
        ("remedy", |(_, it)| it.remedy().into()),
    ];
    csv::print_csv(&Vec::from_iter(rows), &columns)
}

fn arrival(Arrival { cluster, image, image_id, reason, nodes, last_seen }: Arrival) -> Finding {
    Finding { cluster, image, image_id: Some(image_id), reason, nodes, last_seen, ..<_>::default() }
}
