//! Blobs in every form that a runtime takes, and blobs that are not what they should be.

use std::time::Duration;

use futures_util::future::join_all;

use super::fake::{Layer, oddities, tar_of};
use super::*;

fn unpacked(layer: &Layer) -> Test {
    Test::Unpacked(layer.diff_id.parse().unwrap())
}

fn blob_of(layer: &Layer) -> Blob {
    let size = layer.blob.as_ref().map(|it| it.len() as u64);
    Blob { digest: layer.digest().parse().unwrap(), size, urls: None }
}

async fn put_to(test: Test, bytes: &[u8]) -> Result<(), String> {
    let registry = empty();
    let blob = Blob::named(registry.put(bytes).parse::<LayerId>().unwrap());
    show(&mut sources(&query(&registry.host)).await, blob, test).await.map_err(|it| it.cause)
}

#[tokio::test]
async fn a_layer_has_one_diff_id_however_it_is_packed() {
    let layer = Layer::large("any").uncompressed();
    let plain = layer.blob.clone().unwrap();
    let halves = [&plain[..1000], &plain[1000..]].map(|half| Layer::holding(half.to_vec()));
    let in_members = halves.clone().map(|half| half.gzip().blob.unwrap()).concat();
    let skippable = [0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 9];
    let in_frames = [&skippable[..], &halves.map(|it| it.zstd().blob.unwrap()).concat()].concat();
    let packed =
        [23, 24, 25, 27].map(|log| layer.clone().zstd_with_window(log).blob.unwrap().to_vec());
    for blob in packed.into_iter().chain([plain.to_vec(), in_members, in_frames]) {
        let own = LayerId::of(&blob);
        for test in
            [unpacked(&layer), Test::Hash(own), Test::HashOfBinary(own), Test::HashOfArchive(own)]
        {
            assert_eq!(put_to(test, &blob).await, Ok(()), "{test:?}");
        }
        assert!(put_to(Test::Unpacked(LayerId::of("other")), &blob).await.is_err());
        assert!(put_to(Test::Hash(LayerId::of("other")), &blob).await.is_err());
        assert!(put_to(unpacked(&layer), &blob[..blob.len() - 1]).await.is_err());
    }
    assert_eq!(put_to(Test::Unpacked(LayerId::of("")), b"").await, Ok(()));
}

#[tokio::test]
async fn zstd_is_shown_also_where_the_disk_has_no_room() {
    let (registry, layer) = (empty(), Layer::large("any").zstd_with_window(25));
    registry.put(layer.blob.as_ref().unwrap());
    let showing = Showing {
        content: Content::Config,
        blob: blob_of(&layer),
        takes_its_word: false,
        test: unpacked(&layer),
    };
    let mut sources = sources(&query(&registry.host)).await;
    assert_eq!(sources.show(&showing, "/dev/null".as_ref(), &drop).await, Ok(showing.blob.hash()));
}

#[tokio::test]
async fn text_is_no_layer_but_may_be_an_artifacts_file() {
    let text = Layer::containerds_stack(&Layer::of("a"), &Layer::of("b"));
    let (plain, gzip) = (text.blob.clone().unwrap(), text.clone().gzip().blob.unwrap());
    for (test, blob) in [
        (unpacked(&text), &gzip),
        (unpacked(&text), &plain),
        (Test::HashOfBinary(LayerId::of(&plain)), &plain),
        (Test::HashOfArchive(LayerId::of(&gzip)), &gzip),
    ] {
        assert!(put_to(test, blob).await.unwrap_err().contains("not a tar archive"), "{test:?}");
    }
    assert_eq!(put_to(Test::Hash(LayerId::of(&plain)), &plain).await, Ok(()));
}

#[tokio::test]
async fn a_bomb_and_a_window_that_would_take_too_much_memory_are_cut_off() {
    let any = Test::Unpacked(LayerId::of("any"));
    let frame = zstd::encode_all(&vec![0; 64 << 20][..], 1).unwrap();
    assert!(put_to(any, &frame.repeat(64)).await.unwrap_err().contains("too much"));
    let wide = Layer::holding(tar_of("file", b"")).zstd_with_window(28);
    assert!(put_to(any, &wide.blob.unwrap()).await.unwrap_err().contains("128 MiB"));
}

#[tokio::test]
async fn a_blob_must_be_the_one_that_its_digest_names() {
    use sha2::{Digest as _, Sha512};
    let (registry, layer) = (empty(), Layer::of("any"));
    let bytes = layer.blob.clone().unwrap();
    let sha512 = |bytes: &[u8]| format!("sha512:{}", hex::encode(Sha512::digest(bytes)));
    let rows = [
        (sha512(&bytes), true),
        (sha512(b"other"), false),
        (LayerId::of("other").to_string(), false),
    ];
    registry.script(move |_| Some(Reply::new(200, &[], bytes.clone())));
    for (digest, passes) in rows {
        let blob = Blob { digest: digest.parse().unwrap(), ..blob_of(&layer) };
        let shown = show(&mut sources(&query(&registry.host)).await, blob, unpacked(&layer)).await;
        assert_eq!(shown.is_ok(), passes, "{digest}");
    }
}

#[test]
fn one_namespaces_windows_leave_a_usual_one_for_others() {
    use futures_util::FutureExt;
    for log in [23, 27] {
        let budgets = crate::registry::Budgets::default();
        let [greedy, other] = ["greedy", "other"].map(|namespace| budgets.of(namespace));
        let held = [(); 3].map(|()| greedy.take_window(log).now_or_never());
        assert!(held[0].is_some() && other.take_window(23).now_or_never().is_some());
    }
}

#[tokio::test]
async fn a_blob_ends_at_its_declared_size() {
    let (registry, layer) = (empty(), Layer::large("any"));
    registry.put(layer.blob.as_ref().unwrap());
    let blob = Blob { size: Some(100_000), ..blob_of(&layer) };
    let refusal = show(&mut sources(&query(&registry.host)).await, blob, unpacked(&layer)).await;
    assert!(refusal.unwrap_err().cause.contains("longer than"));
}

#[tokio::test]
async fn a_blob_that_stalls_is_an_outage() {
    let (registry, layer) = (empty(), Layer::of("any"));
    registry.put(layer.blob.as_ref().unwrap());
    registry.quirk(|_, reply| oddities::begin(reply, 10, std::future::pending()));
    let mut sources = sources(&query(&registry.host)).await;
    let skip_ahead = async {
        while registry.http_requests().is_empty() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        tokio::time::pause();
    };
    let (refusal, ()) =
        tokio::join!(show(&mut sources, blob_of(&layer), unpacked(&layer)), skip_ahead);
    assert_eq!(refusal.unwrap_err().failure, Failure::Outage);
}

#[tokio::test]
async fn a_layer_may_come_from_an_address_in_the_manifest() {
    let (registry, elsewhere, layer) = (Registry::on_loopback(), empty(), Layer::of("foreign"));
    registry.user("alice", PASSWORD);
    let url =
        format!("{}/v2/any/blobs/{}", elsewhere.url, elsewhere.put(layer.blob.as_ref().unwrap()));
    let blob = Blob { urls: Some(vec![url]), ..blob_of(&layer) };
    let showing =
        Showing { content: Content::Config, blob, takes_its_word: true, test: unpacked(&layer) };
    let mut sources = sources(&query(&registry.host)).await;
    assert!(sources.show(&showing, "".as_ref(), &drop).await.is_ok());
    let seen = elsewhere.http_requests();
    assert!(seen.iter().all(|it| it.method == "GET" && it.authorization.is_none()), "{seen:?}");
}

#[tokio::test]
async fn every_odd_registry_that_a_runtime_copes_with_shows_a_layer() {
    let layer = Layer::large("any");
    let row = async |(name, oddity): &(&str, oddities::Oddity)| {
        let registry = stocked(Registry::on_loopback());
        registry.require_basic("alice", PASSWORD);
        registry.put(layer.blob.as_ref().unwrap());
        let front = oddity(&registry);
        let mut sources = sources(&query(&front.host)).await;
        assert_eq!(show(&mut sources, blob_of(&layer), unpacked(&layer)).await, Ok(()), "{name}");
        assert_eq!(sources.accepts().await, Ok(()), "{name}");
    };
    join_all(oddities::ALL.iter().map(row)).await;
}
