//! Where did this image come from? It counts as preloaded only if no pull can have brought it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::image::{Digest, Host, Image, ImageId, Reference, Repository};

/// Runtimes store an image and then fail, or finish long after a cancel.
pub const LONG_DOUBT: Duration = Duration::from_secs(24 * 3600);
/// For doubts that would catch every honest import.
pub const BRIEF_DOUBT: Duration = Duration::from_secs(60);
const MAX_PULL_DOUBTS: usize = 2048;

/// Why an image that may have been loaded does not count as preloaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Doubt {
    RunningPull,
    FailedPull,
    Interruption,
    WasRestricted,
    CheckpointBase,
    /// Settled once it has a name.
    Nameless,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Preloaded,
    Pulled,
    Doubtful(Doubt),
}

/// The images that a doubt is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// That name, and the untagged images of its repository.
    Name(PulledName),
    Repository(Repository),
    Host(Host),
    /// A finished pull always leaves a digest, and on containerd an import does not.
    Digested,
    /// containerd downloads a checkpoint's base by itself, under any name that the checkpoint gives.
    Fetched,
    Anything,
    Image(ImageId),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PulledName {
    repository: Repository,
    tag: Option<String>,
    digest: Option<Digest>,
    /// The runtime may have found it on any host.
    is_short: bool,
    /// Where else the runtime's settings may send a short name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    aliases: Vec<Repository>,
}

/// Each with the time at which it ends, by a clock that nobody sets.
#[derive(Default)]
pub struct Doubts(BTreeMap<Scope, Duration>);

impl Doubts {
    pub fn cast(&mut self, scope: Scope, until: Duration) {
        let end = self.0.entry(scope).or_default();
        *end = until.max(*end);
        while self.0.len() > MAX_PULL_DOUBTS && self.merge_busiest() {}
    }

    /// The image was removed, so what comes under its ID is new.
    pub fn forget(&mut self, id: ImageId) {
        self.0.remove(&Scope::Image(id));
    }

    /// A doubt outlasts its time until a listing that began later has given every image a record.
    pub fn lift(&mut self, listing_began: Duration) {
        self.0.retain(|_, until| *until > listing_began);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Scope, Duration)> {
        self.0.iter().map(|(scope, until)| (scope, *until))
    }

    /// `None` while it has no name and a pull runs, which may be about to give it one.
    pub fn origin_of<'a>(
        &self,
        image: &Image,
        mut running: impl ExactSizeIterator<Item = &'a Scope>,
        was_here_first: bool,
    ) -> Option<Origin> {
        let doubt = match self.0.keys().find(|scope| scope.covers(image)) {
            Some(Scope::Fetched) => Doubt::CheckpointBase,
            Some(Scope::Name(_) | Scope::Repository(_) | Scope::Host(_)) => Doubt::FailedPull,
            Some(Scope::Digested | Scope::Anything) => Doubt::Interruption,
            Some(Scope::Image(_)) => Doubt::WasRestricted,
            None if image.names.is_empty() && running.len() > 0 => return None,
            // containerd lists the ID first.
            None if image.names.is_empty() && !was_here_first => Doubt::Nameless,
            None => match running.find(|pull| pull.covers(image)) {
                Some(Scope::Fetched) => Doubt::CheckpointBase,
                Some(_) => Doubt::RunningPull,
                None => return Some(Origin::Preloaded),
            },
        };
        Some(Origin::Doubtful(doubt))
    }

    /// Past the bound, the narrowest merge that makes room takes place. No doubt is dropped.
    fn merge_busiest(&mut self) -> bool {
        let of_pulls = Vec::from_iter(self.0.keys().filter(|it| it.wider().is_some()).cloned());
        if of_pulls.len() <= MAX_PULL_DOUBTS {
            return false;
        }
        let mut groups: BTreeMap<Scope, Vec<&Scope>> = BTreeMap::new();
        for scope in &of_pulls {
            for wider in std::iter::successors(scope.wider(), Scope::wider) {
                groups.entry(wider).or_default().push(scope);
            }
        }
        let breadth = |scope: &Scope| std::iter::successors(scope.wider(), Scope::wider).count();
        let groups = groups.into_iter().filter(|(_, members)| members.len() > 1);
        let chosen = groups.max_by_key(|(wider, members)| (breadth(wider), members.len()));
        let Some((wider, members)) = chosen else { return false };
        let until = members.into_iter().filter_map(|scope| self.0.remove(scope)).max();
        self.cast(wider, until.unwrap_or_default());
        true
    }
}

impl Scope {
    /// With `searches`, the runtime looks for a short name in any registry, and at its `aliases`.
    /// `None` for a name that we cannot read: what it brings is [`Doubt::Nameless`] to us.
    pub fn of_pull(name: &str, searches: bool, aliases: Vec<Repository>) -> Option<Self> {
        // A name that looks like an ID is a name too.
        let like_id = || format!("library/{name}").parse();
        let Reference { repository, tag, digest, is_short } =
            name.parse().or_else(|_| like_id()).ok()?;
        let is_short = is_short && searches;
        Some(Self::Name(PulledName { repository, tag, digest, is_short, aliases }))
    }

    pub fn lasts(&self) -> Duration {
        match self {
            Self::Digested | Self::Fetched | Self::Anything => BRIEF_DOUBT,
            _ => LONG_DOUBT,
        }
    }

    /// As releases up to `70c0020` know it.
    pub fn for_format_1(&self) -> Option<Self> {
        match self {
            Self::Name(_) | Self::Host(_) => self.wider(),
            Self::Fetched => Some(Self::Digested),
            Self::Image(_) => None,
            known => Some(known.clone()),
        }
    }

    fn wider(&self) -> Option<Self> {
        match self {
            Self::Name(name) if !name.is_short => Some(Self::Repository(name.repository.clone())),
            Self::Repository(repository) => Some(Self::Host(repository.registry())),
            Self::Name(_) | Self::Host(_) => Some(Self::Anything),
            Self::Digested | Self::Fetched | Self::Anything | Self::Image(_) => None,
        }
    }

    fn covers(&self, image: &Image) -> bool {
        match self {
            Self::Name(pulled) => pulled.covers(image),
            Self::Repository(pulled) => image.repositories().any(|it| it == pulled),
            Self::Host(host) => image.repositories().any(|it| it.registry() == *host),
            Self::Digested => image.names.iter().any(|name| name.digest.is_some()),
            Self::Fetched => image.was_fetched,
            Self::Anything => true,
            Self::Image(id) => image.id == *id,
        }
    }
}

impl PulledName {
    fn covers(&self, image: &Image) -> bool {
        let (repository, is_short) = (self.repository.clone(), self.is_short);
        let pulled = Reference { repository, tag: None, digest: None, is_short };
        let is_there = |name: &&Reference| {
            pulled.repository_among([&name.repository], true).is_some()
                || self.aliases.contains(&name.repository)
        };
        let names = Vec::from_iter(image.names.iter().filter(is_there));
        let is_same = |name: &&Reference| {
            (name.tag.is_some() && name.tag == self.tag)
                || (name.digest.is_some() && name.digest == self.digest)
        };
        let is_untagged = !names.is_empty() && names.iter().all(|name| name.tag.is_none());
        is_untagged || names.iter().any(is_same)
    }
}

impl Doubt {
    /// The cause as a clause, for people.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::RunningPull => "it appeared while a pull that could have brought it was running",
            Self::FailedPull => {
                "it appeared within a day of a failed pull that could have brought it"
            }
            Self::Interruption => {
                "it appeared when pullproof could not see every pull, as after a crash or a reboot, \
                 or while the kubelet did not come through it"
            }
            Self::WasRestricted => {
                "it was on the node less than a day before, and not as preloaded"
            }
            Self::CheckpointBase => {
                "the runtime downloaded it when it may have been restoring a checkpoint, which can \
                 name any image as its base"
            }
            Self::Nameless => "it has no name",
        }
    }
}
