//! The end of a log, and what is added to it.
//!
//! It remembers how far it has read in each file by the file's fingerprint. Every kind of rotation
//! is then the same: look at all the files again, and read on in each.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::backward::Backward;
use super::files::{Lines, LogFile};
use super::line::{Borrowed, LineImage};
use super::numbering::{Hole, Numbering};
use super::{Filter, Line, gzip};

/// One old line is not the end of the recent ones: clocks are stepped, and counts are written late.
const OLD_LINES_TO_STOP: usize = 5000;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const BATCH_LINES: usize = 1000;
/// The offset in a packed file of which nothing more is wanted.
const DONE: u64 = u64::MAX;

#[derive(Default)]
pub struct Tail {
    log: PathBuf,
    filter: Filter,
    /// Held open, so that one that is removed or compressed can still be read to its end.
    files: Vec<LogFile>,
    offsets: HashMap<Option<u64>, u64>,
    /// The fingerprint and the rest of a packed file that is half read, since it cannot be sought in.
    unpacking: Option<(Option<u64>, Lines)>,
    will_follow: bool,
    numbering: Numbering,
    /// The holes that need no further word. `None` until the first is found.
    told: Option<HashSet<Hole>>,
}

/// How far back to start: at so many matching lines, as long as they are within so many bytes.
#[derive(Clone, Copy)]
pub struct Lookback {
    pub lines: usize,
    pub bytes: usize,
}

impl Lookback {
    pub const ALL: Self = Self { lines: usize::MAX, bytes: usize::MAX };
}

pub enum Item {
    Line(Box<Line>),
    Torn {
        file: PathBuf,
        offset: u64,
    },
    /// A packed file that could not be read to its end.
    Damaged(PathBuf),
    Missing(Hole),
}

/// One pass over the lines that are there now. A log that is missing has none.
pub fn each_line(
    log: &Path,
    filter: Filter,
    lookback: Lookback,
    mut visit: impl FnMut(Line),
) -> io::Result<()> {
    let mut tail = Tail::open(log, filter, lookback, false)?;
    while let Some(items) = tail.next_batch(|| true)? {
        for item in items {
            if let Item::Line(line) = item {
                visit(*line);
            }
        }
    }
    Ok(())
}

impl Tail {
    pub fn open(
        log: &Path,
        filter: Filter,
        lookback: Lookback,
        will_follow: bool,
    ) -> io::Result<Self> {
        let (log, files) = (log.into(), LogFile::open_family(log)?);
        let mut tail = Self { log, filter, files, will_follow, ..Self::default() };
        if let Some(search) = &mut tail.filter.image {
            let mut images = HashSet::new();
            skim(&tail.files, |line| images.extend(line.image.as_ref().map(LineImage::owned)))?;
            search.learn_all(images.iter());
        }
        tail.offsets = tail.starting_offsets(lookback)?;
        Ok(tail)
    }

    pub fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// The next lines that pass the filter. One that follows waits for them while `is_wanted`.
    pub fn next_batch(&mut self, is_wanted: impl Fn() -> bool) -> io::Result<Option<Vec<Item>>> {
        loop {
            match self.read()? {
                items if !items.is_empty() => return Ok(Some(items)),
                _ if self.will_follow && is_wanted() => std::thread::sleep(POLL_INTERVAL),
                _ => return Ok(None),
            }
        }
    }

    fn read(&mut self) -> io::Result<Vec<Item>> {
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
        if items.is_empty() {
            items.extend(self.new_holes()?.into_iter().map(Item::Missing));
        }
        Ok(items)
    }

    fn new_holes(&mut self) -> io::Result<Vec<Hole>> {
        let mut holes = self.numbering.holes(self.filter.window);
        if self.told.is_none() && !holes.is_empty() {
            // A collector may have put the lines before the place where the reading began.
            let mut whole = Numbering::default();
            skim(&self.files, |line| _ = whole.is_new(&line))?;
            let real = whole.holes(self.filter.window);
            let mut told = HashSet::from_iter(holes.iter().cloned());
            holes =
                real.into_iter().filter(|it| holes.iter().any(|seen| seen.covers(it))).collect();
            told.extend(holes.iter().cloned());
            self.told = Some(told);
        } else if let Some(told) = &mut self.told {
            holes.retain(|hole| told.insert(hole.clone()));
        }
        Ok(holes)
    }

    /// The reading begins where the search ends, so that it sees any hole among the lines searched.
    fn starting_offsets(&self, lookback: Lookback) -> io::Result<HashMap<Option<u64>, u64>> {
        let mut offsets = HashMap::new();
        if (lookback.lines, lookback.bytes) == (usize::MAX, usize::MAX)
            && self.filter.window.since.is_none()
        {
            return Ok(offsets);
        }
        let (mut search, mut counted) = (Search::default(), Numbering::default());
        for (index, file) in self.files.iter().rev().enumerate() {
            if file.is_packed {
                offsets.insert(file.fingerprint, self.search_packed(file, &mut search, lookback)?);
                continue;
            }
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
                search.bytes += text.len();
                if search.is_over(lookback) {
                    break;
                }
                start = offset;
                match Line::borrowing(&text) {
                    Some(line) if self.filter.accepts(&line) && counted.is_new(&line) => {
                        (search.found, search.old_in_a_row) = (search.found + 1, 0);
                    }
                    Some(line) if self.filter.window.is_too_old(line.time) => {
                        search.old_in_a_row += 1
                    }
                    Some(_) => search.old_in_a_row = 0,
                    None => {}
                }
            }
            offsets.insert(file.fingerprint, start);
        }
        Ok(offsets)
    }

    /// Finds, from the front, where the matching lines that are still wanted begin.
    fn search_packed(
        &self,
        file: &LogFile,
        search: &mut Search,
        lookback: Lookback,
    ) -> io::Result<u64> {
        if search.is_over(lookback) {
            return Ok(DONE);
        }
        let (mut lines, wanted) = (file.lines_from(0)?, lookback.lines - search.found);
        let (mut starts, mut offset) = (VecDeque::new(), 0);
        // Damage is reported when the lines are shown.
        while let Ok(Some(raw)) = lines.next_line() {
            match Line::borrowing(raw.text) {
                Some(line) if self.filter.accepts(&line) => {
                    starts.push_back(offset);
                    starts.drain(..starts.len().saturating_sub(wanted));
                }
                Some(line) if self.filter.window.is_too_old(line.time) => search.old_in_a_row += 1,
                _ => {}
            }
            offset += raw.length;
        }
        search.found += starts.len();
        search.bytes += offset as usize;
        Ok(if starts.len() == wanted { starts[0] } else { 0 })
    }

    fn read_held_files(&mut self) -> io::Result<Vec<Item>> {
        let newest = self.files.last().and_then(|file| file.fingerprint);
        for file in &self.files {
            let mut sieve = Sieve { filter: &mut self.filter, numbering: &mut self.numbering };
            let fingerprint = file.fingerprint;
            let mut offset = self.offsets.get(&fingerprint).copied().unwrap_or(0);
            if offset == DONE || fingerprint.is_none() && self.will_follow {
                continue;
            }
            let is_newest = newest.is_none() || fingerprint == newest;
            let may_grow = self.will_follow && is_newest && !file.is_packed;
            let half_read = self.unpacking.take_if(|(open, _)| *open == fingerprint);
            let lines = half_read.map_or_else(|| file.lines_from(offset), |(_, lines)| Ok(lines));
            let mut items = Vec::new();
            match lines.and_then(|it| sieve.fill(&mut items, &mut offset, file, it, may_grow)) {
                Ok(_) if !file.is_packed => {}
                Ok(rest) if items.len() == BATCH_LINES => {
                    self.unpacking = Some((fingerprint, rest))
                }
                Ok(_) => offset = DONE,
                Err(error) if file.is_packed && gzip::is_damage(&error) => {
                    items.push(Item::Damaged(file.path.clone()));
                    offset = DONE;
                }
                Err(error) => return Err(error),
            }
            // If it was truncated meanwhile, the offset belongs to the copy, and so do the lines.
            // Those that have a number are taken only once, so they are not given up.
            if !file.has_its_content() {
                items.retain(|it| matches!(it, Item::Line(line) if line.seq.is_some()));
                return Ok(items);
            }
            self.offsets.insert(fingerprint, offset);
            if !items.is_empty() {
                return Ok(items);
            }
        }
        Ok(Vec::new())
    }
}

/// Every line that can be read, in no fixed order.
fn skim(files: &[LogFile], mut visit: impl FnMut(Line<Borrowed<'_>>)) -> io::Result<()> {
    for file in files {
        let mut lines = file.lines_from(0)?;
        // Damage is reported when the lines are shown.
        while let Ok(Some(raw)) = lines.next_line() {
            Line::borrowing(raw.text).into_iter().for_each(&mut visit);
        }
    }
    Ok(())
}

/// Lets each wanted line through once.
struct Sieve<'a> {
    filter: &'a mut Filter,
    numbering: &'a mut Numbering,
}

impl Sieve<'_> {
    fn passes(&mut self, line: &Line<Borrowed<'_>>) -> bool {
        if let Some((search, image)) = self.filter.image.as_mut().zip(line.image.as_ref()) {
            search.learn(image);
        }
        self.numbering.is_new(line) && self.filter.accepts(line)
    }

    /// Adds a batch to `items`, moves `offset` past it, and returns the lines that are left.
    fn fill(
        &mut self,
        items: &mut Vec<Item>,
        offset: &mut u64,
        file: &LogFile,
        mut lines: Lines,
        may_grow: bool,
    ) -> io::Result<Lines> {
        while items.len() < BATCH_LINES
            && let Some(raw) = lines.next_line()?
            && (raw.is_whole || !may_grow)
        {
            match Line::borrowing(raw.text) {
                Some(line) if !self.passes(&line) => {}
                Some(_) => items.extend(Line::parse(raw.text).map(|it| Item::Line(it.into()))),
                None if raw.is_blank() => {}
                None => items.push(Item::Torn { file: file.path.clone(), offset: *offset }),
            }
            *offset += raw.length;
        }
        Ok(lines)
    }
}

/// How far the search from the end has come.
#[derive(Default)]
struct Search {
    found: usize,
    bytes: usize,
    old_in_a_row: usize,
}

impl Search {
    fn is_over(&self, Lookback { lines, bytes }: Lookback) -> bool {
        self.found == lines || self.bytes > bytes || self.old_in_a_row >= OLD_LINES_TO_STOP
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recent_lines_come_from_across_rotated_files_with_the_newest_last() {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("audit.log");
        let recent = |lines| {
            let filter =
                Filter { outcomes: vec![crate::audit::Outcome::Allowed], ..Filter::default() };
            let (lookback, mut ids) = (Lookback { lines, ..Lookback::ALL }, Vec::new());
            each_line(&log, filter, lookback, |line| ids.push(line.id)).unwrap();
            ids
        };
        assert!(recent(3).is_empty());
        for (extension, seconds) in [("log.10", 0..3), ("log.2", 3..6), ("log", 6..8)] {
            let line = |n: u8| {
                let (time, outcome) =
                    (format!("2026-01-01T00:00:0{n}Z"), if n == 4 { "refused" } else { "allowed" });
                serde_json::json!({"time": time, "id": n.to_string(), "event": "x", "outcome": outcome}).to_string()
            };
            let text: String = seconds.map(|n| line(n) + "\ntorn\n").collect();
            std::fs::write(log.with_extension(extension), text).unwrap();
        }
        assert_eq!(recent(5), ["2", "3", "5", "6", "7"]);
    }
}
