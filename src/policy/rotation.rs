//! Credentials that rotate never live to have an expired proof. So in an outage, a Secret gets the
//! grace of the credentials that it held before.

use super::gate::Policy;
use super::proof::{Basis, Grant, Login, Proof};
use super::record::Record;
use super::verdict::Reason;

impl Policy<'_> {
    /// The proof whose grace a login may use. A Secret's owner can write credentials that make the
    /// runtime fail, so the outage must also show on a request without them.
    pub(super) fn predecessor<'r>(self, login: &Login, record: &'r Record) -> Option<&'r Proof> {
        let uid = login.secret_uid.as_ref()?;
        let earlier = record.proofs.iter().filter(|proof| {
            proof.repository == login.repository
                && proof.secret_uids.contains(uid)
                && self.proof_state(proof, record).survives_outage()
        });
        earlier.max_by_key(|proof| proof.at)
    }
}

impl Record {
    /// The grant does not count as a use of the old proof, so it never lengthens its grace.
    pub(super) fn inherit_grace(&mut self, policy: Policy<'_>, login: &Login) -> Option<Reason> {
        let (pod, proof) = (login.pod.as_ref()?, policy.predecessor(login, self)?);
        let grant = Grant {
            in_grace: true,
            successor: Some(login.holder),
            unused: Some((Reason::Grace, policy.now)),
            ..Grant::new(pod, Basis::Proof(proof.named_for(login).into()), policy.now)
        };
        self.grants.insert(pod.uid.clone(), grant);
        Some(Reason::Grace)
    }

    /// Credentials that used inherited grace now have a proof of their own.
    pub(super) fn end_inheritance(&mut self, proof: &Proof) {
        for grant in self.grants.values_mut() {
            if let Basis::Proof(old) = &mut grant.basis
                && old.repository == proof.repository
                && grant.successor.take_if(|it| *it == proof.holder).is_some()
            {
                (old.holder, old.at, grant.in_grace) = (proof.holder, proof.at, false);
            }
        }
    }

    /// After a denial, no Secret that held the login passes grace on, from it or from an older one.
    pub(super) fn disinherit(&mut self, login: &Login) -> bool {
        let denied = self.proof(login.holder, &login.repository);
        let mut uids = denied.map(|proof| proof.secret_uids.to_vec()).unwrap_or_default();
        uids.extend(login.secret_uid.clone());
        let mut ended = 0;
        for proof in self.proofs.iter_mut().filter(|proof| proof.repository == login.repository) {
            let before = std::mem::take(&mut proof.secret_uids);
            proof.secret_uids = before.iter().filter(|uid| !uids.contains(uid)).cloned().collect();
            ended += before.len() - proof.secret_uids.len();
        }
        let inherits = |_: &_, it: &mut Grant| it.inherits_by(login.holder, &login.repository);
        ended + self.grants.extract_if(.., inherits).count() > 0
    }

    /// Revoked credentials may be the next ones of any Secret, though we have not seen them yet.
    pub(super) fn disinherit_all(&mut self) -> bool {
        self.proofs
            .iter_mut()
            .map(|proof| std::mem::take(&mut proof.secret_uids).len())
            .sum::<usize>()
            > 0
    }
}
