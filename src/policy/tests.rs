use std::time::Duration;

use jiff::Timestamp;

use super::Verdict::{Allow, Refuse};
use super::proof::Grant;
use super::*;
use crate::image::{ImageId, Repository};

const HOUR: Duration = Duration::from_secs(3600);

fn hour(n: u32) -> Timestamp {
    Timestamp::UNIX_EPOCH + HOUR * n
}

fn rules() -> Rules {
    Rules {
        exempt_namespaces: vec!["kube-*".parse().unwrap()],
        lifetime: Lifetime { recheck_period: HOUR * 24, outage_grace: HOUR * 100 },
        ..Rules::default()
    }
}

fn at(rules: &Rules, n: u32) -> Policy<'_> {
    Policy { rules, now: hour(n) }
}

fn app() -> Repository {
    "r.example/team/app".parse().unwrap()
}

fn id() -> ImageId {
    [1; 32].into()
}

fn tenant(n: usize) -> Holder {
    Holder::Pod(format!("{n:064x}").parse().unwrap())
}

fn pod(namespace: &str) -> Pod {
    let uid = PodUid::new(namespace).unwrap();
    Pod { uid, namespace: namespace.into(), name: "p".into(), is_static: false }
}

fn proof(holder: Holder) -> Proof {
    let login =
        Login { holder, repository: app(), pod: Some(pod("a")), workload: None, secret: None };
    Proof::new(&login, hour(0))
}

fn pulled_by(holder: Holder) -> Record {
    let mut record = Record::default();
    record.add_supplier(&proof(holder));
    record.add_proof(proof(holder));
    record
}

fn granted_to(pod: &Pod) -> Record {
    let mut record = pulled_by(tenant(1));
    let basis = Basis::Proof(proof(tenant(1)).into());
    record.add_grant(pod.uid.clone(), Grant::new(pod, basis, hour(0)));
    record
}

#[test]
fn only_a_record_opens_an_image() {
    let node = Holder::Node(tenant(9).hash().unwrap());
    for (record, verdict) in [
        (Record::default(), Refuse(Reason::NoProof)),
        (pulled_by(tenant(1)), Refuse(Reason::NoProof)),
        (granted_to(&pod("a")), Refuse(Reason::NoProof)),
        (granted_to(&pod("b")), Allow(Reason::Granted)),
        (pulled_by(Holder::Anonymous), Allow(Reason::Public)),
        (pulled_by(node), Allow(Reason::NodeCredentials)),
        (Record { pinned: true, ..Record::default() }, Allow(Reason::Pinned)),
    ] {
        assert_eq!(at(&rules(), 9999).gate(Some(&pod("b")), &record), verdict, "{record:?}");
    }
}

#[test]
fn static_pods_and_exempt_namespaces_need_no_proof() {
    let gate = |pod: Option<&Pod>| at(&rules(), 0).gate(pod, &Record::default());
    assert_eq!(gate(Some(&pod("kube-system"))), Allow(Reason::ExemptNamespace));
    assert_eq!(gate(Some(&Pod { is_static: true, ..pod("a") })), Allow(Reason::StaticPod));
    assert_eq!(gate(None), Refuse(Reason::NoProof));
}

#[test]
fn the_four_policies_treat_preloaded_and_pulled_images_as_kubernetes_does() {
    use PreloadPolicy::*;
    let preloaded = |name: &str| Record {
        preloaded: Some([name.parse().unwrap()].into()),
        ..pulled_by(tenant(1))
    };
    let records = [preloaded("r.example/team/app"), preloaded("r.example/x"), pulled_by(tenant(1))];
    for (policy, expected) in [
        (NeverVerify, [true, true, true]),
        (NeverVerifyPreloadedImages, [true, true, false]),
        (NeverVerifyAllowlistedImages, [true, false, false]),
        (AlwaysVerify, [false, false, false]),
    ] {
        let rules =
            Rules { policy, allowlist: vec!["r.example/team/*".parse().unwrap()], ..rules() };
        let exempt =
            records.each_ref().map(|r| matches!(at(&rules, 0).standing(r), Standing::Exempt(_)));
        assert_eq!(exempt, expected, "{policy:?}");
    }
}

#[test]
fn grace_counts_from_expiry_or_the_end_of_the_last_pod() {
    let state = |record: &Record, n| at(&rules(), n).proof_state(&record.proofs[0], record);
    let unused = pulled_by(tenant(1));
    assert_eq!(
        [23, 24, 123, 124].map(|at| state(&unused, at)),
        [ProofState::Fresh, ProofState::InGrace, ProofState::InGrace, ProofState::Lapsed]
    );
    let mut used = granted_to(&pod("a"));
    assert_eq!(state(&used, 1000), ProofState::InGrace);
    used.apply(id(), Change::PodsEnded(&[pod("a").uid], hour(1000)));
    assert_eq!([1099, 1100].map(|at| state(&used, at)), [ProofState::InGrace, ProofState::Lapsed]);
}

#[test]
fn jitter_only_brings_expiry_forward_and_by_at_most_a_tenth() {
    let expiry = |jitter| at(&rules(), 0).expiry(&Proof { jitter, ..proof(tenant(1)) }).unwrap();
    assert_eq!(expiry(0), hour(24));
    assert!(expiry(1) < hour(24) && expiry(255) > hour(0) + HOUR * 24 * 9 / 10);
}

#[test]
fn a_registry_can_have_its_own_period_and_zero_means_never() {
    let mut rules = rules();
    rules.registries.insert("R.example:443".parse().unwrap(), RegistryRules::default());
    assert_eq!(at(&rules, 0).expiry(&proof(tenant(1))), None);
    assert_eq!(at(&rules, 0).expiry(&Proof { due: true, ..proof(tenant(1)) }), Some(hour(0)));
}

#[test]
fn with_recheck_restarts_a_grant_expires_with_its_proof() {
    let rules = Rules { recheck_restarts: true, ..rules() };
    let (pod, mut record) = (pod("a"), granted_to(&pod("a")));
    assert_eq!(at(&rules, 23).gate(Some(&pod), &record), Allow(Reason::Granted));
    assert_eq!(at(&rules, 24).gate(Some(&pod), &record), Refuse(Reason::ProofExpired));
    record.add_proof(Proof { at: hour(24), ..proof(tenant(1)) });
    assert_eq!(at(&rules, 25).gate(Some(&pod), &record), Allow(Reason::Granted));
    record.remove_proof(tenant(1), &app());
    assert_eq!(at(&rules, 25).gate(Some(&pod), &record), Refuse(Reason::ProofExpired));
}

#[test]
fn a_grant_that_no_container_has_used_outlasts_its_proof_only_briefly() {
    let rules = Rules { recheck_restarts: true, ..rules() };
    let (pod, mut record) = (pod("a"), granted_to(&pod("a")));
    let grant = record.grants.get_mut(&pod.uid).unwrap();
    (grant.at, grant.unused) = (hour(30), Some((Reason::Grace, hour(30))));
    assert_eq!(at(&rules, 30).gate(Some(&pod), &record), Allow(Reason::Grace));
    assert_eq!(at(&rules, 31).gate(Some(&pod), &record), Refuse(Reason::ProofExpired));
}

#[test]
fn a_namespace_that_cycles_credentials_evicts_only_its_own_unused_proofs() {
    let mut record = granted_to(&pod("a"));
    record.add_proof(Proof { namespace: Some("b".into()), ..proof(tenant(2)) });
    for n in 3..1000 {
        record.add_proof(Proof { at: hour(n as u32), ..proof(tenant(n)) });
    }
    assert_eq!(record.proofs.len(), 129);
    assert_eq!(
        [1, 2, 3, 999].map(|n| record.proof(tenant(n), &app()).is_some()),
        [true, true, false, true]
    );
}

#[test]
fn neither_renewing_from_a_second_namespace_nor_new_namespaces_escape_the_limits() {
    let of = |namespace: &str, n| Proof { namespace: Some(namespace.into()), ..proof(tenant(n)) };
    let mut record = Record::default();
    for n in 0..300 {
        record.add_proof(of("makes", n));
        record.add_proof(of("renews", n));
    }
    assert_eq!(record.proofs.len(), 128);
    for n in 300..2340 {
        record.add_proof(of(&n.to_string(), n));
    }
    assert_eq!(record.proofs.len(), 2048);
    assert!(record.proof(tenant(300), &app()).is_some(), "the largest namespace pays first");
}

#[test]
fn revocation_ends_the_selected_proofs_and_their_grants() {
    let repository = |pattern: &str| Selector::Repository(pattern.parse().unwrap());
    for (selector, before, ends) in [
        (Selector::Everything, 1, true),
        (Selector::Everything, 0, false),
        (repository("r.example/*"), 1, true),
        (repository("other.example/*"), 1, false),
        (Selector::Hashes(vec!["0000".into()]), 1, true),
        (Selector::Hashes(vec!["ffff".into()]), 1, false),
        (Selector::Secret("a/of-unknown-origin".into()), 1, true),
    ] {
        let mut record = granted_to(&pod("a"));
        record.revoke(id(), &Revocation::configured(selector.clone(), hour(before)));
        assert_eq!(
            (record.proofs.is_empty(), record.grants.is_empty()),
            (ends, ends),
            "{selector:?}"
        );
    }
}

#[test]
fn a_secret_is_revoked_however_many_copies_of_it_were_seen_before() {
    for (copies, stays) in [(3, true), (40, false)] {
        let mut record = Record::default();
        for n in 0..copies {
            record.add_proof(Proof {
                secrets: vec![format!("ns{n}/login").into()],
                ..proof(tenant(1))
            });
        }
        record.revoke(id(), &Revocation::configured(Selector::Secret("ns7/login".into()), hour(1)));
        assert_eq!(record.proofs.len(), usize::from(stays));
    }
}
