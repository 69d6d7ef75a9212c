//! How this node starts its kubelet, and what must be added to send it through us.
//!
//! We add two flags, which beat every file. kubeadm and nodeadm write their files anew, so the flags
//! go where those tools do not reach.

use std::io::ErrorKind;
use std::path::PathBuf;

use super::files::Change;
use super::paths::{
    HEADER, RANCHER_DROP_IN, SERVICE, SOCKET, UNIT_DROP_IN, UNITS, rancher_drop_in, unit_drop_in,
};
use super::record::Entry;
use super::refusals::{self, Refusal};
use super::unit::{self, ExecStart, Unit};
use super::{Record, Target, kubelet_units};
use crate::config::Endpoint;
use crate::file_tree::Tree;
use crate::kubelet::{ConfigError, Endpoints};
use crate::runtime::USUAL_SOCKETS;

pub struct Layout {
    pub unit: String,
    pub is_running: bool,
    /// Where the kubelet's own settings send it. `None` until it has some.
    pub runtime: Option<Endpoint>,
    pub image: Option<Endpoint>,
    command: ExecStart,
    /// The configuration file of k3s or RKE2.
    rancher_config: Option<PathBuf>,
}

impl Layout {
    pub async fn discover(target: &Target, record: &Record) -> anyhow::Result<Self> {
        refusals::check_system(&target.tree.root)?;
        let (name, is_active) = kubelet_units::in_charge(target).await.ok_or_else(|| {
            Refusal::unknown(format!("none of {} is here", kubelet_units::USUAL.join(", ")))
        })?;
        refusals::check_unit(&name)?;
        let mut unit = Unit::read(&target.tree, &name, record)?;
        let unknown = || Refusal::unknown(format!("{name} does not run a kubelet directly"));
        let command =
            unit.commands.pop().filter(|_| unit.commands.is_empty()).ok_or_else(unknown)?;
        let words = unit.expand(&command);
        let (program, arguments) = words.split_first().ok_or_else(unknown)?;
        let cwd = unit.working_directory.clone().unwrap_or("/".into());
        let tree = Tree { cwd, ..target.tree.clone() };

        let (endpoints, rancher_config) = match program.rsplit('/').next() {
            Some("kubelet") => (Endpoints::of_kubelet(arguments, &tree), None),
            Some(product @ ("k3s" | "rke2")) => {
                let variable = format!("{}_CONFIG_FILE", product.to_uppercase());
                let variable = unit.environment.get(&variable).map(String::as_str);
                let config = Endpoints::rancher_config(product, arguments, variable);
                let found =
                    Endpoints::of_rancher(product, arguments, &config, RANCHER_DROP_IN, &tree);
                (found, Some(config))
            }
            _ => return Err(unknown().into()),
        };
        // Until kubeadm writes its configuration, a kubelet starts and fails again and again.
        let (endpoints, is_running) = match endpoints {
            Ok(endpoints) => (endpoints, is_active),
            Err(ConfigError::Read { source, .. }) if source.kind() == ErrorKind::NotFound => {
                (Endpoints::of_command_line(arguments), false)
            }
            Err(error) => anyhow::bail!(
                "{error}; the kubelet would not start again, so mend that first. Nothing was changed."
            ),
        };
        let [containerd, _, k3s] = USUAL_SOCKETS;
        let default =
            if rancher_config.is_some() { Some(k3s) } else { is_running.then_some(containerd) };
        let runtime = parse(endpoints.runtime)?.or(default.map(|path| Endpoint(path.into())));
        let image = parse(endpoints.image)?;
        Ok(Self { unit: name, is_running, runtime, image, command, rancher_config })
    }

    /// What sends the kubelet to `listen`, and what undoes an earlier way of doing so.
    pub fn changes(
        &self,
        tree: &Tree,
        record: &mut Record,
        listen: &Endpoint,
    ) -> anyhow::Result<Vec<Change>> {
        // The flags are deprecated, but beat every file, so kubeadm and nodeadm cannot undo them.
        let flags = Endpoints::FLAGS.map(|flag| format!("{flag}={listen}"));
        let spelled = |prefix| flags.iter().map(|flag| format!(" {prefix}{flag}")).collect();
        let ExecStart { file, file_text, end, line } = &self.command;
        let mut drop_in =
            format!("{HEADER}[Unit]\nWants={SOCKET} {SERVICE}\nAfter={SOCKET} {SERVICE}\n");
        let mut changes = Vec::new();

        let inserted: Option<String> = match &self.rancher_config {
            None => Some(spelled("--")),
            // A list on the command line replaces the one in the files.
            Some(_) if line.contains("--kubelet-arg") => Some(spelled("--kubelet-arg=")),
            Some(config) => {
                let text = format!("{HEADER}kubelet-arg+:\n  - {}\n", flags.join("\n  - "));
                changes.push(record.plan_write(tree, &rancher_drop_in(config), text)?);
                None
            }
        };
        match inserted {
            // A copy of this command would hide the operator's next change to it.
            Some(inserted) if self.is_written_by_hand() => {
                let whole = [&file_text[..*end], &inserted, &file_text[*end..]].concat();
                let summary = Some(format!("add{inserted} to ExecStart"));
                changes.push(Change { summary, ..Change::text(tree, file, Some(whole))? });
                record.files.insert(file.clone(), Entry::Insertion { text: inserted });
            }
            Some(_)
                if file.extension() == Some("conf".as_ref())
                    && file.file_name() > Some(UNIT_DROP_IN.as_ref()) =>
            {
                let problem =
                    format!("{file:?} would override {UNIT_DROP_IN}; give it an earlier name");
                return Err(Refusal::unknown(problem).into());
            }
            Some(inserted) => {
                drop_in += &format!(
                    "\n[Service]\n# From {}, with two more flags.\n\
                     # If the command changes there, run `pullproof install` again.\n\
                     ExecStart=\nExecStart={line}{inserted}\n",
                    file.display()
                );
            }
            None => {}
        }
        changes.insert(0, record.plan_write(tree, &unit_drop_in(&self.unit), drop_in)?);
        for (path, entry) in &record.files {
            if entry.is_for_kubelet(path) && changes.iter().all(|new| new.path != *path) {
                changes.extend(entry.undo(tree, path)?);
            }
        }
        changes.retain(Change::is_needed);
        Ok(changes)
    }

    fn is_written_by_hand(&self) -> bool {
        let has_flags = unit::words(&self.command.line).iter().any(|word| word.starts_with("--"));
        has_flags && self.command.file.starts_with(UNITS)
    }
}

fn parse(endpoint: Option<String>) -> Result<Option<Endpoint>, Refusal> {
    let unknown = |problem| Refusal::unknown(format!("the kubelet's endpoint {problem}"));
    match endpoint {
        Some(text) if text.contains("dockershim") || text.contains("cri-dockerd") => {
            Err(unknown(format!("{text:?} is Docker's, and pullproof knows containerd and CRI-O")))
        }
        other => other.map(|text| text.parse().map_err(unknown)).transpose(),
    }
}
