//! An image's layers in its record, and which repositories own them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::rules::{Mode, PreloadPolicy, Rules};
use crate::image::{LayerId, LayerKind, LayerList, Repository};

/// Past these, a repository has to show a layer again.
const MAX_OWNERS: usize = 256;
const MAX_KNOWN_BLOBS: usize = 512;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Layers {
    pub(super) listing: Listing,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    owners: Vec<Owner>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    blobs: Vec<KnownBlob>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Listing {
    /// Not read yet. The image is preloaded or was here before us, so its suppliers will be presumed
    /// to own them.
    Inherited,
    /// Not read yet.
    #[default]
    Pending,
    /// The runtime does not say, or says something that is no list of layers.
    Unreadable,
    Known(LayerList),
}

/// On what ground a repository owns a layer, from weak to strong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Title {
    /// Nobody saw the layer arrive, so the image may have borrowed it.
    Presumed,
    /// Its pull brought the layer, or it has shown the bytes.
    Earned,
}

/// What one repository owns of an image.
#[derive(Clone, Debug)]
pub struct Titles {
    pub(super) has_id: bool,
    /// By position.
    pub(super) layers: Vec<Option<Title>>,
}

/// What became of the layers' part in a proof.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LayerCheck {
    #[default]
    Passed,
    /// Some layer has not been shown, and nothing required that.
    Skipped,
    /// Some layer could not be shown, and nothing required that.
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Owner {
    repository: Repository,
    title: Title,
    positions: Vec<usize>,
}

/// This blob has been seen to hold the layer at this position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct KnownBlob {
    position: usize,
    blob: LayerId,
}

impl Rules {
    pub(super) fn verify_layers_for(&self, repository: &Repository) -> Mode {
        if self.policy == PreloadPolicy::NeverVerify {
            return Mode::Off;
        }
        let own = self.own_rules(repository).and_then(|own| own.verify_layers);
        own.or(self.verify_layers).unwrap_or(Mode::Enforce)
    }
}

impl LayerCheck {
    pub(super) fn has_passed(&self) -> bool {
        *self == Self::Passed
    }
}

impl Layers {
    pub fn list(&self) -> Option<&LayerList> {
        match &self.listing {
            Listing::Known(list) => Some(list),
            _ => None,
        }
    }

    /// Of an artifact, which has no config.
    pub fn first_file(&self) -> Option<LayerId> {
        self.list().filter(|it| it.kind == LayerKind::File)?.ids.first().copied()
    }

    pub fn is_unread(&self) -> bool {
        matches!(self.listing, Listing::Inherited | Listing::Pending)
    }

    pub fn is_inherited(&self) -> bool {
        self.listing == Listing::Inherited
    }

    pub(super) fn owners_of(
        &self,
        kind: LayerKind,
        id: LayerId,
    ) -> impl Iterator<Item = (&Repository, Title)> {
        let has_it = move |it: &&Owner| it.positions.iter().any(|at| self.is_at(*at, kind, id));
        self.owners.iter().filter(has_it).map(|owner| (&owner.repository, owner.title))
    }

    pub(super) fn knows_blob(&self, blob: LayerId, kind: LayerKind, id: LayerId) -> bool {
        self.blobs.iter().any(|it| it.blob == blob && self.is_at(it.position, kind, id))
    }

    /// The same hash stands for other content in another kind.
    fn is_at(&self, position: usize, kind: LayerKind, id: LayerId) -> bool {
        self.list().is_some_and(|list| list.kind == kind && list.ids.get(position) == Some(&id))
    }

    /// An image that the runtime has not unpacked may have been planted for layers yet to come.
    pub(super) fn read(
        &mut self,
        list: Option<&LayerList>,
        is_unpacked: bool,
        suppliers: &BTreeSet<Repository>,
    ) -> bool {
        let listing = list.cloned().map_or(Listing::Unreadable, Listing::Known);
        if self.list().is_some() || self.listing == listing {
            return false;
        }
        if let Some(list) = list.filter(|_| is_unpacked && self.is_inherited()) {
            for repository in suppliers {
                self.give(repository, Title::Presumed, 0..list.ids.len());
            }
        }
        self.listing = listing;
        true
    }

    /// Whether that is news, like the next.
    pub(super) fn give_all(&mut self, repository: &Repository, titles: &[Option<Title>]) -> bool {
        [Title::Earned, Title::Presumed].into_iter().fold(false, |is_news, title| {
            let positions = (0..titles.len()).filter(|at| titles[*at] == Some(title));
            self.give(repository, title, positions) | is_news
        })
    }

    fn give(
        &mut self,
        repository: &Repository,
        title: Title,
        positions: impl Iterator<Item = usize>,
    ) -> bool {
        let has_it = |position: &usize| {
            let mut own = self.owners.iter().filter(|it| it.repository == *repository);
            own.any(|it| it.title >= title && it.positions.contains(position))
        };
        let positions = Vec::from_iter(positions.filter(|position| !has_it(position)));
        let known =
            self.owners.iter().position(|it| it.repository == *repository && it.title == title);
        match known {
            _ if positions.is_empty() => return false,
            Some(index) => self.owners[index].positions.extend(positions),
            None if self.owners.len() >= MAX_OWNERS => return false,
            None => {
                self.owners.reserve_exact(1);
                self.owners.push(Owner { repository: repository.clone(), title, positions });
            }
        }
        true
    }

    pub(super) fn note_shown(&mut self, repository: &Repository, position: usize) -> bool {
        self.give(repository, Title::Earned, [position].into_iter())
    }

    /// Whether that is news.
    pub(super) fn note_blob(&mut self, layer: LayerId, blob: LayerId) -> bool {
        let position = self.list().and_then(|list| list.ids.iter().position(|it| *it == layer));
        let known = position.map(|position| KnownBlob { position, blob });
        let new = known.filter(|it| self.blobs.len() < MAX_KNOWN_BLOBS && !self.blobs.contains(it));
        new.map(|it| self.blobs.push(it)).is_some()
    }
}
