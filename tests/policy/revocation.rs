//! What a revocation ends.

use super::*;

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
        record.after(Change::Revoked(&Revocation::configured(selector.clone(), hour(before))));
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
                secrets: [format!("ns{n}/login").into()].into(),
                ..proof(tenant(1))
            });
        }
        record.command(Selector::Secret("ns7/login".into()));
        assert_eq!(record.proofs.len(), usize::from(stays));
    }
}

fn named(pattern: &str) -> Selector {
    Selector::Repository(pattern.parse().unwrap())
}

fn hash_of(n: usize) -> Selector {
    Selector::Hashes(vec![tenant(n).hash().unwrap().to_string()])
}

#[test]
fn each_selector_ends_only_its_own_pods_grants() {
    let mut before = Record::default();
    before.run(&pod("unenforced"), Mode::Audit, 0);
    before.pull(&secret("a", tenant(1)), 0);
    before.present(&secret("copy", tenant(1)), Answer::NotAsked, 0);
    before.pull(&Login { repository: repository("t.example/app"), ..secret("b", tenant(2)) }, 0);
    before.pull(&login("node", node(3)), 0);
    for (selector, proofs, left) in [
        (Selector::Nothing, 0, "a b copy node unenforced"),
        (Selector::Everything, 3, ""),
        (Selector::Image(id()), 3, ""),
        (Selector::Image([2; 32].into()), 0, "a b copy node unenforced"),
        (named("t.example/*"), 3, ""),
        (hash_of(2), 1, "a copy node unenforced"),
        (hash_of(3), 1, "a b copy unenforced"),
        (Selector::Secret("copy/login".into()), 1, "b node unenforced"),
        (Selector::Secret("other/login".into()), 0, "a b copy node unenforced"),
    ] {
        let mut record = before.clone();
        let effect = record.command(selector.clone());
        assert_eq!((effect.ended_proofs.len(), &*record.grantees()), (proofs, left), "{selector}");
        assert_eq!(effect.ended_grants.len(), 5 - record.grants().len());
        assert_eq!(effect.is_changed, proofs > 0);
    }
}

#[test]
fn an_entry_in_revocations_ends_only_what_is_older_than_it() {
    let mut record = Record::default();
    record.run(&pod("old"), Mode::Audit, 4);
    record.run(&pod("new"), Mode::Audit, 5);
    record.pull(&login("before", tenant(1)), 4);
    record.pull(&login("renewed", tenant(1)), 5);
    record.after(Change::Revoked(&Revocation::configured(Selector::Everything, hour(5))));
    assert_eq!((record.proofs().len(), &*record.grantees()), (1, "new renewed"));
}

#[test]
fn only_the_command_ends_a_preloaded_images_exemption() {
    for (revocation, is_exempt, left) in [
        (Revocation::configured(Selector::Image(id()), hour(1)), true, ""),
        (Revocation::commanded(Selector::Image(id()), false), false, ""),
        (Revocation::commanded(named(APP), false), false, ""),
        (Revocation::commanded(named("t.example/*"), false), true, "exempt own"),
        (Revocation::commanded(Selector::Everything, false), true, ""),
        (Revocation::commanded(Selector::Nothing, true), false, "own"),
    ] {
        let (mut idle, mut used) = (preloaded(), preloaded());
        used.run(&pod("exempt"), Mode::Enforce, 0);
        let unseen = evidence(Source::PullWithUnseenCredentials);
        used.prove(&login("own", Holder::Anonymous), &unseen, 0);
        used.after(Change::Revoked(&revocation));
        assert_eq!((used.is_preloaded(), &*used.grantees()), (is_exempt, left), "{revocation:?}");
        assert_eq!(idle.after(Change::Revoked(&revocation)).is_changed, !is_exempt);
    }
}

#[test]
fn restricting_preloaded_images_leaves_pulled_ones_alone() {
    let mut record = Record::default();
    record.run(&pod("kube-system"), Mode::Enforce, 0);
    let revocation = Revocation::commanded(Selector::Nothing, true);
    assert!(!record.after(Change::Revoked(&revocation)).is_changed);
}

#[test]
fn a_pull_that_is_revoked_in_flight_proves_nothing() {
    for (selector, before, counts) in [
        (hash_of(1), 2, false),
        (hash_of(1), 1, true),
        (hash_of(2), 2, true),
        (Selector::Image(id()), 2, false),
        (named(APP), 2, false),
    ] {
        let (mut record, rules) = (Record::default(), rules());
        let (login, evidence) = (login("a", tenant(1)), evidence(Source::Pull));
        let revoked = [Revocation::configured(selector, hour(before))];
        let effect =
            record.after(Change::Pulled(at(&rules, 3), &login, hour(1), &evidence, &revoked));
        assert_eq!(effect.passes.is_some(), counts, "{revoked:?}");
        assert_eq!(record != Record::default(), counts, "{revoked:?}");
    }
}

#[test]
fn a_revoked_secrets_password_is_also_ended_under_another_secrets_name() {
    let ended = [proof(tenant(1))];
    let (mut recent, of_secret) =
        (RecentRevocations::default(), Selector::Secret("a/login".into()));
    recent.add(HOUR, Revocation::configured(of_secret, hour(1)), ended.iter());
    let mut record = Record::default();
    record.pull(&secret("copy", tenant(1)), 0);
    record.pull(&secret("other", tenant(2)), 0);
    record.after(Change::Revoked(recent.since(HOUR).next().unwrap()));
    assert_eq!(record.grantees(), "other");
}

#[test]
fn a_secret_that_is_revoked_by_name_ends_its_first_pull_in_flight() {
    let (mut recent, mut record) = (RecentRevocations::default(), Record::default());
    record.pull(&secret("login", tenant(1)), 0);
    let of_secret = Selector::Secret(record.proofs[0].secrets[0].to_string());
    recent.add(HOUR, Revocation::commanded(of_secret, false), [].iter());
    assert!(recent.since(HOUR).any(|it| it.voids(&record.proofs[0], id(), &record)));
}

#[test]
fn a_pull_in_flight_meets_every_revocation_since_it_began_however_many_there_were() {
    let mut recent = RecentRevocations::default();
    for (n, ends_all) in (1..=66).map(|n| (n, n > 64)) {
        recent.add(HOUR * n, Revocation::commanded(Selector::Nothing, false), [].iter());
        let is_ended = |began| {
            let record = pulled_by(tenant(1));
            recent.since(HOUR * began).any(|it| it.voids(&record.proofs[0], id(), &record))
        };
        assert_eq!((is_ended(1), is_ended(4)), (ends_all, false), "{n}");
        assert_eq!(recent.since(HOUR * n).count(), 1);
    }
    assert!(!Revocation::commanded(Selector::Nothing, false).stays_in_force());
    assert!(Revocation::configured(Selector::Nothing, hour(1)).stays_in_force());
}

#[test]
fn the_log_shows_only_the_start_of_a_revoked_hash() {
    assert_eq!(hash_of(1).to_string(), "auth hash 000000000000");
}
