use std::process::ExitCode;

use tonic::Code;

use super::audit::require_file;
use super::locate::{Locate, Source};
use crate::audit::{Filter, ImageSearch, Window};
use crate::proto::admin as api;
use crate::terminal::explain::{is_refused, print_image, print_pod, print_pods_csv};
use crate::terminal::format::SheetArgs;
use crate::terminal::output::{answer, note};
use crate::terminal::report::{self, print_coverage, print_uses};

/// Say why a pod may or may not use its images, or who may use an image and who has run it
///
/// Exits with 3 if a container is refused, or would be.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  pullproof explain shop/web-6d4b75cb6d-x2x7k\n  pullproof explain registry.example/shop/web:1.4 --since 7d"
)]
pub struct ExplainArgs {
    /// NAMESPACE/POD, or an image's name, digest or ID
    target: String,
    /// Read the target as an image, even if a pod has that name
    #[arg(long)]
    image: bool,
    #[command(flatten)]
    window: Window,
    #[command(flatten)]
    locate: Locate,
    #[command(flatten)]
    output: SheetArgs,
}

impl ExplainArgs {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        self.window.check()?;
        let request = api::ExplainRequest { target: self.target.clone(), is_image: self.image };
        let (cached, not_found) = match self.ask(request).await? {
            Ok(api::ExplainReply { pod: Some(pod), .. }) => return self.explain_pod(pod),
            Ok(reply) => (reply.image, None),
            Err(status) if status.code() == Code::NotFound => (None, Some(status)),
            Err(status) => return Err(status.into()),
        };
        // An image that has left the node is still in the log.
        let history = match (self.history(cached.as_ref()).await, not_found) {
            (Ok(history), _) if cached.is_some() || !history.uses.is_empty() => history,
            (Err(error), None) => {
                note(format_args!("cannot tell who has run it: {error:#}"));
                api::ReportReply::default()
            }
            (_, status) => return Err(status.unwrap_or(tonic::Status::not_found("")).into()),
        };
        let api::ReportReply { uses, coverage, .. } = history.clone();
        let reply = api::ExplainReply { pod: None, image: cached, uses, coverage };
        let for_people = || {
            reply.image.iter().try_for_each(print_image)?;
            reply.coverage.iter().try_for_each(|coverage| {
                print_uses(&reply.uses, *self.output)?;
                print_coverage(coverage, *self.output)
            })
        };
        self.output.print_sheet(&reply, for_people, || report::print_csv(&history))?;
        Ok(ExitCode::SUCCESS)
    }

    async fn ask(
        &self,
        request: api::ExplainRequest,
    ) -> anyhow::Result<Result<api::ExplainReply, tonic::Status>> {
        Ok(match self.locate.source()? {
            Source::Daemon(mut daemon) => daemon.explain(request).await.map(|it| it.into_inner()),
            Source::Files(files) => files.explain(&request),
        })
    }

    fn explain_pod(&self, pod: api::PodExplanation) -> anyhow::Result<ExitCode> {
        anyhow::ensure!(!self.window.is_set(), "{}", crate::terminal::explain::ONLY_THE_PRESENT);
        let reply = api::ExplainReply { pod: Some(pod.clone()), ..<_>::default() };
        self.output.print_sheet(&reply, || print_pod(&pod), || print_pods_csv([("", &pod)]))?;
        Ok(answer(!is_refused(&pod)))
    }

    async fn history(&self, cached: Option<&api::Image>) -> anyhow::Result<api::ReportReply> {
        let by_id = || cached.map_or("", |it| &it.id).parse();
        let search = self.target.parse::<ImageSearch>().or_else(|_| by_id());
        let mut search = search.map_err(anyhow::Error::msg)?;
        cached.iter().for_each(|image| search.add_id(&image.id));
        let log = self.locate.audit_log().await?;
        require_file(&log)?;
        let (window, image) = (self.window, Some(search));
        Ok(report::of_logs(&[log], &Filter { window, image, lists_uses: true, ..<_>::default() })?)
    }
}
