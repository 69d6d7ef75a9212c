use std::fs;
use std::sync::atomic::{AtomicI64, Ordering};

use jiff::SignedDuration;
use tempfile::TempDir;

use super::startup::LedgerError;
use super::*;
use crate::image::{LayerId, LayerKind, LayerList};
use crate::policy::{Evidence, Holder, Login, Origin, Policy, Proof, Rules, Source};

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
        Ledger::load(StateDir(self.path("")), Box::new(clocks))
    }

    fn load(&self) -> Ledger {
        self.try_load().unwrap()
    }

    /// A cleanly stopped ledger in which `image` was pulled.
    async fn with_pulled(image: &Image) -> Self {
        let node = Self::new();
        let ledger = node.load();
        list(&ledger, []).await;
        pull(&ledger, image);
        ledger.close().await;
        node
    }
}

fn image(n: u8) -> Image {
    let names = vec![format!("r.example/app{n}:1").parse().unwrap()];
    Image { id: [n; 32].into(), runtime_id: String::new(), names, pinned: false }
}

fn pull(ledger: &Ledger, image: &Image) {
    ledger.meet(image);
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
        is_complete: true,
        was_accepted: false,
        layers: Default::default(),
    };
    let policy = Policy { rules: &Rules::default(), now };
    ledger.apply(image.id, Change::Pulled(policy, &login, now, &evidence, &[]));
}

async fn list<const N: usize>(ledger: &Ledger, images: [Image; N]) {
    ledger.apply_listing(images.into_iter().map(Ok::<_, ()>)).await.unwrap();
}

/// Lists these images, and tells which of them count as here before us.
async fn were_here_first<const N: usize>(ledger: &Ledger, images: [Image; N]) -> [bool; N] {
    ledger.begin_listing();
    list(ledger, images.clone()).await;
    let first = Origin::Untraced { was_in_first_listing: true };
    images.map(|image| ledger.read(image.id, |record| *record.origin() == first))
}

fn proofs(ledger: &Ledger, image: &Image) -> Vec<Proof> {
    ledger.read(image.id, |record| record.proofs().to_vec())
}

#[tokio::test]
async fn only_the_first_listing_holds_images_that_were_here_before_us() {
    let node = Node::new();
    drop(node.load());
    let ledger = node.load();
    assert_eq!(
        were_here_first(&ledger, [image(1)]).await,
        [true],
        "a crash before it changes nothing"
    );
    assert_eq!(were_here_first(&ledger, [image(1), image(2)]).await, [true, false]);
    ledger.close().await;
    drop(ledger);
    fs::remove_file(node.path("node.json")).unwrap();
    assert_eq!(were_here_first(&node.load(), [image(1), image(3)]).await, [true, false]);
}

#[tokio::test]
async fn pods_are_adopted_again_after_a_bypass() {
    let node = Node::with_pulled(&image(1)).await;
    let is_adopted_at_start = async |bypasses: bool| {
        let ledger = node.load();
        let was_adopted = ledger.is_adopted();
        if bypasses {
            StateDir(node.path("")).mark_bypassed().unwrap();
        }
        ledger.set_adopted();
        ledger.close().await;
        was_adopted
    };
    for (bypasses, expected) in [(false, false), (true, true), (false, false), (false, true)] {
        assert_eq!(is_adopted_at_start(bypasses).await, expected);
    }
}

#[tokio::test]
async fn the_index_finds_the_other_images_that_list_a_layer_until_they_are_gone() {
    let (node, [base, top]) = (Node::new(), ["base", "top"].map(LayerId::of));
    let ledger = node.load();
    list(&ledger, [image(1), image(2)]).await;
    for (n, ids) in [(1, vec![base]), (2, vec![base, top])] {
        assert!(!ledger.sharers(image(1).id).are_all_known());
        let list = LayerList::new(LayerKind::DiffId, ids);
        ledger.apply(image(n).id, Change::LayersRead { list: list.as_ref(), is_unpacked: true });
    }
    ledger.close().await;
    drop(ledger);

    let ledger = node.load();
    let shared = |n| [base, top].map(|it| ledger.sharers(image(n).id).any(it, &mut |_| true));
    assert!(ledger.sharers(image(1).id).are_all_known());
    assert_eq!([shared(1), shared(2)], [[true, true], [true, false]]);
    list(&ledger, [image(1)]).await;
    assert_eq!(shared(1), [false, false]);
}

#[tokio::test]
async fn the_sweep_drops_gone_images_but_never_one_newer_than_its_listing() {
    let node = Node::with_pulled(&image(1)).await;
    let ledger = node.load();
    ledger.begin_listing();
    pull(&ledger, &image(2));
    list(&ledger, []).await;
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
        assert_eq!(were_here_first(&ledger, [image(1)]).await, [false], "{damage:?}");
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
    fs::write(node.path("node.json"), "{\"format\":3}").unwrap();
    let ledger = node.load();
    assert_eq!(were_here_first(&ledger, [image(1), image(2)]).await, [false, false]);
    pull(&ledger, &image(1));
    ledger.close().await;
    assert_eq!(fs::read(node.record_path(&image(1))).unwrap(), stored);
    assert_eq!(fs::read_to_string(node.path("node.json")).unwrap(), "{\"format\":3}");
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
async fn the_clock_may_be_set_while_the_ledger_loads() {
    let node = Node::with_pulled(&image(1)).await;
    let (offset, is_set) = (SignedDuration::from_secs(5), AtomicI64::new(0));
    let clocks = move || {
        let (now, is_set) = (Moment::now(), is_set.swap(1, Ordering::SeqCst) as i32);
        Moment { time: now.time - offset * is_set, ..now }
    };
    let ledger = Ledger::load(StateDir(node.path("")), Box::new(clocks));
    let ledger = ledger.unwrap();
    assert!(proofs(&ledger, &image(1))[0].at <= ledger.now().time);
}

fn every_field_of_format_1() -> StateDir {
    StateDir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1/every-field").into())
}

/// A folder in the current format that holds the same, and its one record's path.
fn upgraded(node: &Node) -> (StateDir, String) {
    let (copy, contents) = (StateDir(node.path("")), every_field_of_format_1().read().unwrap());
    let [(id, record)] = &contents.records[..] else { panic!("the record is not read") };
    copy.create().unwrap();
    copy.write_record(*id, Some(record), false).unwrap();
    copy.write_node(&contents.node.unwrap()).unwrap();
    (copy, format!("images/{}.json", id.hex()))
}

fn json(dir: &StateDir, name: &str) -> serde_json::Value {
    serde_json::from_slice(&fs::read(dir.0.join(name)).unwrap()).unwrap()
}

#[test]
fn every_field_of_format_1_is_carried_over() {
    let node = Node::new();
    let (copy, file) = upgraded(&node);
    let [old, new] = [&every_field_of_format_1(), &copy].map(|it| json(it, &file)["record"].take());
    for field in ["pinned", "adoptionPending", "suppliers", "suppliersAdded", "proofs"] {
        assert_eq!(new[field], old[field], "{field}");
    }
    assert_eq!(new["origin"]["marked"], old["preloaded"]);
    assert_eq!(new["grants"]["two"], old["grants"]["two"]);
    let [was, is] = [&old, &new].map(|it| &it["grants"]["one"]["basis"]["proof"]);
    for field in ["holder", "repository", "at", "workload"] {
        assert_eq!(is[field], was[field], "{field}");
    }
    assert_eq!(is["secret"], was["secrets"][0]);

    let [old, new] = [&every_field_of_format_1(), &copy].map(|it| json(it, "node.json"));
    for field in ["adopted", "clock", "boot", "modeOverride"] {
        assert_eq!(new[field], old[field], "{field}");
    }
    assert_eq!(new["hasListed"], true);
}

#[tokio::test]
async fn a_listing_with_an_unreadable_entry_drops_no_record() {
    let node = Node::with_pulled(&image(1)).await;
    let ledger = node.load();
    assert_eq!(ledger.apply_listing([Err(()), Ok(image(2))].into_iter()).await, Err(()));
    assert_eq!(proofs(&ledger, &image(1)).len(), 1);
}
