//! Whether two paths lead to the same file, even one that does not exist yet.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

/// The kernel's own limit on symbolic links in one path.
const MAX_LINKS: u32 = 40;

/// Where a path leads: its deepest existing ancestor, by identity so that bind mounts are seen
/// through, and the names below that.
#[derive(Debug, PartialEq, Eq)]
pub struct Place {
    device: u64,
    inode: u64,
    rest: PathBuf,
}

impl Place {
    pub fn of(path: &Path) -> io::Result<Self> {
        let mut resolved = PathBuf::new();
        walk(&mut resolved, &std::path::absolute(path)?, &mut 0)?;
        let place = resolved.ancestors().find_map(|ancestor| {
            let found = fs::metadata(ancestor).ok()?;
            let rest = resolved.strip_prefix(ancestor).ok()?.to_owned();
            Some(Self { device: found.dev(), inode: found.ino(), rest })
        });
        place.ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

/// Like `fs::canonicalize`, but goes on through missing names and dangling links.
fn walk(resolved: &mut PathBuf, path: &Path, links: &mut u32) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = resolved.pop(),
            name => {
                resolved.push(name);
                if let Ok(target) = fs::read_link(&*resolved) {
                    *links += 1;
                    if *links > MAX_LINKS {
                        return Err(rustix::io::Errno::LOOP.into());
                    }
                    resolved.pop();
                    walk(resolved, &target, links)?;
                }
            }
        }
    }
    Ok(())
}
