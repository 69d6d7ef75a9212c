//! "Adoption".

use super::AdoptedSecrets::{Logins, PodIsGone};
use super::*;

/// The pods of `a` and `b` were running it at hour 5.
fn adopted() -> Record {
    let mut record = preloaded();
    record.after(Change::Adopted(&[&pod("a"), &pod("b")], hour(5)));
    record
}

fn holds(namespace: &str, n: usize) -> AdoptedSecrets {
    Logins(vec![secret(namespace, tenant(n))])
}

fn settled(mut record: Record, revoked: &[Revocation]) -> Record {
    record.after(Change::AdoptionAnswered(&[holds("a", 1), holds("b", 2)], revoked));
    record
}

#[test]
fn an_image_is_restricted_only_if_every_adopted_pod_has_a_secret_for_it() {
    for (answers, verdict, proofs) in [
        ([holds("a", 1), holds("b", 2)], Refuse(Reason::NoProof), 2),
        ([holds("a", 1), PodIsGone], Refuse(Reason::NoProof), 1),
        ([holds("a", 1), Logins(vec![])], Allow(Reason::Preloaded), 0),
        ([PodIsGone, PodIsGone], Allow(Reason::Preloaded), 0),
    ] {
        let mut record = adopted();
        assert_eq!(record.verdict("new", 5), Allow(Reason::Preloaded));
        record.after(Change::AdoptionAnswered(&answers, &[]));
        assert_eq!((record.verdict("new", 5), record.proofs().len()), (verdict, proofs));
        assert_eq!((record.pending_adoption(), &*record.grantees()), (None, "a b"));
    }
}

#[test]
fn the_api_is_asked_only_about_a_preloaded_image_that_no_static_pod_runs() {
    for (mut record, is_static, is_asked) in
        [(preloaded(), false, true), (preloaded(), true, false), (Record::default(), false, false)]
    {
        let pods = [pod("a"), Pod { is_static, ..pod("b") }];
        record.after(Change::Adopted(&pods.each_ref(), hour(5)));
        assert_eq!(record.pending_adoption(), is_asked.then_some(&pods[..]));
        assert_eq!(["a", "new"].map(|it| record.adoption_matters_to(&pod(it))), [false, is_asked]);
        assert_eq!(record.grantees(), "a b");
        assert_eq!(settled(record, &[]).proofs().is_empty(), !is_asked);
    }
}

#[test]
fn an_adopted_secret_is_due_at_once_but_counts_in_an_outage_even_under_verify_direct() {
    let mut record = settled(adopted(), &[]);
    record.after(Change::RulesChanged(&direct()));
    assert_eq!(record.state(tenant(1), 5), Some(ProofState::InGrace));
    record.command(Selector::Secret("a/login".into()));
    assert_eq!(record.grantees(), "b");
}

#[test]
fn an_adopted_pod_that_pulls_during_the_wait_does_not_change_the_outcome() {
    let mut record = adopted();
    record.pull(&secret("a", tenant(2)), 6);
    let record = record.reloaded();
    assert_eq!(record.pending_adoption(), Some(&[pod("a"), pod("b")][..]));
    let record = settled(record, &[]);
    assert_eq!(record.verdict("new", 6), Refuse(Reason::NoProof));
    assert_eq!([1, 2].map(|n| record.state(tenant(n), 6)), [None, Some(ProofState::Fresh)]);
}

#[test]
fn a_secret_that_is_revoked_during_the_wait_gets_no_proof_and_its_pod_no_grant() {
    let revoked = Revocation::commanded(Selector::Secret("a/login".into()), false);
    let record = settled(adopted(), &[revoked]);
    assert_eq!((record.state(tenant(1), 5), &*record.grantees()), (None, "b"));
}

#[test]
fn revoking_during_the_wait_leaves_the_image_restricted_with_no_proofs() {
    for (selector, is_pending) in [(Selector::Everything, true), (Selector::Image(id()), false)] {
        let mut record = adopted();
        record.command(selector);
        assert_eq!(record.pending_adoption().is_some(), is_pending);
        let record = settled(record, &[]);
        assert_eq!((record.verdict("a", 5), record.proofs()), (Refuse(Reason::NoProof), &[][..]));
    }
}

#[test]
fn an_adoption_goes_on_from_a_ledger_that_an_older_release_wrote() {
    let mut record = adopted();
    record.run(&pod("later"), Mode::Enforce, 6);
    record.adopted_pods.clear();
    assert_eq!(record.reloaded().pending_adoption(), Some(&[pod("a"), pod("b")][..]));
}

#[test]
fn verify_direct_keeps_only_the_adopted_proofs_of_an_older_release() {
    for (due, jitter, digest, is_kept) in [
        (true, 0, None, true),
        (false, 0, None, false),
        (true, 1, None, false),
        (true, 0, Some(digest(1)), false),
    ] {
        let mut record = Record::default();
        record.add_proof(Proof { due, jitter, digest, ..proof(tenant(1)) });
        let mut record = record.reloaded().reloaded();
        record.after(Change::RulesChanged(&direct()));
        assert_eq!(record.proofs().len(), usize::from(is_kept), "{due} {jitter}");
    }
}
