use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;

use super::Event;

const SCHEMA: u32 = 1;
const QUEUED_LINES: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub struct AuditSettings {
    pub destination: PathBuf,
    pub max_bytes: u64,
    pub max_files: u32,
    pub cluster: Option<String>,
}

/// Writes on a thread of its own, so that a slow disk never holds up a call.
pub struct AuditLog {
    cluster: Option<String>,
    node: Mutex<String>,
    writer: Mutex<Option<(SyncSender<Vec<u8>>, JoinHandle<()>)>>,
}

#[derive(Serialize)]
struct Line<'a> {
    schema: u32,
    time: Timestamp,
    id: String,
    node: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster: Option<&'a str>,
    #[serde(flatten)]
    event: &'a Event,
}

impl AuditLog {
    pub fn open(settings: AuditSettings, node: String) -> io::Result<Self> {
        settings.destination.parent().map(fs::create_dir_all).transpose()?;
        let mut file =
            OpenOptions::new().append(true).create(true).mode(0o600).open(&settings.destination)?;
        let (sender, lines) = sync_channel::<Vec<u8>>(QUEUED_LINES);
        let thread = std::thread::spawn(move || {
            for line in lines {
                if let Err(error) = file.write_all(&line) {
                    tracing::warn!("cannot write the audit log: {error}");
                }
            }
        });
        let writer = Mutex::new(Some((sender, thread)));
        Ok(Self { cluster: settings.cluster, node: Mutex::new(node), writer })
    }

    pub fn set_node(&self, node: String) {
        *self.node.lock() = node;
    }

    pub fn write(&self, event: Event) {
        let line = Line {
            schema: SCHEMA,
            time: Timestamp::now(),
            id: uuid::Uuid::now_v7().to_string(),
            node: &self.node.lock(),
            cluster: self.cluster.as_deref(),
            event: &event,
        };
        if let (Ok(mut bytes), Some((sender, _))) =
            (serde_json::to_vec(&line), &*self.writer.lock())
        {
            bytes.push(b'\n');
            sender.try_send(bytes).ok();
        }
    }

    /// Writes what is queued.
    pub fn close(&self) {
        if let Some((sender, thread)) = self.writer.lock().take() {
            drop(sender);
            thread.join().ok();
        }
    }
}
