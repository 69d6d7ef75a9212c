//! The binary under measurement. The tests' own harness runs another build, and polls too slowly.

use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::process::{Child, Command};

pub struct Daemon {
    child: Option<Child>,
    binary: PathBuf,
    command: Command,
    folder: TempDir,
}

impl Daemon {
    /// Not yet started.
    pub fn new(binary: &Path, runtime: &Path) -> Self {
        let folder = TempDir::new().unwrap();
        let mut command = Command::new(binary);
        command.env_clear().kill_on_drop(true).stdin(Stdio::null());
        command.args([
            "serve",
            "--config",
            "/dev/null",
            "--kubeconfig",
            "none",
            "--kubelet-version",
            "1.34",
        ]);
        command.args(["--log-level", "error", "--runtime-endpoint"]).arg(runtime);
        for (flag, name) in
            [("--listen", "cri.sock"), ("--state-dir", "state"), ("--audit-log", "audit")]
        {
            command.arg(flag).arg(folder.path().join(name));
        }
        Self { child: None, binary: binary.into(), command, folder }
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("cri.sock")
    }

    pub fn admin_socket(&self) -> PathBuf {
        self.socket().with_added_extension("admin")
    }

    pub fn reading_socket(&self) -> PathBuf {
        self.socket().with_added_extension("reading").join("reading.sock")
    }

    pub async fn command(&self, arguments: &[&str]) {
        let mut command = Command::new(&self.binary);
        command.env_clear().args(arguments).args(["--config", "/dev/null", "--listen"]);
        let exit = command.arg(self.socket()).stdout(Stdio::null()).status().await.unwrap();
        // `status` exits with 3 on a node that no kubelet uses.
        assert!(matches!(exit.code(), Some(0 | 3)), "{arguments:?}: {exit}");
    }

    /// Tells the CPU time of the main thread, which is the relay's.
    pub fn relay_clock(&self) -> impl Fn() -> Duration + use<> {
        let file = format!("/proc/{}/schedstat", self.pid());
        move || {
            let figures = fs::read_to_string(&file).unwrap();
            Duration::from_nanos(figures.split(' ').next().unwrap().parse().unwrap())
        }
    }

    pub fn relay_time(&self) -> Duration {
        self.relay_clock()()
    }

    /// All that the ledger's thread has written.
    pub fn ledger_bytes(&self) -> u64 {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap();
        let is_ledger = |it: &PathBuf| fs::read(it.join("comm")).is_ok_and(|it| it == b"ledger\n");
        let thread = threads.map(|it| it.unwrap().path()).find(is_ledger).unwrap();
        let figures = fs::read_to_string(thread.join("io")).unwrap();
        figures.lines().find_map(|it| it.strip_prefix("wchar: ")).unwrap().parse().unwrap()
    }

    pub fn records(&self) -> PathBuf {
        self.folder.path().join("state/images")
    }

    /// Returns once the socket takes connections.
    pub fn start(&mut self) {
        let child = self.child.insert(self.command.spawn().unwrap());
        while UnixStream::connect(self.folder.path().join("cri.sock")).is_err() {
            assert!(child.try_wait().unwrap().is_none(), "pullproof did not start");
            std::thread::sleep(Duration::from_micros(500));
        }
    }

    pub async fn stop(&mut self) {
        kill_process(self.pid(), Signal::TERM).unwrap();
        assert!(self.child.take().unwrap().wait().await.unwrap().success());
    }

    /// Makes every write hang: the ledger's files and the audit log become pipes that nobody
    /// uses, for as long as the result is kept.
    pub fn jam_disk(&self) -> File {
        use rustix::fs::{CWD, Mode, mkfifoat};
        for file in Vec::from_iter(fs::read_dir(self.records()).unwrap()) {
            let path = file.unwrap().path();
            fs::remove_file(&path).unwrap();
            mkfifoat(CWD, &path, Mode::RWXU).unwrap();
        }
        let pipe = self.folder.path().join("pipe");
        mkfifoat(CWD, &pipe, Mode::RWXU).unwrap();
        let never_read = File::options().read(true).write(true).open(&pipe).unwrap();
        fs::rename(pipe, self.folder.path().join("audit")).unwrap();
        never_read
    }

    /// Waits for the disk, so that writing a made-up ledger does not slow the start that follows.
    pub fn sync_disk(&self) {
        rustix::fs::syncfs(File::open(self.folder.path()).unwrap()).unwrap();
    }

    /// Resident megabytes, and how many of them are the process's own rather than its program's.
    pub fn memory(&self) -> String {
        format!(
            "{:.1} ({:.1} heap and stacks)",
            self.megabytes("VmRSS:"),
            self.megabytes("RssAnon:")
        )
    }

    pub fn megabytes(&self, field: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        line.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0 / 1e6
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.as_ref().unwrap().id().unwrap().cast_signed()).unwrap()
    }
}
