use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;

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

/// How many bytes they have as they are stored. `None` where one of them is a pipe.
pub fn size_of(paths: &[PathBuf]) -> Option<u64> {
    paths
        .iter()
        .map(|path| Some(fs::metadata(path).ok().filter(fs::Metadata::is_file)?.len()))
        .sum()
}

/// `count` is told of each batch of stored bytes.
pub fn open<'a>(path: &Path, count: &'a mut dyn FnMut(u64)) -> io::Result<impl Read + use<'a>> {
    let file: Box<dyn Read> =
        if path == STDIN { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    // PowerShell saves what it is piped as UTF-16.
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).build(unpacked(Counted(file, count))?))
}

struct Counted<'a>(Box<dyn Read>, &'a mut dyn FnMut(u64));

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|length| self.1(*length as u64))
    }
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
