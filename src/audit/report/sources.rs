use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::audit::cannot;
use crate::audit::read::{family, unpacked};

const STDIN: &str = "-";

/// Every file that `logs` stand for, once.
pub fn find(logs: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for log in logs {
        add(log, &mut paths)?;
    }
    let mut seen = HashSet::new();
    paths.retain(|path| seen.insert(fs::canonicalize(path).unwrap_or_else(|_| path.clone())));
    Ok(paths)
}

pub fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    if path == STDIN { unpacked(io::stdin()) } else { unpacked(File::open(path)?) }
}

fn add(log: &Path, paths: &mut Vec<PathBuf>) -> io::Result<()> {
    if log == STDIN {
        paths.push(log.into());
        return Ok(());
    }
    match fs::metadata(log) {
        Ok(metadata) if metadata.is_dir() => {
            add_folder(log, paths).map_err(|error| cannot("read", log, error))?;
        }
        Ok(metadata) if !metadata.is_file() => paths.push(log.into()),
        found => {
            let files = family(log)?;
            if files.is_empty() {
                found.map_err(|error| cannot("read", log, error))?;
                paths.push(log.into());
            }
            paths.extend(files);
        }
    }
    Ok(())
}

fn add_folder(folder: &Path, paths: &mut Vec<PathBuf>) -> io::Result<()> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        // Links to folders are not followed, since they can form a loop.
        if entry.file_type()?.is_dir() {
            add_folder(&entry.path(), paths)?;
        } else if entry.path().is_file() {
            paths.push(entry.path());
        }
    }
    Ok(())
}
