//! The runtime's cache of layers, which reuses them as containerd and CRI-O do. Nothing is ever
//! collected from it.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::super::registry::{Content, Layer, decompressed, digest_of, file_in};
use super::flavour::Flavour;

#[derive(Default)]
pub struct LayerCache {
    /// The files in each stack of layers, by its chain ID.
    stacks: BTreeMap<String, Vec<String>>,
    blobs: BTreeMap<String, Bytes>,
    /// The chain ID under each image, by the image's ID.
    tops: BTreeMap<String, String>,
}

impl LayerCache {
    /// What a pull does, layer by layer. `fetch` asks the registry for a blob.
    pub fn unpack(
        &mut self,
        flavour: Flavour,
        content: &Content,
        fetch: impl Fn(&str) -> Option<Bytes>,
    ) -> Result<(), String> {
        if content.is_artifact {
            return content.files.iter().try_for_each(|file| self.blob(file, &fetch).map(drop));
        }
        let mut top: Option<String> = None;
        if content.stays_packed && !flavour.is_crio() {
            // A container gets whatever stack has this name by then.
            let chain = |top, layer: &Layer| Some(chain_id(flavour, top, &layer.diff_id));
            top = content.layers.iter().fold(None, chain);
        } else {
            for layer in content.layers.iter().filter(|it| it.blob.is_some()) {
                top = Some(self.stack_on(top, flavour, content, layer, &fetch)?);
            }
        }
        self.tops.extend(top.map(|top| (content.id(), top)));
        Ok(())
    }

    /// The files that a container of this image sees.
    pub fn files(&self, id: &str) -> Vec<String> {
        self.tops.get(id).and_then(|top| self.stacks.get(top)).cloned().unwrap_or_default()
    }

    pub fn top_of(&self, id: &str) -> String {
        self.tops.get(id).cloned().unwrap_or_default()
    }

    /// `None` where there is no such stack.
    pub fn has_parent(&self, chain_id: &str) -> Option<bool> {
        self.stacks.get(chain_id).map(|files| files.len() > 1)
    }

    /// Each chain ID, and whether it has a parent.
    pub fn stacks(&self) -> impl Iterator<Item = (&str, bool)> {
        self.stacks.iter().map(|(id, files)| (id.as_str(), files.len() > 1))
    }

    /// As containerd copies a stack for a user namespace.
    pub fn copy_stack(&mut self, id: &str, name: &str) {
        self.stacks.insert(name.to_owned(), self.files(id));
    }

    fn stack_on(
        &mut self,
        below: Option<String>,
        flavour: Flavour,
        content: &Content,
        layer: &Layer,
        fetch: &impl Fn(&str) -> Option<Bytes>,
    ) -> Result<String, String> {
        let claimed = chain_id(flavour, below.clone(), &layer.diff_id);
        if !flavour.is_crio() && self.stacks.contains_key(&claimed) {
            return Ok(claimed);
        }
        let plain = decompressed(&self.blob(layer, fetch)?);
        let diff_id = digest_of(&plain);
        if diff_id != layer.diff_id && !(flavour.is_crio() && content.hides_diff_ids) {
            return Err(match flavour.is_crio() {
                true => format!("layer (blob \"{diff_id}\") does not match config's DiffID"),
                false => format!("wrong diff id \"{diff_id}\" calculated on extraction"),
            });
        }
        let chain = chain_id(flavour, below.clone(), &diff_id);
        if !self.stacks.contains_key(&chain) {
            let mut files = below.map(|below| self.stacks[&below].clone()).unwrap_or_default();
            files.push(file_in(&plain).ok_or("failed to extract layer: unexpected EOF")?);
            self.stacks.insert(chain.clone(), files);
        }
        Ok(chain)
    }

    fn blob(
        &mut self,
        layer: &Layer,
        fetch: &impl Fn(&str) -> Option<Bytes>,
    ) -> Result<Bytes, String> {
        let digest = layer.digest();
        let blob = self.blobs.get(&digest).cloned().or_else(|| fetch(&digest));
        let blob = blob.ok_or("failed to copy: could not fetch content descriptor: not found")?;
        self.blobs.insert(digest, blob.clone());
        Ok(blob)
    }
}

fn chain_id(flavour: Flavour, below: Option<String>, diff_id: &str) -> String {
    match below {
        None => diff_id.to_owned(),
        Some(below) if flavour.is_crio() => digest_of(format!("{}+{}", &below[7..], &diff_id[7..])),
        Some(below) => digest_of(format!("{below} {diff_id}")),
    }
}
