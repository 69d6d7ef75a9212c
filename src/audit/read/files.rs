//! A log and the files that it was rotated into, by us or by logrotate.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::audit::cannot;

const COMPRESSED: [&str; 5] = ["gz", "zst", "xz", "bz2", "zip"];
const FINGERPRINT_BYTES: usize = 4096;
const LISTING_ATTEMPTS: usize = 100;

pub struct LogFile {
    pub path: PathBuf,
    pub file: File,
    /// Names the file by its first line, which holds a unique ID. Unlike a path or an inode, that
    /// follows the content through a rename and a copy. `None` if there was no whole line.
    pub fingerprint: Option<u64>,
}

impl LogFile {
    /// The readable files of [`family`], as they all were at one moment.
    pub fn open_family(log: &Path) -> io::Result<Vec<Self>> {
        let mut files = Vec::new();
        for _ in 0..LISTING_ATTEMPTS {
            files.clear();
            for path in readable(log)? {
                match File::open(&path).and_then(|file| Ok((fingerprint(&file)?, file))) {
                    Ok((fingerprint, file)) => files.push(Self { path, file, fingerprint }),
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    Err(error) => return Err(cannot("read", &path, error)),
                }
            }
            let is_same_list = readable(log)?.iter().eq(files.iter().map(|file| &file.path));
            if is_same_list && files.iter().all(|f| f.has_its_name() && f.has_its_content()) {
                break;
            }
        }
        // Leaves out logrotate's copy of a file that it has yet to truncate.
        let mut seen = HashSet::new();
        files.reverse();
        files.retain(|file| file.fingerprint.is_none_or(|print| seen.insert(print)));
        files.reverse();
        Ok(files)
    }

    pub fn length(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    pub fn has_its_content(&self) -> bool {
        fingerprint(&self.file).is_ok_and(|now| now == self.fingerprint)
    }

    fn has_its_name(&self) -> bool {
        let inode = |metadata: io::Result<fs::Metadata>| metadata.map(|m| m.ino()).ok();
        inode(self.file.metadata()) == inode(fs::metadata(&self.path))
    }
}

fn fingerprint(file: &File) -> io::Result<Option<u64>> {
    let mut start = [0; FINGERPRINT_BYTES];
    let length = file.read_at(&mut start, 0)?;
    let blank = length - start[..length].trim_ascii_start().len();
    let line_end = start[blank..length].iter().position(|byte| *byte == b'\n');
    let end = line_end.map(|end| blank + end).or((length == start.len()).then_some(length));
    Ok(end.map(|end| {
        let mut hasher = DefaultHasher::new();
        hasher.write(&start[..end]);
        hasher.finish()
    }))
}

/// The regular files among `log`, `log.1` and `log-20260101` and their compressed forms, oldest
/// first.
pub fn family(log: &Path) -> io::Result<Vec<PathBuf>> {
    // A link dangles for a moment in each rotation.
    let target = fs::read_link(log).map(|target| log.with_file_name("").join(target));
    let log = &fs::canonicalize(log).or(target).or_else(|_| std::path::absolute(log))?;
    let (Some(folder), Some(name)) = (log.parent(), log.file_name()) else { return Ok(Vec::new()) };
    let entries = match fs::read_dir(folder) {
        Ok(entries) => entries,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        Err(error) => return Err(cannot("read", log, error)),
    };
    let mut files = Vec::new();
    for entry in entries {
        let entry = entry?;
        let sibling = entry.file_name();
        let suffix = sibling.as_encoded_bytes().strip_prefix(name.as_encoded_bytes());
        let age = suffix.and_then(|suffix| Age::of(str::from_utf8(suffix).ok()?));
        files.extend(age.map(|age| (age, entry.path())).filter(|(_, path)| path.is_file()));
    }
    files.sort();
    Ok(files.into_iter().map(|(_, path)| path).collect())
}

pub fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| COMPRESSED.iter().any(|known| extension == *known))
}

/// The log itself counts even if its name says that it is compressed.
fn readable(log: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = family(log)?;
    paths.retain(|path| !is_compressed(path) || path.file_name() == log.file_name());
    Ok(paths)
}

/// Sorts the oldest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Age {
    Dated(String),
    Numbered(Reverse<u32>),
    Current,
}

impl Age {
    fn of(suffix: &str) -> Option<Self> {
        if suffix.is_empty() {
            return Some(Self::Current);
        }
        let bare = COMPRESSED.iter().find_map(|end| suffix.strip_suffix(end)?.strip_suffix('.'));
        let mark = bare.unwrap_or(suffix).strip_prefix(['.', '-'])?;
        let is_date = mark.len() >= 8 && mark.bytes().all(|b| b.is_ascii_digit() || b == b'-');
        if is_date {
            return Some(Self::Dated(mark.to_owned()));
        }
        mark.parse().ok().filter(|_| suffix.starts_with('.')).map(Reverse).map(Self::Numbered)
    }
}
