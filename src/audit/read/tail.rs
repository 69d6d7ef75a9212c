//! The end of a log, and what is added to it.
//!
//! It remembers how far it has read in each file by the file's fingerprint. Every kind of rotation
//! is then the same: look at all the files again, and read on in each.

use std::collections::HashMap;
use std::io::{self, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::backward::Backward;
use super::files::LogFile;
use super::filter::Prefilter;
use super::{Filter, Forward, Line};

/// One old line is not the end of the recent ones: clocks are stepped, and counts are written late.
const OLD_LINES_TO_STOP: usize = 5000;
const BATCH_LINES: usize = 1000;

pub struct Tail {
    log: PathBuf,
    filter: Filter,
    prefilter: Prefilter,
    /// Held open, so that one that is removed or compressed can still be read to its end.
    files: Vec<LogFile>,
    offsets: HashMap<Option<u64>, u64>,
    will_follow: bool,
}

/// How far back to start: at so many matching lines, as long as they are within so many bytes.
#[derive(Clone, Copy)]
pub struct Backlog {
    pub lines: usize,
    pub bytes: usize,
}

pub enum Item {
    Line(Box<Line>),
    Torn { file: PathBuf, offset: u64 },
}

impl Tail {
    pub fn open(
        log: &Path,
        filter: Filter,
        backlog: Backlog,
        will_follow: bool,
    ) -> io::Result<Self> {
        let (files, prefilter) = (LogFile::open_family(log)?, filter.prefilter());
        let mut tail = Self {
            log: log.into(),
            filter,
            prefilter,
            files,
            offsets: HashMap::new(),
            will_follow,
        };
        tail.offsets = tail.starting_offsets(backlog)?;
        Ok(tail)
    }

    pub fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// The next lines that pass the filter. None means that there are no more for now.
    pub fn read(&mut self) -> io::Result<Vec<Item>> {
        let mut items = self.read_held_files()?;
        let was_truncated = || !self.files.iter().all(LogFile::has_its_content);
        if items.is_empty() && (self.will_follow || was_truncated()) {
            let files = LogFile::open_family(&self.log)?;
            // A file that is not in the new list may have got its last lines just now.
            items = self.read_held_files()?;
            if items.is_empty() {
                self.files = files;
                items = self.read_held_files()?;
            }
        }
        Ok(items)
    }

    fn starting_offsets(&self, backlog: Backlog) -> io::Result<HashMap<Option<u64>, u64>> {
        let mut offsets = HashMap::new();
        let (mut found, mut bytes, mut old_in_a_row) = (0, 0, 0);
        for (index, file) in self.files.iter().rev().enumerate() {
            let end = file.length()?;
            let mut start = end;
            let mut backward = Backward::new(&file.file, end);
            while let Some((offset, text)) = backward.previous()? {
                let is_last = index == 0 && offset + text.len() as u64 == end;
                let is_being_written = self.will_follow && is_last && !text.ends_with(b"\n");
                if is_being_written {
                    start = offset;
                    continue;
                }
                bytes += text.len();
                if found == backlog.lines
                    || bytes > backlog.bytes
                    || old_in_a_row == OLD_LINES_TO_STOP
                {
                    break;
                }
                // Only a parsed line tells that the time to stop has come.
                if self.filter.since.is_none() && self.prefilter.rules_out(&text) {
                    continue;
                }
                match Line::parse(&text) {
                    Some(line) if self.filter.accepts(&line) => {
                        (start, found, old_in_a_row) = (offset, found + 1, 0);
                    }
                    Some(line) if self.filter.is_too_old(&line) => old_in_a_row += 1,
                    Some(_) => old_in_a_row = 0,
                    None if old_in_a_row == 0 => start = offset,
                    None => {}
                }
            }
            offsets.insert(file.fingerprint, start);
        }
        Ok(offsets)
    }

    fn read_held_files(&mut self) -> io::Result<Vec<Item>> {
        let newest = self.files.last().and_then(|file| file.fingerprint);
        for file in &self.files {
            let fingerprint = file.fingerprint;
            if fingerprint.is_none() && self.will_follow {
                continue;
            }
            let may_grow = self.will_follow && (newest.is_none() || fingerprint == newest);
            let offset = self.offsets.get(&fingerprint).copied().unwrap_or(0);
            let (items, offset) = self.read_file(file, offset, may_grow)?;
            // If it was truncated meanwhile, the offset belongs to the copy, and so do the lines.
            if !file.has_its_content() {
                break;
            }
            self.offsets.insert(fingerprint, offset);
            if !items.is_empty() {
                return Ok(items);
            }
        }
        Ok(Vec::new())
    }

    fn read_file(
        &self,
        file: &LogFile,
        mut offset: u64,
        may_grow: bool,
    ) -> io::Result<(Vec<Item>, u64)> {
        (&file.file).seek(SeekFrom::Start(offset))?;
        let (mut lines, mut items) = (Forward::new(&file.file), Vec::new());
        while items.len() < BATCH_LINES
            && let Some(raw) = lines.next_line()?
            && (raw.is_whole || !may_grow)
        {
            if !raw.is_blank() && !self.prefilter.rules_out(raw.text) {
                match Line::parse(raw.text) {
                    Some(line) if self.filter.accepts(&line) => items.push(Item::Line(line.into())),
                    Some(_) => {}
                    None => items.push(Item::Torn { file: file.path.clone(), offset }),
                }
            }
            offset += raw.length;
        }
        Ok((items, offset))
    }
}
