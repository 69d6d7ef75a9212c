//! Whether two paths lead to the same file, even one that does not exist yet.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::io::Errno;

use crate::file_tree::Tree;

/// Where a path leads: its deepest existing ancestor, by identity so that bind mounts are seen
/// through, and the names below that.
#[derive(Debug, PartialEq, Eq)]
pub struct FileId {
    device: u64,
    inode: u64,
    rest: PathBuf,
}

impl FileId {
    pub fn of(path: &Path) -> io::Result<Self> {
        let resolved = Tree::at("/").try_resolve(std::path::absolute(path)?).ok_or(Errno::LOOP)?;
        let file_id = resolved.ancestors().find_map(|ancestor| {
            let found = fs::metadata(ancestor).ok()?;
            let rest = resolved.strip_prefix(ancestor).ok()?.to_owned();
            Some(Self { device: found.dev(), inode: found.ino(), rest })
        });
        file_id.ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}
