//! What the scripts of the .deb and the .rpm call. Each is installed, upgraded and removed in a
//! scratch root folder, with a stand-in for the program.

#[allow(dead_code, reason = "each test binary uses its own part")]
#[path = "harness/ran.rs"]
mod ran;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use ran::{Ran, run};
use tempfile::TempDir;

const STAND_IN: &str = "#!/bin/sh\necho \"${0##*/} $*\" >>/calls\n[ ! -e /broken ]\n";
const PROGRAM: &str = "usr/bin/pullproof";
const CANDIDATE: &str = "1.0.0-rc.1";
const RELEASE: &str = "1.0.0";

#[test]
fn installing_runs_nothing_of_ours_and_enables_nothing() {
    for machine in Machine::with_each_package() {
        assert!(!machine.has("calls") && !machine.has("etc/systemd"));
        assert!(machine.has("usr/lib/systemd/system/pullproof.socket"));
        assert!(machine.has("usr/share/man/man1/pullproof-status.1.gz"));
    }
}

#[test]
fn an_upgrade_upgrades_the_service_and_does_not_uninstall() {
    for machine in Machine::with_each_package() {
        machine.put_to_use();
        machine.install(RELEASE);
        assert_eq!(machine.calls(), "pullproof install --upgrade-only\n");
    }
}

#[test]
fn removal_is_refused_while_the_uninstall_fails() {
    for machine in Machine::with_each_package() {
        machine.put_to_use();
        machine.write("broken", "");
        machine.remove().says("pullproof stays");
        assert_eq!(machine.calls(), "pullproof-last-good uninstall\n");
        assert!(machine.has(PROGRAM));
    }
}

#[test]
fn removal_uninstalls_in_a_node_image_with_no_kept_program() {
    for machine in Machine::with_each_package() {
        machine.write("opt/pullproof/install.json", "");
        fs::remove_dir_all(machine.path("run/systemd")).unwrap();
        machine.remove().exits(0);
        assert_eq!(machine.calls(), "pullproof uninstall --root /\n");
        assert!(!machine.has(PROGRAM));
    }
}

#[test]
fn removal_looks_for_a_kubelet_that_was_pointed_at_us_by_hand() {
    for machine in Machine::with_each_package() {
        machine.remove().exits(0);
        assert_eq!(machine.calls(), "pullproof --version\npullproof uninstall\n");
    }
}

#[test]
fn a_program_that_does_not_run_and_was_never_put_to_use_is_simply_removed() {
    for machine in Machine::with_each_package() {
        machine.write("broken", "");
        machine.remove().exits(0);
        assert!(!machine.has(PROGRAM));
    }
}

#[derive(Clone, Copy)]
enum Format {
    Deb,
    Rpm,
}

struct Machine {
    format: Format,
    folder: TempDir,
}

impl Machine {
    fn with_each_package() -> [Self; 2] {
        [Format::Deb, Format::Rpm].map(|format| {
            let machine = Self { format, folder: TempDir::new().unwrap() };
            machine.lay_out();
            machine.install(CANDIDATE);
            machine
        })
    }

    fn lay_out(&self) {
        for folder in ["run/systemd/system", "var/lib/dpkg/info", "var/lib/dpkg/updates", "var/tmp"]
        {
            fs::create_dir_all(self.path(folder)).unwrap();
        }
        self.write("dev/null", "");
        self.write("var/lib/dpkg/status", "");
        self.write("bin/systemctl", "#!/bin/sh\n");
        let libraries = run(Command::new("ldd").arg("/bin/sh")).output();
        for file in libraries.split_whitespace().chain(["/bin/sh"]) {
            if let Some(below_root) = file.strip_prefix('/') {
                self.write(below_root, fs::read(file).unwrap());
            }
        }
    }

    /// What `pullproof install` leaves.
    fn put_to_use(&self) {
        self.write("opt/pullproof/bin/pullproof-last-good", STAND_IN);
        self.write("opt/pullproof/install.json", "");
    }

    fn install(&self, version: &str) {
        let (packer, flags) = match self.format {
            Format::Deb => ("packaging/deb", ["--refuse-downgrade", "--install"]),
            // The folder's shell belongs to no package.
            Format::Rpm => ("packaging/rpm", ["--nodeps", "--upgrade"]),
        };
        let [program, package] = ["stand-in", "package"].map(|name| self.folder.path().join(name));
        write_program(&program, STAND_IN);
        let settings = [("VERSION", version), ("MANUAL_FROM", env!("CARGO_BIN_EXE_pullproof"))];
        run(Command::new(packer).envs(settings).args([&program, &package])).exits(0);
        run(self.package_manager().args(flags).arg(package)).exits(0);
    }

    fn remove(&self) -> Ran {
        let flag = match self.format {
            Format::Deb => "--remove",
            Format::Rpm => "--erase",
        };
        run(self.package_manager().args([flag, "pullproof"]))
    }

    /// It runs the scripts in a chroot, for which a user namespace is enough.
    fn package_manager(&self) -> Command {
        let words: &[&str] = match self.format {
            Format::Deb => &["dpkg", "--log=/dev/null", "--path-include=*"],
            Format::Rpm => &["rpm", "--dbpath=/var/lib/rpm", "--noplugins"],
        };
        let mut command = Command::new("unshare");
        command.env("PATH", format!("{}:/sbin:/usr/sbin:/bin", std::env::var("PATH").unwrap()));
        command.args(["--map-root-user", "--mount"]).args(words).arg("--root").arg(self.path(""));
        command
    }

    fn calls(&self) -> String {
        fs::read_to_string(self.path("calls")).unwrap()
    }

    fn has(&self, file: &str) -> bool {
        self.path(file).exists()
    }

    fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        write_program(&self.path(file), contents);
    }

    fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join("root").join(file)
    }
}

fn write_program(path: &Path, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}
