//! What must hold for any input to our parsers. The files of this folder are built into the library,
//! with `--cfg fuzzing`, since the parsers are private to it.

#[path = "../../../src/audit/write/entry.rs"]
#[expect(clippy::duplicate_mod, reason = "the log's own copy is behind a thread and a file")]
mod entry;

use std::fs;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde_json::json;

use crate::audit::{Event, EventImage, EventKind, Filter, Line, Outcome, report};
use crate::config::Config;
use crate::credentials::keyring::{self, Keyring};
use crate::image::{Host, Image, ImageId, Reference, Repository, RepositoryPattern};
use crate::ledger::{Ledger, Moment, StateDir};
use crate::orders::Order;
use crate::policy::{Failure, Mode, Pod, PodUid, Policy, Reason, Record, Verdict};
pub use crate::registry::content_fuzzing::manifest;
pub use crate::registry::layer_fuzzing::layer;
pub use crate::registry::token_fuzzing::{challenge, token};
use crate::runtime;
use crate::store::{AnyCase, ImageConfig};
use crate::text::is_unprintable;

/// A name has one meaning however often it is printed and read, and is safe in a URL and a log.
pub fn reference(input: &[u8], _: &Path) {
    let text = String::from_utf8_lossy(input);
    if let Ok(pattern) = text.parse::<RepositoryPattern>() {
        assert_eq!(pattern.to_string().parse::<RepositoryPattern>().unwrap(), pattern);
    }
    if let Ok(host) = text.parse::<Host>() {
        assert_eq!(host.to_string().parse::<Host>().unwrap(), host);
    }
    let name = match text.parse::<Reference>() {
        Ok(name) => name,
        Err(error) => return assert_printable(&error.to_string()),
    };
    assert!(text.parse::<ImageId>().is_err(), "an ID passed for a name");
    assert!(text.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-/:@[]".contains(&b)));
    let in_full = name.to_string();
    assert_eq!(
        in_full.parse::<Reference>().unwrap(),
        Reference { is_short: false, ..name.clone() }
    );

    let repository = name.repository;
    assert!(repository.path().split('/').all(|part| !matches!(part, "" | "." | "..")));
    assert_eq!(repository.host().parse::<Host>().unwrap(), repository.registry());
    for pattern in [repository.to_string(), format!("{}/*", repository.host())] {
        assert!(pattern.parse::<RepositoryPattern>().unwrap().matches(&repository));
    }
}

/// Both forms of a docker config agree, and any login can be found again, but only at its host.
pub fn docker_config(input: &[u8], _: &Path) {
    let repositories = ["r.example/team/app", "r.example:5000/app", "busybox", "[::1]:5000/app"];
    let repositories = repositories.map(|name| name.parse::<Repository>().unwrap());
    let logins = |keyring: &Keyring| {
        repositories.each_ref().map(|repository| {
            let found = keyring::lookup([((), keyring)], repository).into_iter();
            Vec::from_iter(
                found.map(|((), login)| [login.username(), login.password()].map(Vec::from)),
            )
        })
    };
    if let Ok(keyring) = Keyring::parse_config_json(input) {
        assert!(logins(&keyring).iter().all(|found| found.len() <= keyring.all().count()));
    }
    if let Ok(bare) = Keyring::parse_dockercfg(input) {
        let wrapped = Keyring::parse_config_json(&[br#"{"auths":"#, input, b"}"].concat());
        assert_eq!(logins(&wrapped.unwrap()), logins(&bare));
    }

    let auth = STANDARD.encode([b"user:", input].concat());
    let config = json!({ "https://r.example/v1/": { "auth": auth } }).to_string();
    let [at_host, elsewhere @ ..] = logins(&Keyring::parse_dockercfg(config.as_bytes()).unwrap());
    assert_eq!(at_host, [[b"user".to_vec(), input.to_vec()]]);
    assert!(elsewhere.iter().all(Vec::is_empty));
}

/// The layers that we read from a config are all those that it lists, in their order.
pub fn image_config(input: &[u8], _: &Path) {
    let layers_in =
        |bytes: &[u8]| serde_json::from_slice::<AnyCase<ImageConfig>>(bytes).ok()?.0.layers();
    let Some(list) = layers_in(input) else { return };
    let config: serde_json::Value = serde_json::from_slice(input).unwrap_or_default();
    if let Some(listed) = config["rootfs"]["diff_ids"].as_array() {
        assert_eq!(json!(list.ids), json!(listed));
    }
    let written = json!({ "rootfs": { "diff_ids": list.ids } }).to_string();
    assert_eq!(layers_in(written.as_bytes()), Some(list));
}

/// The first line is `node.json`, and the rest a record. Whatever they hold, the ledger loads, an
/// unreadable record opens no image, and a newer version's files stay as they are.
pub fn ledger(input: &[u8], scratch: &Path) {
    let (dir, id) = (StateDir(scratch.join("state")), ImageId::from([0x11; 32]));
    let paths = [dir.0.join("node.json"), dir.0.join(format!("images/{}.json", id.hex()))];
    let files = input.split_at(input.iter().position(|b| *b == b'\n').unwrap_or_default());
    let files = [files.0, files.1];
    fs::remove_dir_all(&dir.0).ok();
    fs::create_dir_all(dir.0.join("images")).unwrap();
    fs::write(dir.0.join("key"), [7; 32]).unwrap();
    paths.iter().zip(files).for_each(|(path, bytes)| fs::write(path, bytes).unwrap());

    let contents = dir.read().unwrap();
    for (_, record) in &contents.records {
        let written = serde_json::to_vec(record).unwrap();
        assert_eq!(serde_json::from_slice::<Record>(&written).unwrap(), *record);
    }
    let now = Timestamp::constant(1_767_225_600, 0);
    let clocks = Box::new(move || Moment { time: now, ..Moment::default() });
    let ledger = Ledger::load(dir, clocks).unwrap();
    let image = Image { id, runtime_id: String::new(), names: Vec::new(), pinned: false };
    ledger.meet(&image);
    let rules = Config { recheck_restarts: true, ..Config::default() }.rules();
    let policy = Policy { rules: &rules, now: ledger.now().time };
    ledger.read(id, |record| {
        for proof in record.proofs() {
            assert!(proof.at <= policy.now, "a proof from the future would outlive its period");
            policy.proof_state(proof, record);
        }
        for uid in record.grants().keys().cloned() {
            let (namespace, name) = Default::default();
            policy.gate(Some(&Pod { uid, namespace, name, is_static: false }), record);
        }
        if contents.records.is_empty() || contents.newer_format.is_some() {
            assert_eq!(policy.gate(None, record), Verdict::Refuse(Reason::NoProof));
        }
    });
    drop(ledger);
    if contents.newer_format.is_some() {
        assert_eq!(paths.map(|path| fs::read(path).unwrap()), files);
    }
}

/// Any file can be summed up, and any text that a tenant chooses makes one printable line.
pub fn audit_line(input: &[u8], scratch: &Path) {
    let lines = Vec::from_iter(input.split(|b| *b == b'\n').filter_map(Line::parse));
    for line in &lines {
        let shown = crate::audit::printable_json(&line.json);
        assert_printable(&shown);
        assert_eq!(Line::parse(shown.as_bytes()).unwrap().pod, line.pod);
    }
    match report::of(&[save(input, scratch, "audit.log")], &Filter::default(), &mut |_, _| {}) {
        // It is unpacked, or read as UTF-16.
        _ if matches!(input, [0x1f, 0x8b, ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) => {}
        Ok(report) => assert!(report.coverage.unwrap().lines <= lines.len() as u64),
        Err(_) => assert!(lines.is_empty()),
    }

    let text = || String::from_utf8_lossy(input).into_owned();
    let uid = PodUid::new(&format!("u{}", text())).unwrap();
    let pod = Pod { namespace: text(), name: text(), uid, is_static: false };
    let event = Event {
        pod: Some((&pod).into()),
        image: Some(EventImage { name: text(), ..EventImage::default() }),
        detail: Some(text()),
        ..Event::new(Mode::Enforce, EventKind::Create, Outcome::Refused, Reason::NoProof)
    };
    let written = entry::Entry::now(event).line(&entry::Place { node: "n".into(), cluster: None });
    assert_printable(written.strip_suffix('\n').unwrap());
    let read = Line::parse(written.as_bytes()).unwrap();
    assert_eq!(read.known_outcome(), Some(Outcome::Refused));
    assert!(text().starts_with(read.image_name().trim_end_matches('…')));
}

/// A file is refused in printable words, or is shown as one that means the same.
pub fn config(input: &[u8], scratch: &Path) {
    match Config::load(&save(input, scratch, "config.yaml")) {
        Err(error) => assert_printable(&error.to_string()),
        Ok(config) => {
            let shown = serde_saphyr::to_string(&config).unwrap();
            assert_eq!(
                Config::load(&save(shown.as_bytes(), scratch, "config.yaml")).unwrap(),
                config
            );
        }
    }
}

/// The first line is an image's name, and the rest a runtime's error. No name, and no text beside
/// it, turns a denial into an outage, which would earn grace.
pub fn pull_error(input: &[u8], _: &Path) {
    let input = String::from_utf8_lossy(input);
    let (name, text) = input.split_once('\n').unwrap_or_default();
    let diagnose = |text: String| runtime::diagnose(&tonic::Status::unknown(text), name);
    assert_printable(&diagnose(text.to_owned()).cause);
    assert!(runtime::without_queries(text).len() <= text.len());
    if name.parse::<Reference>().is_ok() {
        for denial in ["unexpected status: 401 Unauthorized", "authentication required"] {
            let error = format!("failed: {text}: pulling {name:?}: {denial}");
            assert!(matches!(diagnose(error).failure, Failure::Denied | Failure::Blocked));
        }
    }
}

fn save(bytes: &[u8], scratch: &Path, name: &str) -> PathBuf {
    fs::write(scratch.join(name), bytes).unwrap();
    scratch.join(name)
}

/// An order means the same once it is written out again, and an error is safe for a terminal.
pub fn order(input: &[u8], _: &Path) {
    match Order::parse(input) {
        Ok(order) => assert_eq!(Order::parse(order.to_json().as_bytes()), Ok(order)),
        Err(error) => assert_printable(&error.to_string()),
    }
}

#[track_caller]
fn assert_printable(text: &str) {
    assert!(!text.contains(is_unprintable), "{text:?}");
}
