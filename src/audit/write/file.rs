use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{
    DirBuilderExt, FileExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt,
};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::AuditSettings;
use super::stream::Stream;
use crate::audit::{Line, cannot};

const OWNER_ONLY: u32 = 0o600;

/// A path that we append to and rotate, and that logrotate may rename or truncate under us.
pub struct LogFile {
    path: PathBuf,
    max_bytes: u64,
    max_files: u32,
    stream: Option<Stream>,
    /// The file's length after our last write, to notice a truncation.
    length: u64,
    rotation_is_failing: bool,
    /// The time of the oldest line, once there are as many files as are kept.
    pub full_back_to: Option<Timestamp>,
}

impl LogFile {
    pub fn open(settings: &AuditSettings) -> io::Result<Self> {
        let path = &settings.destination;
        let mut file = Self {
            path: path.clone(),
            max_bytes: settings.max_bytes,
            max_files: settings.max_files,
            stream: None,
            length: 0,
            rotation_is_failing: false,
            full_back_to: None,
        };
        file.full_back_to = file.oldest_kept();
        match file.stream() {
            Ok(_) => {}
            Err(error) if may_pass(&error, path) => {
                tracing::warn!("{}; will keep trying", cannot("write", path, error));
            }
            Err(error) => {
                let fix = "set auditLog to a file that we may write, stdout or journald";
                let error = io::Error::new(error.kind(), format!("{error}; {fix}"));
                return Err(cannot("write", path, error));
            }
        }
        Ok(file)
    }

    pub fn append(&mut self, line: &[u8]) -> io::Result<()> {
        let (limit, path) = (self.max_bytes, self.path.clone());
        let stream = self.stream()?;
        stream.finish_line()?;
        let now = stream.out.metadata()?;
        let overflows = limit > 0 && now.len() > 0 && now.len() + line.len() as u64 > limit;
        if overflows && is_ours(&path, &now) {
            self.rotate();
        }
        let stream = self.stream()?;
        let result = stream.append(line);
        self.length = stream.out.metadata().map_or(0, |after| after.len());
        result
    }

    pub fn flush(&mut self) {
        if self.stream.is_some()
            && let Ok(stream) = self.stream()
        {
            stream.finish_line().and_then(|()| stream.out.sync_data()).ok();
        }
    }

    /// The file that the path names now.
    fn stream(&mut self) -> io::Result<&mut Stream> {
        if let Some(mut stream) = self.stream.take() {
            let held = stream.out.metadata()?;
            if held.len() < self.length {
                stream.unfinished.clear();
            }
            let named = fs::metadata(&self.path);
            if named.is_ok_and(|named| (named.dev(), named.ino()) == (held.dev(), held.ino())) {
                return Ok(self.stream.insert(stream));
            }
            stream.finish_line().ok();
        }
        let mut stream = Stream::new(open_for_append(&self.path)?);
        let opened = stream.out.metadata()?;
        if is_ours(&self.path, &opened) {
            restrict(&stream.out, &opened);
            if ends_in_torn_line(&self.path, opened.len()) {
                stream.unfinished.push(b'\n');
            }
        }
        self.length = opened.len();
        Ok(self.stream.insert(stream))
    }

    /// A file that cannot be rotated grows on, which is better than losing its lines.
    fn rotate(&mut self) {
        let result = fs::canonicalize(&self.path).and_then(|path| shift(&path, self.max_files));
        if let (Err(error), false) = (&result, self.rotation_is_failing) {
            tracing::warn!("cannot rotate the audit log {:?}: {error}", self.path);
        }
        self.rotation_is_failing = result.is_err();
        self.full_back_to =
            if self.max_files == 0 { Some(Timestamp::now()) } else { self.oldest_kept() };
    }

    fn oldest_kept(&self) -> Option<Timestamp> {
        let path = fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone());
        let oldest = path.with_added_extension(self.max_files.to_string());
        let file =
            File::open(Some(oldest).filter(|it| self.max_bytes > 0 && it.is_file())?).ok()?;
        let lines = BufReader::new(file.take(64 << 10)).split(b'\n');
        lines.map_while(Result::ok).find_map(|line| Some(Line::parse(&line)?.time))
    }
}

fn open_for_append(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(|error| {
            let is_a_file = error.kind() == io::ErrorKind::AlreadyExists;
            if is_a_file { Errno::NOTDIR.into() } else { error }
        })?;
    }
    // Opening a named pipe would wait for its reader.
    let file = OpenOptions::new()
        .append(true)
        .create(true)
        .mode(OWNER_ONLY)
        .custom_flags(OFlags::NONBLOCK.bits() as i32)
        .open(path)?;
    rustix::fs::fcntl_setfl(&file, OFlags::APPEND)?;
    Ok(file)
}

/// Whether the trouble can end without a change to the settings.
fn may_pass(error: &io::Error, path: &Path) -> bool {
    match Errno::from_io_error(error) {
        Some(Errno::NOSPC | Errno::DQUOT | Errno::ROFS | Errno::IO) => true,
        Some(Errno::NXIO) => fs::metadata(path).is_ok_and(|m| m.file_type().is_fifo()),
        _ => false,
    }
}

/// Devices, pipes and inherited descriptors are written, and otherwise left alone.
fn is_ours(path: &Path, metadata: &Metadata) -> bool {
    metadata.is_file() && !["/dev/stderr", "/dev/fd", "/proc"].iter().any(|p| path.starts_with(p))
}

fn restrict(file: &File, metadata: &Metadata) {
    if metadata.mode() & 0o7777 != OWNER_ONLY
        && let Err(error) = file.set_permissions(Permissions::from_mode(OWNER_ONLY))
    {
        tracing::warn!("cannot make the audit log private: {error}");
    }
}

fn ends_in_torn_line(path: &Path, length: u64) -> bool {
    let mut last = [0];
    length > 0
        && File::open(path).and_then(|file| file.read_exact_at(&mut last, length - 1)).is_ok()
        && last != *b"\n"
}

/// Renames the file to `.1`, that to `.2`, and so on up to the first free number.
fn shift(path: &Path, keep: u32) -> io::Result<()> {
    let numbered =
        |n: u32| if n == 0 { path.to_owned() } else { path.with_added_extension(n.to_string()) };
    let mut surplus = (keep..u32::MAX).map(|n| numbered(n + 1)).take_while(|old| old.exists());
    surplus.try_for_each(fs::remove_file)?;
    if keep == 0 {
        return fs::remove_file(path);
    }
    let last = (1..keep).find(|n| !numbered(*n).exists()).unwrap_or(keep);
    (0..last).rev().try_for_each(|n| fs::rename(numbered(n), numbered(n + 1)))
}
