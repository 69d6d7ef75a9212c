//! What is kept of each line about a pod, until all are read and can be taken pod by pod.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::io::{self, BufWriter, Read, Seek, Write};

use educe::Educe;
use tempfile::SpooledTempFile;

const PARTS: usize = 64;
/// Beyond it a part moves to a file without a name, so that memory does not grow with the log.
const PART_BYTES_IN_MEMORY: usize = 128 << 10;
const WORDS: usize = 5;

/// One line. `kind`, `node` and `workload` are positions in a [`Table`].
#[derive(Clone, Copy)]
pub struct Step<'a> {
    /// A hash of the pod and its node.
    pub pod: u64,
    /// The time in nanoseconds, then the line's number.
    pub at: (i64, u64),
    pub kind: u32,
    pub node: u32,
    pub workload: u32,
    /// Empty where no report could name the pod for this step.
    pub pod_name: &'a [u8],
}

/// All the steps of one pod go to one part.
pub struct Steps(Vec<BufWriter<SpooledTempFile>>);

impl Steps {
    pub fn new() -> Self {
        let part = |_| BufWriter::new(SpooledTempFile::new(PART_BYTES_IN_MEMORY));
        Self((0..PARTS).map(part).collect())
    }

    pub fn add(&mut self, step: Step<'_>) -> io::Result<()> {
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let words: [_; WORDS] = [
            step.pod,
            step.at.0.cast_unsigned(),
            step.at.1,
            pair(step.kind, step.node),
            pair(step.workload, step.pod_name.len() as u32),
        ];
        let part = &mut self.0[step.pod as usize % PARTS];
        let written = part.write_all(words.map(u64::to_le_bytes).as_flattened());
        written.and_then(|()| part.write_all(step.pod_name)).map_err(explained)
    }

    /// Visits each pod once with all its steps, the oldest first.
    pub fn by_pod(self, mut visit: impl FnMut(&[Step<'_>])) -> io::Result<()> {
        for part in self.0 {
            let bytes = content(part).map_err(explained)?;
            let mut rest = &bytes[..];
            let mut steps = Vec::from_iter(std::iter::from_fn(|| next_step(&mut rest)));
            steps.sort_unstable_by_key(|step| (step.pod, step.at));
            steps.chunk_by(|one, other| one.pod == other.pod).for_each(&mut visit);
        }
        Ok(())
    }
}

fn content(part: BufWriter<SpooledTempFile>) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (part.into_inner().map_err(|it| it.into_error())?, Vec::new());
    file.rewind()?;
    file.read_to_end(&mut bytes).map(|_| bytes)
}

fn next_step<'a>(bytes: &mut &'a [u8]) -> Option<Step<'a>> {
    let (words, _) = bytes.split_off(..WORDS * 8)?.as_chunks();
    let [pod, time, number, place, rest] =
        std::array::from_fn::<_, WORDS, _>(|index| u64::from_le_bytes(words[index]));
    Some(Step {
        pod,
        at: (time.cast_signed(), number),
        kind: (place >> 32) as u32,
        node: place as u32,
        workload: (rest >> 32) as u32,
        pod_name: bytes.split_off(..rest as u32 as usize)?,
    })
}

fn explained(error: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    let fix = "name another folder with TMPDIR, or narrow the report with --since";
    let message = format!("cannot set lines aside in {}: {error}; {fix}", folder.display());
    io::Error::other(message)
}

/// Holds once what many lines share.
#[derive(Educe)]
#[educe(Default(bound = false))]
pub struct Table<T> {
    pub items: Vec<T>,
    positions: HashMap<u64, u32>,
    hasher: RandomState,
}

impl<T> Table<T> {
    pub fn position(&mut self, key: impl Hash, make: impl FnOnce() -> T) -> u32 {
        *self.positions.entry(self.hasher.hash_one(key)).or_insert_with(|| {
            self.items.push(make());
            self.items.len() as u32 - 1
        })
    }
}

impl<T> std::ops::Index<u32> for Table<T> {
    type Output = T;

    fn index(&self, position: u32) -> &T {
        &self.items[position as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_that_are_set_aside_on_disk_come_back_whole_and_in_order() {
        let (mut steps, name) = (Steps::new(), [b'x'; 200]);
        for n in (0..3000).rev() {
            let (pod, at) = (n % 3 * PARTS as u64, (-(n as i64), n));
            steps.add(Step { pod, at, kind: 1, node: 2, workload: 3, pod_name: &name }).unwrap();
        }
        assert!(steps.0[0].get_ref().is_rolled());
        let mut counts = Vec::new();
        let visit = |pod: &[Step<'_>]| {
            assert!(pod.is_sorted_by_key(|it| it.at) && pod[0].at.0 < -2990);
            assert!(pod.iter().all(|it| (it.kind, it.node, it.workload) == (1, 2, 3)));
            counts.push(pod.iter().filter(|it| it.pod_name == name).count());
        };
        steps.by_pod(visit).unwrap();
        assert_eq!(counts, [1000; 3]);
    }
}
