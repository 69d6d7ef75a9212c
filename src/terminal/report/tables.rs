//! A report for people.

use std::collections::BTreeMap;
use std::io;

use crate::policy::{Outcome, Reason};
use crate::proto::admin::{Arrival, Coverage, Finding, ReportReply};
use crate::terminal::format::Format;
use crate::terminal::output::{heading, listed, print_table, section, short_id};

/// Its name, whether it is shown, and its cell.
type Column = (&'static str, bool, fn(&Finding) -> String);

pub fn print_report(report: &ReportReply, has_uses: bool, format: Format) -> io::Result<()> {
    let coverage = report.coverage.clone().unwrap_or_default();
    let caveat = if coverage.complete { "" } else { " But they are incomplete." };
    if coverage.gaps.iter().any(|gap| gap.cause == "empty") {
        heading("The logs tell of no pod, so they cannot show what would be refused.")?;
    } else if report.findings.is_empty() {
        heading(format_args!("No pod in these logs was refused, or would be.{caveat}"))?;
    } else {
        print_rows(&report.findings, false, format)?;
    }
    if has_uses {
        print_uses(&report.uses, format)?;
    } else if !report.without_proof.is_empty() {
        section("These ran an image that may be private, and not on credentials of their own:")?;
        print_rows(&report.without_proof, true, format)?;
    } else if coverage.pods > 0 {
        section(format_args!(
            "No container in these logs started a private image on anything but its own credentials.{caveat}"
        ))?;
    }
    print_arrivals(&report.arrivals)?;
    print_coverage(&coverage, format)
}

pub fn print_uses(uses: &[Finding], format: Format) -> io::Result<()> {
    if uses.is_empty() {
        return section("No pod in these logs ran this image.");
    }
    section("These ran this image:")?;
    print_rows(uses, true, format)
}

/// A start also has its credentials, and the first time that it was seen.
fn print_rows(findings: &[Finding], are_starts: bool, format: Format) -> io::Result<()> {
    let has_clusters = findings.iter().any(|it| it.cluster != findings[0].cluster);
    let columns: [Column; 13] = [
        ("CLUSTER", has_clusters, |it| it.cluster().into()),
        ("NAMESPACE", true, |it| it.namespace.clone()),
        ("IMAGE", true, |it| it.image.clone()),
        ("WORKLOAD", true, |it| it.workload.clone()),
        ("PODS", true, |it| it.pod_count.to_string()),
        ("OUTCOME", true, |it| it.outcome.clone()),
        (if are_starts { "BASIS" } else { "REASON" }, true, |it| it.reason.clone()),
        ("SOURCE", are_starts, |it| it.source().into()),
        ("FIRST SEEN", are_starts, |it| it.first_seen.clone()),
        ("LAST SEEN", true, |it| it.last_seen.clone()),
        ("NODES", format.is_wide(), |it| listed(&it.nodes)),
        ("POD NAMES", format.is_wide(), |it| listed(&it.pods)),
        ("ID", format.is_wide() && are_starts, |it| short_id(it.image_id()).into()),
    ];
    let shown = || columns.iter().filter(|(_, is_shown, _)| *is_shown);
    let rows = findings.iter().map(|it| shown().map(|(.., cell)| cell(it)));
    print_table(&Vec::from_iter(shown().map(|(name, ..)| *name)), rows)?;
    print_remedies(findings)
}

fn print_remedies(findings: &[Finding]) -> io::Result<()> {
    let by_reason: BTreeMap<_, _> = findings.iter().map(|f| (&f.reason, f)).collect();
    for (reason, finding) in by_reason {
        section(format_args!(
            "{reason}: {}",
            finding.meaning.as_deref().unwrap_or("a later version knows this reason")
        ))?;
        if let Some(remedy) = &finding.remedy {
            heading(format_args!("  {remedy}"))?;
        }
    }
    if findings.iter().any(|finding| finding.outcome == Outcome::Unknown.to_string()) {
        section("unknown: it could not be told whether the pod is refused; check its pull secret")?;
    }
    Ok(())
}

fn print_arrivals(arrivals: &[Arrival]) -> io::Result<()> {
    if arrivals.is_empty() {
        return Ok(());
    }
    section("These images look private, and arrived without a pull that pullproof saw:")?;
    let row = |Arrival { image, image_id, reason, last_seen, nodes, .. }| {
        [image, short_id(&image_id).into(), reason, last_seen, listed(&nodes)]
    };
    print_table(&["IMAGE", "ID", "REASON", "ARRIVED", "NODES"], arrivals.iter().cloned().map(row))?;
    let advice = [
        (
            Reason::Preloaded,
            "any pod may use it. If it is private, run `pullproof \
             revoke IMAGE`.",
        ),
        (
            Reason::UnknownOrigin,
            "the runtime's store does not show it as imported, so it is restricted. If you loaded it and any pod may use \
             it, run `pullproof preload IMAGE`.",
        ),
    ];
    for (reason, advice) in advice {
        if arrivals.iter().any(|arrival| arrival.reason == reason.to_string()) {
            section(format_args!("{reason}: {advice}"))?;
        }
    }
    Ok(())
}

pub fn print_coverage(coverage: &Coverage, format: Format) -> io::Result<()> {
    if !coverage.complete {
        section(
            "This answer is PARTIAL, so a pod that it does not name may have run, or been refused:",
        )?;
    }
    coverage.gaps.iter().try_for_each(|gap| heading(format_args!("  {}", gap.message)))?;
    if let lines @ 1.. = coverage.unnumbered_lines {
        section(format_args!(
            "{lines} lines are of a release that did not number them, so a gap among those would \
             not show."
        ))?;
    }
    if format.is_wide() && !coverage.spans.is_empty() {
        heading("")?;
        let rows = coverage.spans.iter().map(|it| [&it.node, &it.from, &it.to]);
        print_table(&["NODE", "FIRST LINE", "LAST LINE"], rows)?;
    }
    let time = match (&coverage.from, &coverage.to) {
        (Some(from), Some(to)) => format!("{from} to {to}"),
        _ => "none".to_owned(),
    };
    let Coverage { nodes, pods, unknown_pods, lines, .. } = coverage;
    section(format_args!("Nodes:   {} ({})", nodes.len(), listed(nodes)))?;
    heading(format_args!("Time:    {time}"))?;
    heading(format_args!("Modes:   {}", listed(&coverage.modes)))?;
    heading(format_args!("Pods:    {pods}, {unknown_pods} with an unknown outcome"))?;
    heading(format_args!(
        "Lines:   {lines} read, {} missing, {} dropped by the daemon, {} unreadable",
        coverage.missing_lines, coverage.dropped_lines, coverage.unreadable_lines
    ))
}
