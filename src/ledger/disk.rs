//! The four ways in which the ledger changes a file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

pub use crate::files::write_private as write;
use crate::files::{self, if_present};

/// It lasts once its folder is synced.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    files::swap(path, ".staging", |staging| write(staging, bytes))
}

pub fn append(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::options().append(true).open(path)?;
    file.write_all(bytes)?;
    file.sync_data()
}

pub fn remove(path: &Path) -> io::Result<()> {
    if_present(fs::remove_file(path)).map(drop)
}
