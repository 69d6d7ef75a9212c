//! What became of one pod, from lines that may come in any order.

use std::hash::{BuildHasher, RandomState};

use jiff::Timestamp;

use crate::audit::{EventKind, Line, Outcome};
use crate::image::Reference;
use crate::policy::{Mode, Reason};

#[derive(Default)]
pub struct History {
    pub workload: Option<String>,
    /// The latest step of each kind, for each image.
    steps: Vec<Step>,
}

/// An image that the pod was last kept from, would be, or might be.
pub struct Trouble<'a> {
    pub outcome: Outcome,
    pub cause: &'a Line,
    pub last_seen: Timestamp,
}

struct Step {
    /// The time, then the order of reading.
    at: (Timestamp, u64),
    name: u64,
    id: Option<u64>,
    outcome: Outcome,
    bearing: Bearing,
    /// Not kept where the pod was allowed.
    line: Option<Box<Line>>,
}

/// A pod that was found borrowing an image at install keeps running, which clears it of nothing.
#[derive(Clone, Copy, PartialEq)]
enum Bearing {
    /// A review of the whole pod, and not of one container.
    Borrows,
    RunsOnGrant,
    RunsAsPreloaded,
    Other,
}

impl History {
    pub fn add(&mut self, mut line: Line, sequence: u64, hasher: &RandomState) {
        self.workload = line.workload.take().or(self.workload.take());
        let (Some(event), Some(outcome)) = (line.known_event(), line.known_outcome()) else {
            return;
        };
        // A check is about one of the pod's credentials; another line says what came of them all.
        if matches!(event, EventKind::Check | EventKind::Admin) || outcome == Outcome::Noted {
            return;
        }
        // A restart on the pod's own grant says nothing of whether its replacement would run.
        if line.mode == Mode::Audit.to_string() && line.known_reason() == Some(Reason::Granted) {
            return;
        }
        let image = line.image.clone().unwrap_or_default();
        // The kubelet adds `:latest` in some calls and not in others.
        let name = image.name.parse::<Reference>().map(|r| (r.repository, r.tag, r.digest));
        line.json = String::new();
        let step = Step {
            at: (line.time, sequence),
            name: hasher.hash_one(name.map_err(|_| &image.name)),
            id: image.id.map(|id| hasher.hash_one(id)),
            outcome,
            bearing: match (event, &line.container, line.known_reason()) {
                (EventKind::Review, None, _) if outcome != Outcome::Allowed => Bearing::Borrows,
                (_, _, Some(Reason::Granted)) => Bearing::RunsOnGrant,
                (_, Some(_), Some(Reason::Preloaded)) => Bearing::RunsAsPreloaded,
                _ => Bearing::Other,
            },
            line: (outcome != Outcome::Allowed).then(|| line.into()),
        };
        let kind = |step: &Step| (step.name, step.id, step.outcome, step.bearing);
        match self.steps.iter_mut().find(|known| kind(known) == kind(&step)) {
            Some(known) if known.at < step.at => *known = step,
            Some(_) => {}
            None => {
                self.steps.reserve_exact(1);
                self.steps.push(step);
            }
        }
    }

    pub fn troubles(&self) -> Vec<Trouble<'_>> {
        let is_settled = |step: &Step| {
            let mut allowed = self.steps.iter().filter(|s| s.outcome == Outcome::Allowed);
            allowed.any(|allowed| allowed.settles(step))
        };
        let mut unsettled: Vec<_> = self.steps.iter().filter(|step| !is_settled(step)).collect();
        unsettled.sort_by_key(|step| std::cmp::Reverse(step.at));
        let mut images = Vec::<Vec<&Step>>::new();
        for step in unsettled {
            match images.iter_mut().find(|steps| steps.iter().any(|s| s.is_same_image(step))) {
                Some(steps) => steps.push(step),
                None => images.push(vec![step]),
            }
        }
        images.iter().filter_map(|steps| trouble(steps)).collect()
    }
}

/// `steps` are those since the pod was last allowed the image, the latest first.
fn trouble<'a>(steps: &[&'a Step]) -> Option<Trouble<'a>> {
    // A pull that we did not cause would have failed without us.
    let ours = steps.iter().find(|step| step.outcome != Outcome::Failed)?;
    let cause = ours.line.as_deref()?;
    if matches!(ours.outcome, Outcome::WouldRefuse | Outcome::Unknown)
        || cause.known_reason() == Some(Reason::KubeletCheck)
    {
        return Some(Trouble { outcome: ours.outcome, cause, last_seen: cause.time });
    }
    // A pod in back-off is nudged again and again, but the registry's answer says more.
    let answer = steps.iter().find(|s| matches!(s.outcome, Outcome::Failed | Outcome::Refused));
    let cause = answer.unwrap_or(ours).line.as_deref()?;
    Some(Trouble { outcome: Outcome::Refused, cause, last_seen: steps[0].at.0 })
}

impl Step {
    /// For a step at which the pod was allowed.
    fn settles(&self, other: &Self) -> bool {
        let is_news = match (other.bearing, self.bearing) {
            (Bearing::Borrows, Bearing::RunsOnGrant) => false,
            // The image stays preloaded for as long as the registry has not answered.
            (Bearing::Borrows, Bearing::RunsAsPreloaded) => other.outcome != Outcome::Unknown,
            _ => true,
        };
        is_news && self.at >= other.at && self.is_same_image(other)
    }

    /// A tag can move to a new ID between two calls, and an older kubelet creates by ID alone.
    fn is_same_image(&self, other: &Self) -> bool {
        self.name == other.name || (self.id.is_some() && self.id == other.id)
    }
}
