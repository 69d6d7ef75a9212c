//! Which files must change for a node to be as the operator asks. Making a plan changes nothing.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use bytes::Bytes;
use rustix::fs::Access;

use super::files::{Change, read_link, read_text};
use super::layout::Layout;
use super::paths::{
    BINARY, COMMAND_LINK, HEADER, LAST_GOOD_BINARY, LAST_GOOD_CONFIG, OWN_NAMESPACES,
    PACKAGED_BINARY, unit_paths,
};
use super::record::{self, Entry, State, programs_and_links};
use super::settings::{self, Settings};
use super::{Record, Request, Target, refusals};
use crate::config::{Config, DEFAULT_PATH};
use crate::file_tree::Tree;

#[derive(Default)]
pub struct Plan {
    pub previous: Option<Record>,
    /// As it will be once all is done.
    pub record: Record,
    pub config: Config,
    /// `None` where the kubelet is left alone.
    pub layout: Option<Layout>,
    pub service: Vec<Change>,
    /// Made once the service answers.
    pub kubelet: Vec<Change>,
    /// Made once everything works.
    pub last_good: Vec<Change>,
    pub warnings: Vec<String>,
}

impl Plan {
    pub async fn new(target: &Target, request: &Request) -> anyhow::Result<Self> {
        let tree = &target.tree;
        let previous = Record::load(tree)?;
        let record = previous.clone().unwrap_or_default();
        let layout = if request.upgrade_only {
            None
        } else {
            Some(Layout::discover(target, &record).await?)
        };
        if target.systemd.is_some() {
            refusals::check_program_folder(tree)?;
        }
        let installed = previous.as_ref().and_then(|_| settings::installed(tree));
        let Settings { text, config, warnings } =
            Settings::choose(tree, request, layout.as_ref(), installed.as_ref())?;
        let mut plan = Self { previous, record, config, layout, warnings, ..Self::default() };
        plan.add_programs(tree, request.binary.as_deref().unwrap_or("/proc/self/exe".as_ref()))?;
        plan.add_config(tree, text)?;
        plan.add_units(tree)?;
        if !request.own_namespaces.is_empty() {
            let text = request.own_namespaces.join("\n") + "\n";
            plan.service.push(plan.record.plan_write(tree, Path::new(OWN_NAMESPACES), text)?);
        }
        if let Some(layout) = &plan.layout {
            let before = plan.record.clone();
            plan.kubelet = layout.changes(tree, &mut plan.record, &plan.config.listen)?;
            plan.keep_edits(tree, &before)?;
        }
        for changes in [&mut plan.service, &mut plan.kubelet, &mut plan.last_good] {
            changes.retain(Change::is_needed);
        }
        plan.note_new_folders(tree);
        Ok(plan)
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.service.iter().chain(&self.kubelet).chain(&self.last_good)
    }

    /// Whether the node has had a working pullproof to go back to.
    pub fn is_first(&self) -> bool {
        self.record.state == State::Partial
    }

    fn add_programs(&mut self, tree: &Tree, binary: &Path) -> anyhow::Result<()> {
        let bytes = std::fs::read(binary).with_context(|| format!("cannot read {binary:?}"))?;
        ensure!(bytes.starts_with(b"\x7fELF"), "{binary:?} is not a Linux program");
        let bytes = Some(Bytes::from(bytes));
        self.service.push(Change::program(tree, Path::new(BINARY), bytes.clone())?);
        // The service starts through the last good program, so there must always be one.
        let last_good = Change::program(tree, Path::new(LAST_GOOD_BINARY), bytes)?;
        let is_due_now = self.is_first() || last_good.before.is_none();
        if is_due_now { &mut self.service } else { &mut self.last_good }.push(last_good);

        for (path, entry) in programs_and_links() {
            if let Entry::Link { target } = &entry {
                let is_the_operators =
                    !self.record.files.contains_key(&path) && read_link(tree, &path).is_some();
                if is_the_operators || path == Path::new(COMMAND_LINK) && !lacks_command(tree) {
                    continue;
                }
                self.service.push(Change::link(tree, &path, Some(target.clone())));
            }
            self.record.files.insert(path, entry);
        }
        Ok(())
    }

    fn add_config(&mut self, tree: &Tree, text: String) -> anyhow::Result<()> {
        let copy = self.record.plan_write(tree, Path::new(LAST_GOOD_CONFIG), text.clone())?;
        self.last_good.push(copy);
        let path = Path::new(DEFAULT_PATH);
        // What the operator has written is what uninstall must leave.
        if self.record.is_edited(tree, path)? {
            self.record.files.remove(path);
        }
        self.service.push(self.record.plan_write(tree, path, text)?);
        Ok(())
    }

    fn add_units(&mut self, tree: &Tree) -> anyhow::Result<()> {
        let service = include_str!("../../deploy/systemd/pullproof.service");
        let socket = include_str!("../../deploy/systemd/pullproof.socket");
        let [usual, listen] =
            [&Config::default(), &self.config].map(|c| c.listen.0.display().to_string());
        let units =
            [service.replace(PACKAGED_BINARY, LAST_GOOD_BINARY), socket.replace(&usual, &listen)];
        for (path, text) in unit_paths().into_iter().zip(units) {
            if self.record.state == State::Installed && self.record.is_edited(tree, &path)? {
                self.warnings.push(format!(
                    "{} has been edited, and stays as it is; move the change into a drop-in \
                     (`systemctl edit`) and delete the file, to get the current one",
                    path.display()
                ));
            } else {
                self.service.push(self.record.plan_write(
                    tree,
                    &path,
                    format!("{HEADER}{text}"),
                )?);
            }
        }
        Ok(())
    }

    /// Our drop-in must be as we wrote it, or the kubelet may bypass us.
    fn keep_edits(&mut self, tree: &Tree, before: &Record) -> anyhow::Result<()> {
        for Change { path, .. } in self.kubelet.iter().filter(|change| change.after.is_some()) {
            if before.state == State::Installed && before.is_edited(tree, path)? {
                let copy = path.with_added_extension("edited");
                self.service.push(Change::text(tree, &copy, read_text(tree, path)?)?);
                self.warnings.push(format!(
                    "{} has been edited, and is written anew; the edits are kept as {}",
                    path.display(),
                    copy.display()
                ));
            }
        }
        Ok(())
    }

    fn note_new_folders(&mut self, tree: &Tree) {
        let paths = self.record.files.keys().map(PathBuf::as_path).chain([Path::new(record::PATH)]);
        let folders = paths.flat_map(|path| path.ancestors().skip(1));
        let missing = folders.filter(|folder| !tree.resolve(folder).exists());
        self.record.folders.extend(missing.map(Path::to_owned));
    }
}

/// Whether `pullproof` would not be found by a shell, and can be made so.
fn lacks_command(tree: &Tree) -> bool {
    let is_writable = rustix::fs::access(tree.resolve("/usr/local/bin"), Access::WRITE_OK).is_ok();
    is_writable
        && read_link(tree, Path::new(COMMAND_LINK)).is_none()
        && [PACKAGED_BINARY, COMMAND_LINK].iter().all(|path| !tree.resolve(path).exists())
}
