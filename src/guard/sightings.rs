//! The latest that happened to each of a pod's images, for `explain`.

use super::pods::MAX_IMAGES_PER_POD;
use crate::audit::{Event, Outcome};
use crate::image::{ImageId, Reference};
use crate::policy::Reason;

#[derive(Clone, Default)]
pub struct Sightings(pub Vec<Sighting>);

#[derive(Clone)]
pub struct Sighting {
    pub container: Option<String>,
    pub name: String,
    pub id: Option<ImageId>,
    pub outcome: Outcome,
    pub reason: Reason,
    pub detail: Option<String>,
}

impl Sightings {
    pub fn note(&mut self, event: &Event) {
        let Some(image) = &event.image else { return };
        let is_same = |seen: &Sighting| {
            Reference::same_name(&seen.name, &image.name)
                && (seen.container.is_none()
                    || event.container.is_none()
                    || seen.container == event.container)
        };
        let earlier = self.0.iter().position(is_same).map(|index| self.0.remove(index));
        if self.0.len() >= MAX_IMAGES_PER_POD {
            self.0.remove(0);
        }
        let latest = Sighting {
            container: event.container.clone().or_else(|| earlier.as_ref()?.container.clone()),
            name: image.name.clone(),
            id: image.id.or_else(|| earlier.as_ref()?.id),
            outcome: event.outcome,
            reason: event.reason,
            detail: event.detail.clone(),
        };
        // Each retry starts with a nudge, which says less than the registry's last answer did.
        let says_more =
            |earlier: &Sighting| event.outcome == Outcome::Nudged && earlier.detail.is_some();
        self.0.reserve_exact(1);
        self.0.push(earlier.filter(says_more).unwrap_or(latest));
    }
}
