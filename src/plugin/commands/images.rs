//! `kubectl pullproof images`, and `explain` for an image.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::process::ExitCode;

use anyhow::ensure;
use serde::Serialize;

use super::report::Report;
use crate::audit::{Filter, ImageSearch, Window};
use crate::plugin::cluster::Cluster;
use crate::plugin::nodes::NodeArgs;
use crate::plugin::readers::{self, Absent, Answers, Client};
use crate::policy::NamespacePattern;
use crate::proto::admin::{self as api, Coverage, Finding, LogFilter};
use crate::terminal::csv::{Column, print_csv};
use crate::terminal::explain::describe_access;
use crate::terminal::format::{Format, SheetArgs};
use crate::terminal::output::{field, heading, listed, note, partial, short_id};
use crate::terminal::report::{self, print_coverage, print_uses};

/// List the cached private images, their nodes, and the namespaces that may use them
///
/// With --since or --until, only those that some pod ran in that time.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubectl pullproof images
  kubectl pullproof images -n billing -o wide
  kubectl pullproof images --since 7d -o csv")]
pub struct ImagesArgs {
    /// Public images too
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    window: Window,
    #[command(flatten)]
    nodes: NodeArgs,
    #[command(flatten)]
    output: SheetArgs,
}

/// One image, on the nodes where it has the same standing.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Cached {
    id: String,
    names: BTreeSet<String>,
    standing: String,
    reason: Option<String>,
    why: String,
    nodes: Vec<String>,
    access: Vec<api::Access>,
    /// The namespaces that ran it, where the logs were asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    ran_in: Option<BTreeSet<String>>,
}

#[derive(Serialize)]
struct Listing<'a> {
    images: Vec<Cached>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uses: Option<&'a [Finding]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    coverage: Option<&'a Coverage>,
    #[serde(flatten)]
    absent: &'a Absent,
}

impl ImagesArgs {
    pub async fn run(self, cluster: &Cluster) -> anyhow::Result<ExitCode> {
        self.window.check()?;
        let filter = Filter { window: self.window, lists_uses: true, ..Filter::default() };
        let filter = self.window.is_set().then_some(&filter);
        let is_wanted = |image: &api::Image| self.all || !image.is_public;
        let (mut images, logs) = gather(cluster, &self.nodes, is_wanted, filter).await?;
        images.retain(|it| it.ran_in.as_ref().is_none_or(|namespaces| !namespaces.is_empty()));
        if let Some(namespace) = &cluster.namespace {
            let covers = |it: &api::Access| {
                it.namespace.parse().is_ok_and(|it: NamespacePattern| it.matches(namespace))
            };
            images.retain(|image| image.access.iter().any(covers));
        }

        let coverage = filter.and(logs.report.coverage.as_ref());
        let listing = Listing { images, uses: None, coverage, absent: &logs.absent };
        let table = || listing.print_table(*self.output);
        self.output.print_sheet(&listing, table, || listing.print_csv())?;
        let gaps = Vec::from_iter(coverage.into_iter().flat_map(|it| &it.gaps));
        gaps.iter().for_each(|gap| note(format_args!("PARTIAL: {}", gap.message)));
        logs.absent.tell();
        Ok(if gaps.is_empty() { logs.absent.exit_code(true) } else { partial() })
    }
}

/// Where an image is and who may use it now, and who has run it.
pub async fn explain(
    cluster: &Cluster,
    search: ImageSearch,
    window: Window,
    output: Format,
) -> anyhow::Result<ExitCode> {
    let namespace = cluster.namespace.as_deref().map(str::parse).transpose();
    let (namespace, image) = (namespace.map_err(anyhow::Error::msg)?, Some(search.clone()));
    let filter = Filter { window, namespace, image, lists_uses: true, ..Filter::default() };
    let is_wanted = |image: &api::Image| search.finds_listed(&image.id, &image.names);
    let (images, logs) = gather(cluster, &NodeArgs::default(), is_wanted, Some(&filter)).await?;
    let (uses, coverage) = (&logs.report.uses[..], logs.report.coverage.as_ref());
    ensure!(
        !(images.is_empty() && uses.is_empty() && logs.is_complete()),
        "no node has {search}, and no log says that a pod ran it; see `kubectl pullproof images --all`"
    );
    let listing = Listing { images, uses: Some(uses), coverage, absent: &logs.absent };
    let for_people = || {
        if listing.images.is_empty() {
            heading("No node that answered has this image now.")?;
        }
        listing.images.iter().try_for_each(Cached::print)?;
        print_uses(uses, output)?;
        coverage.map_or(Ok(()), |it| print_coverage(it, output))
    };
    output.print_sheet(&listing, for_people, || report::print_csv(&logs.report))?;
    logs.absent.tell();
    Ok(if logs.is_complete() { ExitCode::SUCCESS } else { partial() })
}

/// The logs are read only with a `filter`.
async fn gather(
    cluster: &Cluster,
    nodes: &NodeArgs,
    is_wanted: impl Fn(&api::Image) -> bool,
    filter: Option<&Filter>,
) -> anyhow::Result<(Vec<Cached>, Report)> {
    let ask = async |mut node: Client, _: &str| {
        let mut images = node.images(api::ImagesRequest {}).await?.into_inner().images;
        images.retain(&is_wanted);
        let report = match filter {
            Some(filter) => node.report(LogFilter::from(filter)).await?.into_inner(),
            None => api::ReportReply::default(),
        };
        Ok((images, report))
    };
    let Answers { by_node, absent } =
        readers::ask(cluster, nodes.targets(cluster).await?, ask).await;
    let (mut cached, mut reports) = (BTreeMap::<_, Cached>::new(), BTreeMap::new());
    for (node, (images, report)) in by_node {
        for api::Image { id, names, standing, reason, why, access, .. } in images {
            let uses = report.uses.iter().filter(|it| it.image_id.as_ref() == Some(&id));
            let ran_in = Vec::from_iter(uses.map(|it| it.namespace.clone()));
            let key = (id.clone(), standing.clone(), reason.clone());
            let new = || Cached { id, standing, reason, why, ..Cached::default() };
            let image = cached.entry(key).or_insert_with(new);
            image.names.extend(names);
            image.nodes.push(node.clone());
            image.access.extend(access);
            image.access.sort_by_key(|it| (it.namespace.clone(), it.basis.clone()));
            image.access.dedup();
            if filter.is_some() {
                image.ran_in.get_or_insert_default().extend(ran_in);
            }
        }
        reports.insert(node, report);
    }
    let mut cached = Vec::from_iter(cached.into_values());
    cached.sort_by(|one, other| one.name().cmp(other.name()));
    Ok((cached, Report::merged(Answers { by_node: reports, absent })))
}

impl Cached {
    /// A tag says more than a digest.
    fn name(&self) -> &str {
        self.names.iter().min_by_key(|it| it.contains('@')).map_or("<none>", String::as_str)
    }

    fn print(&self) -> io::Result<()> {
        heading(format_args!("image {}: {}", short_id(&self.id), self.standing))?;
        field("reason", &self.why)?;
        self.names.iter().try_for_each(|name| field("name", name))?;
        field("may use", describe_access(&self.access).join(", "))?;
        field("nodes", format_args!("{} ({})", self.nodes.len(), listed(&self.nodes)))
    }
}

impl Listing<'_> {
    fn print_table(&self, format: Format) -> io::Result<()> {
        if self.images.is_empty() {
            return heading("No such image is cached on the nodes that answered.");
        }
        let header = ["IMAGE", "ID", "STANDING", "NODES", "MAY BE USED IN", "RAN IN", "NODE NAMES"];
        let row = |it: &Cached| {
            let access = describe_access(&it.access);
            [
                it.name().into(),
                short_id(&it.id).into(),
                it.standing.clone(),
                it.nodes.len().to_string(),
                if format.is_wide() { access.join(", ") } else { listed(&access) },
                it.ran_in.as_ref().map(|it| listed(&Vec::from_iter(it))).unwrap_or_default(),
                listed(&it.nodes),
            ]
        };
        format.table(header, 5 + usize::from(self.coverage.is_some()), self.images.iter().map(row))
    }

    /// One row for each namespace that may use an image.
    fn print_csv(&self) -> io::Result<()> {
        let nobody = [api::Access::default()];
        let rows = self.images.iter().flat_map(|it| {
            let access = if it.access.is_empty() { &nobody[..] } else { &it.access };
            access.iter().map(move |access| (it, access))
        });
        let columns: [Column<(&Cached, &api::Access)>; _] = [
            ("image", |(it, _)| it.name().into()),
            ("imageId", |(it, _)| it.id.clone()),
            ("standing", |(it, _)| it.standing.clone()),
            ("namespace", |(_, access)| access.namespace.clone()),
            ("basis", |(_, access)| access.basis.clone()),
            ("nodes", |(it, _)| it.nodes.join(" ")),
            ("ranIn", |(it, _)| Vec::from_iter(it.ran_in.iter().flatten().cloned()).join(" ")),
        ];
        print_csv(&Vec::from_iter(rows), &columns)
    }
}
