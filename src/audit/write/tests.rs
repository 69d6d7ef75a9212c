use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::path::PathBuf;
use std::time::Instant;

use serde_json::Value;
use tempfile::TempDir;

use super::*;
use crate::audit::event::{EventImage, EventKind, EventPod, Outcome};
use crate::policy::{Mode, Reason};

pub fn event(pod: &str, outcome: Outcome) -> Event {
    let (namespace, name) = pod.split_once('/').unwrap();
    Event {
        pod: Some(EventPod { namespace: namespace.into(), name: name.into(), uid: pod.into() }),
        image: Some(EventImage { name: "r.example/app:1".into(), ..EventImage::default() }),
        ..Event::new(Mode::Enforce, EventKind::Create, outcome, Reason::NoProof)
    }
}

fn place() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("audit.log");
    (folder, path)
}

fn settings(path: &Path) -> AuditSettings {
    AuditSettings { destination: path.into(), max_bytes: 0, max_files: 2, cluster: None }
}

fn open(settings: AuditSettings) -> AuditLog {
    AuditLog::open(settings, "node".into()).unwrap()
}

fn admit(log: &AuditLog, pods: impl IntoIterator<Item = u32>) {
    pods.into_iter().for_each(|n| log.write(event(&format!("a/{n}"), Outcome::Allowed)));
}

fn lines(path: &Path) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn pods(path: &Path) -> Vec<u32> {
    lines(path).iter().map(|l| l["pod"]["name"].as_str().unwrap().parse().unwrap()).collect()
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

fn wait_until(is_true: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_true() {
        assert!(Instant::now() < deadline, "waited in vain");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn wait_for_line(path: &Path) {
    wait_until(|| fs::read(path).is_ok_and(|text| text.ends_with(b"\n")));
}

#[test]
fn rotation_keeps_the_newest_lines_in_private_files_within_the_limit() {
    let (folder, path) = place();
    let stale = path.with_extension("log.3");
    fs::write(&stale, "kept under an earlier, higher limit\n").unwrap();
    let log = open(AuditSettings { max_bytes: 2000, ..settings(&path) });
    admit(&log, 0..100);
    log.close();
    let files = ["log.2", "log.1", "log"].map(|extension| path.with_extension(extension));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), files.len());
    assert!(files.iter().all(|file| fs::metadata(file).unwrap().len() <= 2000));
    assert!(files.iter().all(|file| mode(file) == 0o600));
    let kept: Vec<_> = files.iter().flat_map(|file| pods(file)).collect();
    assert_eq!(kept, Vec::from_iter(100 - kept.len() as u32..100));
}

#[test]
fn a_linked_log_is_rotated_where_it_lies() {
    let (folder, path) = place();
    let link = folder.path().join("link");
    symlink(&path, &link).unwrap();
    let log = open(AuditSettings { max_bytes: 1, ..settings(&link) });
    admit(&log, 0..2);
    log.close();
    assert!(link.is_symlink());
    assert_eq!((pods(&path.with_extension("log.1")), pods(&path)), (vec![0], vec![1]));
}

#[test]
fn an_existing_file_is_made_private_and_its_torn_line_swallows_nothing() {
    let (_folder, path) = place();
    fs::write(&path, r#"{"schema":1,"ti"#).unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o644)).unwrap();
    let log = open(settings(&path));
    admit(&log, [1]);
    log.close();
    let text = fs::read_to_string(&path).unwrap();
    let (torn, next) = text.split_once('\n').unwrap();
    assert_eq!((torn, mode(&path)), (r#"{"schema":1,"ti"#, 0o600));
    assert_eq!(serde_json::from_str::<Value>(next).unwrap()["pod"]["name"], "1");
}

#[test]
fn writing_goes_on_after_a_rename_a_truncation_and_a_removed_folder() {
    let (folder, path) = place();
    let log = open(settings(&path));
    admit(&log, [0]);
    wait_for_line(&path);
    let upsets: [&dyn Fn() -> io::Result<()>; 3] = [
        &|| fs::rename(&path, path.with_extension("old")),
        &|| File::create(&path).map(drop),
        &|| fs::remove_dir_all(&folder),
    ];
    for (upset, pod) in upsets.iter().zip(1..) {
        upset().unwrap();
        admit(&log, [pod]);
        wait_for_line(&path);
        assert_eq!(pods(&path), [pod]);
    }
}

#[test]
fn a_full_disk_drops_lines_and_the_gap_is_written_when_space_returns() {
    let (_folder, path) = place();
    symlink("/dev/full", &path).unwrap();
    let log = open(settings(&path));
    admit(&log, 0..7);
    wait_until(|| log.dropped_lines() == 7);
    fs::remove_file(&path).unwrap();
    wait_for_line(&path);
    admit(&log, [7]);
    log.close();
    let [gap, next] = &lines(&path)[..] else { panic!("{:?}", lines(&path)) };
    let kind = ["event", "outcome", "reason"].map(|field| gap[field].as_str().unwrap());
    assert_eq!((kind, gap["count"].as_u64()), (["admin", "noted", "lines-dropped"], Some(7)));
    assert_eq!(next["pod"]["name"], "7");
}

fn unread_pipe(path: &Path) -> File {
    rustix::fs::mkfifoat(rustix::fs::CWD, path, 0o600.into()).unwrap();
    File::options().read(true).write(true).open(path).unwrap()
}

#[test]
fn a_stuck_pipe_holds_up_neither_callers_nor_shutdown() {
    let (_folder, path) = place();
    let _pipe = unread_pipe(&path);
    let log = open(settings(&path));
    admit(&log, 0..30_000);
    log.close();
    assert!(log.dropped_lines() > 0);
}

#[test]
fn every_line_is_accounted_for_once_a_stuck_pipe_moves_again() {
    let (_folder, path) = place();
    let pipe = unread_pipe(&path);
    let log = open(settings(&path));
    admit(&log, 0..30_000);
    let (mut written, mut noted) = (0, 0);
    let mut lines = BufReader::new(pipe).lines();
    while written + noted < 30_000 {
        let line: Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        match line["count"].as_u64() {
            Some(count) => noted += count,
            None => written += 1,
        }
    }
    assert_eq!((written + noted, noted), (30_000, log.dropped_lines()));
}

#[test]
fn a_pipe_with_no_reader_yet_is_no_reason_not_to_start() {
    let (_folder, path) = place();
    drop(unread_pipe(&path));
    let log = open(settings(&path));
    admit(&log, [0]);
    wait_until(|| log.dropped_lines() == 1);
}

#[test]
fn a_path_that_can_never_work_is_an_error_that_names_it() {
    let (folder, path) = place();
    fs::write(&path, "").unwrap();
    for (wrong, cause) in [(folder.path(), "Is a directory"), (&path.join("x"), "Not a directory")]
    {
        let error = AuditLog::open(settings(wrong), "node".into()).err().unwrap().to_string();
        assert!(error.contains(wrong.to_str().unwrap()) && error.contains(cause), "{error}");
    }
}

#[test]
fn new_settings_move_the_log_unless_they_cannot_work() {
    let (folder, path) = place();
    let log = open(settings(&path));
    log.reconfigure(settings(folder.path()));
    admit(&log, [0]);
    wait_for_line(&path);
    let moved = folder.path().join("moved.log");
    log.reconfigure(AuditSettings { cluster: Some("east".into()), ..settings(&moved) });
    admit(&log, [1]);
    log.close();
    let [first, last] = &lines(&path)[..] else { panic!("{:?}", lines(&path)) };
    assert_eq!((first["pod"]["name"].as_str(), pods(&moved)), (Some("0"), vec![1]));
    assert_eq!(last["detail"], format!("the log goes on in {}", moved.display()));
    assert_eq!(lines(&moved)[0]["cluster"], "east");
}

#[test]
fn folded_repeats_are_written_on_shutdown() {
    let (_folder, path) = place();
    let log = open(settings(&path));
    (0..1000).for_each(|_| log.write(event("a/loop", Outcome::Refused)));
    log.close();
    let lines = lines(&path);
    assert_eq!((lines.len(), lines[10]["count"].as_u64()), (11, Some(990)));
}

#[test]
fn what_a_tenant_chose_is_clipped_and_stays_text() {
    let (_folder, path) = place();
    let log = open(settings(&path));
    let hostile = "\"}\n\x1b[2J\x7f\u{9b}\u{202e}\u{2028}";
    let mut event = event(&format!("a/{hostile}"), Outcome::Refused);
    event.detail = Some("é".repeat(1 << 20));
    log.write(event);
    log.close();
    let text = fs::read_to_string(&path).unwrap();
    assert!(text.len() < 2000);
    assert!(!text.trim_end().contains(crate::text::is_unprintable), "{text:?}");
    assert_eq!(lines(&path)[0]["pod"]["name"], hostile);
}
