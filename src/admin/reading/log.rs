//! Reads the audit log for a remote command, off the thread that relays calls.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use clap::ValueEnum;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use jiff::Timestamp;
use tokio::sync::{Semaphore, mpsc};
use tonic::Status;

use crate::audit::{Destination, Filter, Item, Lookback, Outcome, Tail, Window};
use crate::proto::admin as api;

const MAX_TAILS: usize = 16;

type Batches = mpsc::Sender<Result<api::TailReply, Status>>;

pub struct LogReader {
    /// One at a time, since each holds a summary of the whole log in memory.
    scans: Arc<Semaphore>,
    tails: Arc<Semaphore>,
}

impl LogReader {
    pub fn new() -> Self {
        let [scans, tails] = [1, MAX_TAILS].map(|count| Arc::new(Semaphore::new(count)));
        Self { scans, tails }
    }

    pub async fn scan<T: Send + 'static>(
        &self,
        log: PathBuf,
        filter: api::LogFilter,
        summarize: impl FnOnce(&Path, Filter) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Status> {
        let filter = parse(filter)?;
        let turn = self.scans.clone().acquire_owned().await.map_err(internal)?;
        let log = as_file(log).await?;
        let scan = tokio::task::spawn_blocking(move || (summarize(&log, filter), turn).0);
        scan.await.map_err(internal)?.map_err(internal)
    }

    pub async fn tail(
        &self,
        log: PathBuf,
        request: api::TailRequest,
    ) -> Result<BoxStream<'static, Result<api::TailReply, Status>>, Status> {
        let (log, filter) = (as_file(log).await?, parse(request.filter.unwrap_or_default())?);
        let slot = self.tails.clone().try_acquire_owned().map_err(|_| {
            Status::resource_exhausted(format!(
                "{MAX_TAILS} commands are reading its audit log already; end one of them"
            ))
        })?;
        let lines = request.lines.map_or(usize::MAX, |lines| lines as usize);
        let (batches, mut received) = mpsc::channel(1);
        tokio::task::spawn_blocking(move || {
            let _slot = slot;
            if let Err(error) = send_lines(&log, filter, lines, request.follow, &batches) {
                batches.blocking_send(Err(internal(error))).ok();
            }
        });
        Ok(stream::poll_fn(move |context| received.poll_recv(context)).boxed())
    }
}

async fn as_file(log: PathBuf) -> Result<PathBuf, Status> {
    let is_file = async || tokio::fs::metadata(&log).await.is_ok_and(|it| it.is_file());
    if Destination::of(&log) == Destination::File && is_file().await {
        return Ok(log);
    }
    Err(Status::failed_precondition(format!(
        "its audit log, {log:?}, is not a file; set auditLog to one, or read the lines where \
             you collect them"
    )))
}

fn send_lines(
    log: &Path,
    filter: Filter,
    lines: usize,
    follow: bool,
    batches: &Batches,
) -> io::Result<()> {
    let began = Timestamp::now().to_string();
    let mut tail = Tail::open(log, filter, Lookback { lines, bytes: usize::MAX }, follow)?;
    let mut batch = api::TailReply { began, ..api::TailReply::default() };
    while batches.blocking_send(Ok(batch.clone())).is_ok() {
        let Some(items) = tail.next_batch(|| !batches.is_closed())? else { break };
        batch = api::TailReply { began: batch.began, ..api::TailReply::default() };
        for item in items {
            match item {
                Item::Line(line) => batch.lines.push(line.json),
                Item::Missing(hole) => batch.gaps.push(hole.to_string()),
                Item::Torn { .. } | Item::Damaged(_) => batch.unreadable_lines += 1,
            }
        }
    }
    Ok(())
}

fn parse(filter: api::LogFilter) -> Result<Filter, Status> {
    fn part<T: FromStr<Err: Display>>(text: Option<String>) -> Result<Option<T>, Status> {
        let parsed = text.map(|text| text.parse::<T>()).transpose();
        parsed.map_err(|error| Status::invalid_argument(error.to_string()))
    }
    let outcomes = filter.outcomes.iter().map(|word| Outcome::from_str(word, false));
    let hashes = filter.auth_hashes.iter().map(|hash| hash.parse());
    Ok(Filter {
        window: Window { since: part(filter.since)?, until: part(filter.until)? },
        lists_uses: filter.lists_uses,
        namespace: part(filter.namespace)?,
        pod: filter.pod,
        image: part(filter.image)?,
        outcomes: outcomes.collect::<Result<_, _>>().map_err(Status::invalid_argument)?,
        secret: part(filter.secret)?,
        auth_hashes: hashes.collect::<Result<_, _>>().map_err(Status::invalid_argument)?,
    })
}

fn internal(error: impl Display) -> Status {
    Status::internal(error.to_string())
}
