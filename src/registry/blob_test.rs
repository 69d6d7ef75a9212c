//! Downloads a blob and puts it to a test, within the node's budget.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::budget::{MAX_WINDOW_LOG, USUAL_WINDOW_LOG};
use super::download::{BATCH_BYTES, Download, Place};
use super::layer_stream::{Hashing, State, needs_window, unshown};
use crate::image::LayerId;
use crate::policy::{Diagnosis, Failure, Test};

/// A small window waits for less memory.
const WINDOW_LOGS: [u32; 3] = [USUAL_WINDOW_LOG, 25, MAX_WINDOW_LOG];
/// The kubelet evicts pods from a disk that has less than 15% left.
const FREE_SHARE_OF_DISK: u64 = 6;

enum Feed {
    Network(Box<Download>),
    /// With the offset that comes next.
    Spool(Arc<File>, u64),
}

/// Returns the hash of the blob as it was served.
pub async fn run(
    place: &mut Place<'_>,
    test: Test,
    spool_folder: &Path,
) -> Result<LayerId, Diagnosis> {
    let mut feed = Feed::Network(Box::default());
    let mut start = feed.next(place).await?;
    if !needs_window(test, &start) {
        let hashing = Hashing::new(test, &place.blob.digest, &start, 0)?;
        let passed = hash(hashing, start, &mut feed, place);
        return passed.await?.ok_or_else(|| unshown("the blob is damaged"));
    }
    // A window is held until the blob ends, so the blob is on the node before it gets one.
    let (folder, budget) = (spool_folder.to_owned(), place.budget);
    if let Some(file) = budget.work(|| tempfile::tempfile_in(folder).ok().filter(has_room)).await {
        feed = spool(file.into(), start, feed, place).await?;
        start = feed.next(place).await?;
    }
    for log in WINDOW_LOGS {
        let window = budget.take_window(log).await;
        let hashing = Hashing::new(test, &place.blob.digest, &start, log)?;
        if let Some(served) = hash(hashing, start, &mut feed, place).await? {
            return Ok(served);
        }
        drop(window);
        feed.rewind();
        start = feed.next(place).await?;
    }
    Err(unshown("the blob is zstd with a window of over 128 MiB"))
}

/// `None` if its window is too small.
async fn hash(
    mut hashing: Hashing,
    start: Bytes,
    feed: &mut Feed,
    place: &mut Place<'_>,
) -> Result<Option<LayerId>, Diagnosis> {
    let mut batch = Some(start);
    loop {
        let turn = place.budget.work(move || {
            let state = if let Some(bytes) = batch { hashing.feed(bytes) } else { hashing.go_on() };
            (hashing, state)
        });
        let state;
        (hashing, state) = turn.await;
        batch = match state? {
            State::Hungry => Some(feed.next(place).await?),
            State::Busy => None,
            State::Passed(served) => return Ok(Some(served)),
            State::WindowTooSmall => return Ok(None),
        };
    }
}

/// Returns where the blob can be read from its start: the file, or the network if the disk filled.
async fn spool(
    file: Arc<File>,
    mut batch: Bytes,
    mut rest: Feed,
    place: &mut Place<'_>,
) -> Result<Feed, Diagnosis> {
    let mut offset = 0;
    while !batch.is_empty() {
        let (file, at) = (file.clone(), offset);
        offset += batch.len() as u64;
        if !place
            .budget
            .work(move || has_room(&file) && file.write_all_at(&batch, at).is_ok())
            .await
        {
            return Ok(Feed::Network(Box::default()));
        }
        batch = rest.next(place).await?;
    }
    Ok(Feed::Spool(file, 0))
}

fn has_room(file: &File) -> bool {
    rustix::fs::fstatvfs(file).is_ok_and(|it| it.f_bavail > it.f_blocks / FREE_SHARE_OF_DISK)
}

impl Feed {
    fn rewind(&mut self) {
        match self {
            Self::Network(download) => **download = Download::default(),
            Self::Spool(_, offset) => *offset = 0,
        }
    }

    async fn next(&mut self, place: &mut Place<'_>) -> Result<Bytes, Diagnosis> {
        let (file, offset) = match self {
            Self::Network(download) => return download.next(place).await,
            Self::Spool(file, offset) => (file.clone(), offset),
        };
        let at = *offset;
        let read = place.budget.work(move || {
            let mut batch = vec![0; BATCH_BYTES];
            let length = file.read_at(&mut batch, at)?;
            batch.truncate(length);
            io::Result::Ok(batch)
        });
        let batch =
            read.await.map_err(|_| Diagnosis::new(Failure::Outage, "the node's disk failed"))?;
        *offset += batch.len() as u64;
        Ok(batch.into())
    }
}
