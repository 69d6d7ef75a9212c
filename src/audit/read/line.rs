use std::borrow::Cow;
use std::ops::Deref;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use crate::audit::event::EventPod;
use crate::audit::{EventKind, Outcome};
use crate::image::ImageId;
use crate::policy::{Mode, Reason};

/// We write far shorter lines. A longer one is damage, and is not held in memory.
pub const MAX_LINE_BYTES: usize = 1 << 20;

/// A line's words are `String`s, or [`Borrowed`] where millions of lines pass by.
pub trait Text: Deref<Target = str> + Default {}

impl Text for String {}
impl Text for Borrowed<'_> {}

#[derive(Default, Hash, Deserialize, derive_more::Deref)]
#[deref(forward)]
#[serde(transparent)]
pub struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

/// A line as read. Its words stay text, since a later version may know more of them.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Line<S: Text = String> {
    pub time: Timestamp,
    #[serde(default)]
    pub id: S,
    #[serde(default)]
    pub node: S,
    pub cluster: Option<S>,
    #[serde(default)]
    pub mode: S,
    pub event: S,
    pub pod: Option<EventPod<S>>,
    pub workload: Option<S>,
    pub container: Option<S>,
    pub image: Option<LineImage<S>>,
    pub auth_hash: Option<S>,
    pub source: Option<S>,
    #[serde(default)]
    pub outcome: S,
    #[serde(default)]
    pub reason: S,
    pub basis: Option<S>,
    pub detail: Option<S>,
    pub count: Option<u64>,
    #[serde(default)]
    pub series: S,
    #[serde(default)]
    pub run: S,
    pub seq: Option<u64>,
    /// The line as written, with the fields that are not above. Empty in a borrowed line.
    #[serde(skip)]
    pub json: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct LineImage<S: Text = String> {
    pub name: S,
    pub id: Option<S>,
    pub repository: Option<S>,
    pub digest: Option<S>,
    pub standing: Option<S>,
}

impl Line {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let json = json_in(bytes)?;
        Some(Self { json: json.to_owned(), ..serde_json::from_str(json).ok()? })
    }
}

impl<'a> Line<Borrowed<'a>> {
    pub fn borrowing(bytes: &'a [u8]) -> Option<Self> {
        serde_json::from_str(json_in(bytes)?).ok()
    }
}

impl<S: Text> Line<S> {
    pub fn known_event(&self) -> Option<EventKind> {
        known(&self.event)
    }

    pub fn known_mode(&self) -> Option<Mode> {
        known(&self.mode)
    }

    pub fn known_outcome(&self) -> Option<Outcome> {
        known(&self.outcome)
    }

    pub fn known_reason(&self) -> Option<Reason> {
        known(&self.reason)
    }

    pub fn image_name(&self) -> &str {
        self.image.as_ref().map_or("", LineImage::shown_name)
    }
}

impl<S: Text> LineImage<S> {
    /// The image for people: its repository where the request gave only an ID.
    pub fn shown_name(&self) -> &str {
        let is_id = self.name.parse::<ImageId>().is_ok();
        self.repository.as_ref().filter(|_| is_id).unwrap_or(&self.name)
    }

    pub fn owned(&self) -> LineImage {
        let [id, repository, digest, standing] =
            [&self.id, &self.repository, &self.digest, &self.standing]
                .map(|it| it.as_deref().map(str::to_owned));
        LineImage { name: self.name.to_owned(), id, repository, digest, standing }
    }
}

/// A crash can leave zeros before a line, and an editor a byte order mark.
fn json_in(bytes: &[u8]) -> Option<&str> {
    let json = str::from_utf8(bytes).ok()?.trim_start_matches(['\0', '\u{feff}']).trim_ascii();
    json.starts_with('{').then_some(json)
}

pub fn known<'a, T: Deserialize<'a>>(word: &str) -> Option<T> {
    T::deserialize(StrDeserializer::<Error>::new(word)).ok()
}
