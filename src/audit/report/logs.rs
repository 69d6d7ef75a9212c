//! Whose logs were read, and how far each reaches.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::steps::Table;
use crate::audit::EventKind;
use crate::audit::read::{Borrowed, Line, Window};
use crate::policy::{Mode, Reason};

/// One for each series and name of a node. Lines without numbers are one series.
#[derive(Default)]
pub struct Logs {
    logs: Table<Log>,
    /// The log of the last line in this file, if that line may bear the host's name.
    last_early: Option<u32>,
}

#[derive(Clone, Default)]
pub struct Log {
    cluster: Option<String>,
    node: String,
    series: String,
    /// The node on the line after its last early one. Only lines without a series need it.
    followed_by: Option<String>,
    first_line: Option<Timestamp>,
    first_number: Option<u64>,
    first_start: Option<Timestamp>,
    /// Of the lines that are written only once the kubelet has told its node's name.
    first_named: Option<Timestamp>,
    /// The last line before the window, and whether starts went unlogged after it.
    last_before: Option<(Timestamp, bool)>,
    /// The first line after the window, and whether all was well up to it.
    first_after: Option<(Timestamp, bool)>,
    /// The highest number, and whether that line says that the daemon stopped.
    last_number: Option<(u64, bool)>,
    was_blind: bool,
    /// The first and the last line in the window.
    pub span: Option<(Timestamp, Timestamp)>,
}

/// All the logs of one node, the oldest first.
pub struct NodeLog(Vec<Log>);

impl Logs {
    pub fn begin_file(&mut self) {
        self.last_early = None;
    }

    /// Returns the position of the line's log.
    pub fn add(&mut self, line: &Line<Borrowed<'_>>, window: Window) -> u32 {
        use Reason::{Adopted, Bypassed, Pinned, Preloaded, Started, UnknownOrigin};
        let position = self.logs.position((&line.cluster, &line.node, &line.series), || Log {
            cluster: line.cluster.as_deref().map(Into::into),
            node: line.node.to_owned(),
            series: line.series.to_owned(),
            ..Log::default()
        });
        let reason = line.known_reason();
        let may_be_early = reason == Some(Adopted)
            || line.known_event() == Some(EventKind::Check) && line.pod.is_none()
            || line.known_event() == Some(EventKind::Admin)
                && (line.seq.is_some()
                    || matches!(reason, Some(Started | Preloaded | Pinned | UnknownOrigin)));
        let before = std::mem::replace(&mut self.last_early, may_be_early.then_some(position));
        if let Some(early) = before.filter(|_| !may_be_early) {
            self.logs.items[early as usize].followed_by = Some(line.node.to_owned());
        }
        // Earlier releases logged no start in the mode `off`.
        let is_blind = match line.seq {
            Some(_) => reason == Some(Bypassed),
            None => line.known_mode() == Some(Mode::Off),
        };
        let (time, is_inside) = (Some(line.time), window.contains(line.time));
        self.logs.items[position as usize].include(&Log {
            first_line: time,
            first_number: line.seq,
            first_start: time.filter(|_| reason == Some(Started)),
            first_named: time.filter(|_| !may_be_early),
            last_before: window.is_too_old(line.time).then_some((line.time, is_blind)),
            first_after: (!is_inside && !window.is_too_old(line.time))
                .then_some((line.time, !matches!(reason, Some(Bypassed | Reason::LinesDropped)))),
            last_number: line.seq.map(|it| (it, reason == Some(Reason::Stopped))),
            was_blind: is_blind && is_inside,
            span: is_inside.then_some((line.time, line.time)),
            ..Log::default()
        });
        position
    }

    /// By position, the node of each log.
    pub fn true_names(&self) -> Vec<String> {
        let logs = self.logs.items.iter();
        logs.map(|it| self.true_name(it.cluster.as_deref(), &it.node, &it.series)).collect()
    }

    /// Until its kubelet connects, a daemon writes the host's name, which may not be the node's.
    pub fn true_name(&self, cluster: Option<&str>, node: &str, series: &str) -> String {
        let logs = self.logs.items.iter();
        let related = logs.filter(|it| it.series == series && it.cluster.as_deref() == cluster);
        let other = match related.clone().find(|it| it.node == node) {
            Some(own) if own.first_named.is_some() => None,
            Some(own) if series.is_empty() => own.followed_by.as_ref(),
            _ => related.filter(|it| it.first_named.is_some()).map(|it| &it.node).min(),
        };
        other.map_or(node, String::as_str).to_owned()
    }

    /// By `NODE`, or `CLUSTER/NODE` where the log names a cluster.
    pub fn by_node(&self) -> BTreeMap<String, NodeLog> {
        let mut nodes = BTreeMap::new();
        for (log, node) in self.logs.items.iter().zip(self.true_names()) {
            let name = log.cluster.as_ref().map_or(node.clone(), |it| format!("{it}/{node}"));
            let NodeLog(own) = nodes.entry(name).or_insert(NodeLog(Vec::new()));
            match own.iter_mut().find(|it| it.series == log.series) {
                Some(known) => known.include(log),
                None => own.push(log.clone()),
            }
            own.sort_by_key(|it| it.first_line);
        }
        nodes
    }
}

impl Log {
    fn include(&mut self, other: &Self) {
        self.first_line = least(self.first_line, other.first_line);
        self.first_number = least(self.first_number, other.first_number);
        self.first_start = least(self.first_start, other.first_start);
        self.first_named = least(self.first_named, other.first_named);
        self.last_before = self.last_before.max(other.last_before);
        self.first_after = least(self.first_after, other.first_after);
        self.last_number = self.last_number.max(other.last_number);
        self.was_blind |= other.was_blind;
        let spans = self.span.into_iter().chain(other.span);
        self.span = spans.reduce(|one, other| (one.0.min(other.0), one.1.max(other.1)));
    }

    fn has_its_beginning(&self) -> bool {
        match self.first_number {
            Some(number) => number <= 1,
            None => {
                self.first_named.is_none()
                    || least(self.first_start, self.first_named) == self.first_start
            }
        }
    }
}

impl NodeLog {
    pub fn whole(&self) -> Log {
        let mut whole = Log::default();
        self.0.iter().for_each(|log| whole.include(log));
        whole
    }

    /// Whether containers could start in the window without a line.
    pub fn was_blind(&self) -> bool {
        let whole = self.whole();
        whole.was_blind
            || whole.last_before.is_some_and(|(_, is_blind)| is_blind)
            || whole.first_after.is_some_and(|(_, was_well)| !was_well)
    }

    /// Whether a series breaks off before the window ends, and the next begins after the window does.
    pub fn has_lost_end(&self, window: Window) -> bool {
        self.0.iter().zip(self.0.iter().skip(1)).any(|(one, next)| {
            one.last_number.is_some_and(|(_, has_stopped)| !has_stopped)
                && one.first_after.is_none()
                && next.first_line.is_some_and(|it| !window.is_too_old(it))
        })
    }

    /// Its last line, if all of them are older than the window.
    pub fn silent_since(&self) -> Option<Timestamp> {
        let whole = self.whole();
        Some(whole.last_before.filter(|_| whole.span.is_none() && whole.first_after.is_none())?.0)
    }

    /// When it begins, if that is later than the question does.
    pub fn late_start(&self, window: Window) -> Option<Timestamp> {
        let oldest = self.0.first()?;
        // A node that came after the window has no part in it.
        let is_concerned =
            |it: &Timestamp| window.overlaps(*it, Timestamp::MAX) || !oldest.has_its_beginning();
        let is_late = |it: &Timestamp| {
            window.since.map_or(!oldest.has_its_beginning(), |since| *it > since.0)
        };
        oldest.first_line.filter(is_concerned).filter(is_late)
    }

    /// For each later series that lacks its first lines: how many, and when the rest begin.
    pub fn lost_beginnings(&self, window: Window) -> impl Iterator<Item = (u64, Timestamp)> {
        let lost = self
            .0
            .iter()
            .skip(1)
            .filter_map(|it| it.first_number?.checked_sub(1).zip(it.first_line));
        lost.filter(move |(lines, time)| *lines > 0 && !window.is_too_old(*time))
    }
}

fn least<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
    one.into_iter().chain(other).min()
}
