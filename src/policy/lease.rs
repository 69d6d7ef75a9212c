//! An image is open on a lease: for as long as an anonymous or node proof is renewed, and a little longer.

use std::time::Duration;

use jiff::Timestamp;

use super::failure::Failure;
use super::gate::{OUTLASTS_REFUSALS, Policy, Standing, after};
use super::ownership::Sharers;
use super::proof::{Login, Proof};
use super::record::Record;

/// Time for several sweeps, and at most a tenth of `recheckPeriod`.
const RENEWED_AHEAD: Duration = Duration::from_mins(10);

impl Policy<'_> {
    /// The proofs that open the image, or would in an outage, and about which it is time to ask again.
    pub fn due_leases(self, record: &Record) -> impl Iterator<Item = &Proof> {
        let is_exempt = matches!(self.standing(record), Standing::Exempt(_));
        record.proofs.iter().filter(move |proof| {
            let period = self.rules.lifetime_for(&proof.repository).recheck_period;
            let soon = after(self.now, RENEWED_AHEAD.min(period / 10));
            !(is_exempt || proof.holder.is_pod())
                && self.expiry(proof).is_some_and(|expiry| expiry <= soon)
                && (self.opens(proof) || self.is_within(proof, true))
        })
    }

    /// Whether to ask with no pod waiting: pods use the image or its layers, or its last recheck failed.
    pub fn renews_unasked(self, record: &Record, sharers: &dyn Sharers) -> bool {
        let mut is_used = |it: &Record| !it.grants.is_empty();
        let mut layers = record.layers.list().into_iter().flat_map(|it| &it.ids);
        self.due_leases(record).any(|proof| {
            proof.denied_since.is_some()
                || proof.is_unreachable
                || is_used(record)
                || layers.any(|layer| sharers.any(*layer, &mut is_used))
        })
    }
}

impl Record {
    /// After any answer but yes to anonymous or node credentials. Returns whether that is news.
    pub(super) fn shorten_lease(
        &mut self,
        login: &Login,
        failure: Failure,
        asked: Timestamp,
    ) -> bool {
        // A tenant can make its own check fail, but only the registry can deny it.
        let counts = failure.is_denial() || login.pod.is_none();
        let is_theirs = |it: &&mut Proof| it.is_for(login.holder, &login.repository);
        let Some(proof) = self.proofs.iter_mut().find(is_theirs).filter(|_| counts) else {
            return false;
        };
        if failure.is_passing() {
            return failure == Failure::Outage
                && !std::mem::replace(&mut proof.is_unreachable, true);
        }
        if asked >= after(**proof.denied_since.get_or_insert(asked.into()), OUTLASTS_REFUSALS) {
            self.remove_proof(login.holder, &login.repository);
        }
        true
    }
}
