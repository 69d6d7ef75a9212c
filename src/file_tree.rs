//! Paths below a root folder: this machine's, or a node image's.

use std::fs;
use std::path::{Component, Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: u32 = 40;

/// A file system as a process within it sees it.
#[derive(Clone, Debug)]
pub struct Tree {
    /// Where its `/` is for us.
    pub root: PathBuf,
    /// Its working folder, below `root`.
    pub cwd: PathBuf,
}

impl Tree {
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), cwd: "/".into() }
    }

    /// Where a path is for us. Neither `..` nor a link leads out of the root.
    pub fn locate(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.cwd.join(path);
        // Links stay unresolved where they can, since the kubelet swaps some as it runs.
        if self.root == Path::new("/") { path } else { self.resolve(path) }
    }

    /// The same, with every link followed now.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        // A name that nothing can open, as nothing can open a loop of links.
        self.try_resolve(path).unwrap_or_else(|| self.root.join("\0"))
    }

    /// Like `fs::canonicalize`, but goes on through missing names and dangling links. `None` for a
    /// loop of links.
    pub fn try_resolve(&self, path: impl AsRef<Path>) -> Option<PathBuf> {
        let mut reached = self.root.clone();
        self.walk(&mut reached, &self.cwd.join(path), &mut 0).map(|()| reached)
    }

    fn walk(&self, reached: &mut PathBuf, path: &Path, links: &mut u32) -> Option<()> {
        for component in path.components() {
            match component {
                Component::RootDir => reached.clone_from(&self.root),
                Component::ParentDir if *reached != self.root => drop(reached.pop()),
                Component::Normal(name) => match fs::read_link(reached.join(name)) {
                    Ok(_) if *links == MAX_LINKS => return None,
                    Ok(target) => {
                        *links += 1;
                        self.walk(reached, &target, links)?;
                    }
                    Err(_) => reached.push(name),
                },
                _ => {}
            }
        }
        Some(())
    }
}
