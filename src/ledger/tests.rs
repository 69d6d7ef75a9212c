use std::fs;
use std::sync::atomic::{AtomicI64, Ordering};

use jiff::{SignedDuration, Timestamp};
use tempfile::TempDir;

use super::startup::LedgerError;
use super::*;
use crate::policy::{Evidence, Holder, Login, Policy, Proof, Rules, Source};

struct Node {
    dir: TempDir,
    clock_offset_hours: Arc<AtomicI64>,
}

impl Node {
    fn new() -> Self {
        Self { dir: TempDir::new().unwrap(), clock_offset_hours: Arc::default() }
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.dir.path().join("state").join(name)
    }

    fn record_path(&self, image: &Image) -> std::path::PathBuf {
        self.path(&format!("images/{}.json", image.id.hex()))
    }

    fn try_load(&self) -> Result<Ledger, LedgerError> {
        let offset = self.clock_offset_hours.clone();
        let clocks = move || {
            let (now, hours) = (Moment::now(), offset.load(Ordering::SeqCst));
            Moment { time: now.time + SignedDuration::from_hours(hours), ..now }
        };
        Ledger::load(StateDir(self.path("")), self.dir.path().join("marker"), Box::new(clocks))
    }

    fn load(&self) -> Ledger {
        self.try_load().unwrap()
    }

    /// A cleanly stopped ledger in which `image` was pulled.
    async fn with_pulled(image: &Image) -> Self {
        let node = Self::new();
        let ledger = node.load();
        pull(&ledger, image).await;
        ledger.close().await;
        node
    }
}

fn image(n: u8) -> Image {
    let names = vec![format!("r.example/app{n}:1").parse().unwrap()];
    Image {
        id: [n; 32].into(),
        runtime_id: String::new(),
        names,
        pinned: false,
        was_fetched: false,
    }
}

fn scope(image: &Image) -> Option<Scope> {
    Scope::of_pull(&image.names[0].to_string(), false, Vec::new())
}

async fn pull(ledger: &Ledger, image: &Image) {
    ledger.end_pull(ledger.begin_pull(scope(image)).await, image);
    let (repository, now) = (image.names[0].repository.clone(), ledger.now().time);
    let login = Login {
        holder: Holder::Anonymous,
        repository,
        pod: None,
        workload: None,
        secret: None,
        secret_uid: None,
    };
    let evidence = Evidence {
        source: Source::Pull,
        digest: None,
        answered: None,
        makes_supplier: true,
        layers: Default::default(),
        random: 0,
    };
    let policy = Policy { rules: &Rules::default(), now };
    ledger.apply(image.id, Change::Pulled(policy, &login, now, &evidence, &[]));
}

/// Lists these images, and tells which are on record as preloaded.
fn preloaded<const N: usize>(ledger: &Ledger, images: [Image; N]) -> [bool; N] {
    ledger.apply_listing(ledger.begin_listing(), images.clone());
    images.map(|image| ledger.read(image.id, Record::is_preloaded))
}

fn proofs(ledger: &Ledger, image: &Image) -> Vec<Proof> {
    ledger.read(image.id, |record| record.proofs().to_vec())
}

async fn a_minute_passes() {
    minutes_pass(1).await;
}

async fn minutes_pass(minutes: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(minutes * 60 + 1)).await;
    tokio::time::resume();
}

#[tokio::test]
async fn an_image_that_a_pull_in_flight_can_have_brought_is_not_preloaded() {
    let node = Node::new();
    let ledger = node.load();
    let _ticket = ledger.begin_pull(scope(&image(1))).await;
    let nameless = Image { names: Vec::new(), ..image(3) };
    assert_eq!(preloaded(&ledger, [image(1), image(2), nameless]), [false, true, false]);
}

#[tokio::test]
async fn a_failed_pull_casts_doubt_for_a_day_across_restarts_and_until_the_next_listing() {
    for is_clean in [true, false] {
        let node = Node::new();
        let ledger = node.load();
        let ticket = ledger.begin_pull(scope(&image(1))).await;
        ledger.save_doubts();
        drop(ticket);
        assert!(ledger.sync().await);
        if is_clean {
            ledger.close().await;
        }
        drop(ledger);

        let (ledger, namesake) = (node.load(), |n| Image { id: [n; 32].into(), ..image(1) });
        for (minutes, n, expected) in
            [(2, 7, false), (23 * 60, 8, false), (60, 9, false), (0, 10, true)]
        {
            minutes_pass(minutes).await;
            assert_eq!(preloaded(&ledger, [namesake(n)]), [expected], "{n}");
        }
    }
}

#[tokio::test]
async fn a_failed_or_running_pull_casts_doubt_only_on_what_it_could_have_stored() {
    let (digest, like_id) = (format!("@sha256:{:064}", 1), format!("sha256:{:064}", 5));
    let untagged = format!("r.example/app{digest}");
    for (pulled, searches, found, is_preloaded) in [
        ("r.example/app:1", false, vec!["r.example/app:1"], false),
        ("r.example/app:1", false, vec![&untagged], false),
        ("r.example/app:typo", false, vec!["r.example/app:1", &untagged], true),
        (&untagged, false, vec!["r.example/app:1", &untagged], false),
        ("r.example/app:1", false, vec!["other.example/app:1"], true),
        ("app:1", false, vec!["r.example/app:1"], true),
        ("app:1", true, vec!["r.example/team/app:1"], false),
        ("app:1", true, vec!["r.example/tool:1"], true),
        (&like_id, false, vec!["r.example/app:1"], true),
        (&like_id, true, vec!["r.example/app:1"], true),
        ("[1]:5000/app", false, vec!["r.example/app:1"], true),
        ("[1]:5000/app", false, vec![], false),
        ("aliased:1", true, vec!["r.example/team/box:1"], false),
        (&like_id, false, vec![&format!("docker.io/library/{like_id}")], false),
    ] {
        for is_running in [false, true] {
            let node = Node::new();
            let ledger = node.load();
            preloaded(&ledger, []);
            let aliases = (pulled == "aliased:1").then(|| "r.example/team/box".parse().unwrap());
            let scope = Scope::of_pull(pulled, searches, Vec::from_iter(aliases));
            let _running = is_running.then_some(ledger.begin_pull(scope).await);
            let names = found.iter().map(|name| name.parse().unwrap()).collect();
            let found_preloaded = preloaded(&ledger, [Image { names, ..image(1) }]);
            assert_eq!(found_preloaded, [is_preloaded], "{pulled} {found:?} {is_running}");
        }
    }
}

#[tokio::test]
async fn doubts_past_their_bound_merge_into_the_narrowest_wider_one() {
    let node = Node::new();
    let ledger = node.load();
    drop(ledger.begin_pull(scope(&image(1))).await);
    for tag in 0..5000 {
        drop(
            ledger
                .begin_pull(Scope::of_pull(&format!("r.example/app2:t{tag}"), false, Vec::new()))
                .await,
        );
    }
    assert!(ledger.arrivals.lock().doubts.iter().count() <= 2048);
    assert_eq!(preloaded(&ledger, [image(1), image(2), image(3)]), [false, false, true]);
}

#[tokio::test]
async fn a_new_image_is_not_preloaded_until_it_has_a_name() {
    let node = Node::new();
    let (ledger, nameless) = (node.load(), |n| Image { names: Vec::new(), ..image(n) });
    assert_eq!(preloaded(&ledger, [nameless(1)]), [true], "it was here first");
    drop(ledger.begin_pull(scope(&image(3))).await);
    assert_eq!(preloaded(&ledger, [nameless(2), nameless(3)]), [false, false]);
    assert_eq!(preloaded(&ledger, [image(2), image(3)]), [true, false]);
}

#[tokio::test]
async fn a_pulled_image_that_listings_leave_out_stays_restricted_until_removed_or_long_gone() {
    for (is_removed, minutes, expected) in
        [(false, 600, false), (true, 0, true), (false, 1440, true)]
    {
        let node = Node::with_pulled(&image(1)).await;
        let ledger = node.load();
        preloaded(&ledger, []);
        if is_removed {
            ledger.note_removed(image(1).id);
        }
        ledger.close().await;
        drop(ledger);
        let ledger = node.load();
        minutes_pass(minutes).await;
        preloaded(&ledger, []);
        assert_eq!(preloaded(&ledger, [image(1)]), [expected], "{is_removed} {minutes}");
    }
}

#[tokio::test]
async fn a_key_with_no_ledger_beside_it_is_no_first_start() {
    let node = Node::with_pulled(&image(1)).await;
    fs::remove_dir_all(node.path("images")).unwrap();
    fs::remove_file(node.path("node.json")).unwrap();
    assert_eq!(preloaded(&node.load(), [image(1)]), [false]);
}

#[tokio::test]
async fn a_pull_cut_off_by_a_clean_stop_casts_doubt_on_its_name_alone() {
    let node = Node::new();
    let ledger = node.load();
    let _ticket = ledger.begin_pull(scope(&image(1))).await;
    ledger.close().await;
    drop(ledger);
    assert_eq!(preloaded(&node.load(), [image(1), image(2)]), [false, true]);
}

#[tokio::test]
async fn after_an_unclean_stop_no_unknown_image_is_preloaded_for_a_minute() {
    let node = Node::with_pulled(&image(1)).await;
    drop(node.load());
    let ledger = node.load();
    assert_eq!(preloaded(&ledger, [image(2)]), [false]);
    a_minute_passes().await;
    assert_eq!(preloaded(&ledger, [image(2)]), [false]);
    assert_eq!(preloaded(&ledger, [image(2), image(3)]), [false, true]);
}

#[tokio::test]
async fn a_crash_before_the_runtime_ever_answered_costs_no_exemption() {
    let node = Node::new();
    drop(node.load());
    assert_eq!(preloaded(&node.load(), [image(1)]), [true]);
}

#[tokio::test]
async fn images_that_came_while_we_were_out_of_the_path_are_not_preloaded() {
    let node = Node::with_pulled(&image(1)).await;
    StateDir(node.path("")).mark_bypassed().unwrap();
    assert_eq!(preloaded(&node.load(), [image(2)]), [false]);
}

#[tokio::test]
async fn nothing_is_preloaded_from_the_start_of_a_bypass_until_the_kubelet_is_back() {
    let node = Node::with_pulled(&image(1)).await;
    let ledger = node.load();
    StateDir(node.path("")).mark_bypassed().unwrap();
    ledger.set_adopted();
    assert_eq!(preloaded(&ledger, [image(2)]), [false]);
    ledger.close().await;
    drop(ledger);

    let ledger = node.load();
    assert!(!ledger.is_adopted());
    for n in [3, 4] {
        a_minute_passes().await;
        assert_eq!(preloaded(&ledger, [image(n)]), [false]);
    }
    ledger.set_adopted();
    a_minute_passes().await;
    assert_eq!(preloaded(&ledger, [image(5)]), [false]);
    assert_eq!(preloaded(&ledger, [image(6)]), [true]);
}

#[tokio::test]
async fn the_sweep_drops_gone_images_but_never_one_newer_than_its_listing() {
    let node = Node::with_pulled(&image(1)).await;
    let ledger = node.load();
    let start = ledger.begin_listing();
    pull(&ledger, &image(2)).await;
    ledger.apply_listing(start, []);
    assert!(ledger.sync().await);
    assert_eq!([1, 2].map(|n| node.record_path(&image(n)).exists()), [false, true]);
}

#[tokio::test]
async fn a_damaged_or_deleted_record_means_restricted_with_no_proofs() {
    for damage in [Some(""), Some("{\"format\":1,"), Some("{\"format\":1}"), None] {
        let node = Node::with_pulled(&image(1)).await;
        let path = node.record_path(&image(1));
        damage.map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text)).unwrap();
        let ledger = node.load();
        assert_eq!(preloaded(&ledger, [image(1)]), [false], "{damage:?}");
        assert_eq!(proofs(&ledger, &image(1)), []);
    }
}

#[tokio::test]
async fn proofs_survive_a_restart_but_not_a_lost_key() {
    let node = Node::with_pulled(&image(1)).await;
    assert_eq!(proofs(&node.load(), &image(1)).len(), 1);
    fs::remove_file(node.path("key")).unwrap();
    assert_eq!(proofs(&node.load(), &image(1)), []);
}

#[tokio::test]
async fn a_newer_ledger_is_left_alone_and_opens_nothing() {
    let node = Node::with_pulled(&image(1)).await;
    let stored = fs::read(node.record_path(&image(1))).unwrap();
    fs::write(node.path("node.json"), "{\"format\":2}").unwrap();
    let ledger = node.load();
    assert_eq!(preloaded(&ledger, [image(1), image(2)]), [false, false]);
    pull(&ledger, &image(1)).await;
    ledger.close().await;
    assert_eq!(fs::read(node.record_path(&image(1))).unwrap(), stored);
    assert_eq!(fs::read_to_string(node.path("node.json")).unwrap(), "{\"format\":2}");
}

#[test]
fn a_stop_that_meets_a_write_does_not_hang() {
    let node = Node::new();
    let (done, finished) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        (0..50).for_each(|_| drop(node.load()));
        done.send(())
    });
    finished.recv_timeout(Duration::from_secs(120)).unwrap();
}

#[tokio::test]
async fn one_process_holds_the_folder() {
    let node = Node::new();
    let _first = node.load();
    assert!(matches!(node.try_load(), Err(LedgerError::InUse(_))));
}

#[tokio::test]
async fn a_clock_that_goes_back_never_makes_a_proof_younger() {
    let node = Node::with_pulled(&image(1)).await;
    let ledger = node.load();
    let age = |ledger: &Ledger| {
        ledger.now().time.duration_since(proofs(ledger, &image(1))[0].at).as_hours()
    };
    node.clock_offset_hours.store(10, Ordering::SeqCst);
    assert_eq!(age(&ledger), 10);
    node.clock_offset_hours.store(-5, Ordering::SeqCst);
    assert_eq!(age(&ledger), 10);
    ledger.keep_time();
    assert_eq!(age(&ledger), 10);
    ledger.close().await;
    drop(ledger);

    node.clock_offset_hours.store(-6, Ordering::SeqCst);
    let ledger = node.load();
    assert_eq!(age(&ledger), 10);
    let policy = Policy { rules: &Rules::default(), now: ledger.now().time };
    assert!(policy.expiry(&proofs(&ledger, &image(1))[0]).is_some(), "it is due");
}

#[tokio::test]
async fn a_reboot_does_not_hide_that_a_jump_of_the_clock_is_put_right() {
    let node = Node::with_pulled(&image(1)).await;
    let ledger = node.load();
    node.clock_offset_hours.store(720, Ordering::SeqCst);
    ledger.update_node(|state| state.boot = Some("earlier".into()));
    ledger.close().await;
    drop(ledger);
    node.clock_offset_hours.store(721, Ordering::SeqCst);
    let ledger = node.load();
    node.clock_offset_hours.store(1, Ordering::SeqCst);
    assert_eq!(ledger.now().time.duration_since(proofs(&ledger, &image(1))[0].at).as_hours(), 1);
}

#[tokio::test]
async fn the_clock_may_be_set_while_the_ledger_loads() {
    let node = Node::with_pulled(&image(1)).await;
    let (offset, is_set) = (SignedDuration::from_secs(5), AtomicI64::new(0));
    let clocks = move || {
        let (now, is_set) = (Moment::now(), is_set.swap(1, Ordering::SeqCst) as i32);
        Moment { time: now.time - offset * is_set, ..now }
    };
    let ledger = Ledger::load(StateDir(node.path("")), node.path("marker"), Box::new(clocks));
    let ledger = ledger.unwrap();
    assert!(proofs(&ledger, &image(1))[0].at <= ledger.now().time);
}

#[tokio::test]
async fn after_a_reboot_an_unknown_image_that_was_pulled_is_not_preloaded() {
    for has_rebooted in [false, true] {
        let node = Node::new();
        let ledger = node.load();
        if has_rebooted {
            ledger.update_node(|state| state.boot = Some("earlier".into()));
        }
        ledger.close().await;
        drop(ledger);
        let mut pulled = image(2);
        pulled.names.push(format!("r.example/app2@sha256:{:064}", 2).parse().unwrap());
        assert_eq!(preloaded(&node.load(), [image(1), pulled]), [true, !has_rebooted]);
    }
}

#[test]
fn every_field_of_format_1_is_read_and_written_back() {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1/every-field");
    let (node, original) = (Node::new(), StateDir(fixture.into()));
    let (copy, contents) = (StateDir(node.path("")), original.read().unwrap());
    let [(id, record)] = &contents.records[..] else { panic!("the record is not read") };
    copy.create().unwrap();
    copy.write_record(*id, Some(record)).unwrap();
    copy.write_node(&contents.node.unwrap()).unwrap();
    for name in ["node.json", &format!("images/{}.json", id.hex())] {
        let text = |dir: &StateDir| fs::read_to_string(dir.0.join(name)).unwrap();
        assert_eq!(text(&copy), text(&original));
    }
}

#[tokio::test]
async fn proofs_keep_their_true_times_when_a_clock_that_jumped_is_put_right() {
    for days in [30, -30] {
        let node = Node::with_pulled(&image(1)).await;
        let ledger = node.load();
        node.clock_offset_hours.store(days * 24, Ordering::SeqCst);
        ledger.keep_time();
        pull(&ledger, &image(2)).await;
        node.clock_offset_hours.store(0, Ordering::SeqCst);
        ledger.keep_time();
        let age = |n| Timestamp::now().duration_since(proofs(&ledger, &image(n))[0].at).as_hours();
        assert_eq!([age(1), age(2)], [0, 0], "{days}");
    }
}
