//! Every way in which a record changes.

use jiff::{SignedDuration, Timestamp};

use super::evidence::{Evidence, Source};
use super::failure::Failure;
use super::gate::{Answer, Policy, Standing};
use super::layers::{LayerCheck, Titles};
use super::origin::{Origin, Trace};
use super::pod::{Pod, PodUid};
use super::proof::{Basis, Grant, Login, Proof, ProofName};
use super::record::Record;
use super::revocation::Revocation;
use super::rules::{Mode, Rules};
use super::verdict::Reason;
use crate::image::{Image, ImageId, LayerId, LayerList, Repository};

/// Something that happened to an image. Each `&[Revocation]` holds those that came while the
/// answer was on its way, and so found nothing to end.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// The store has said how the image came.
    Traced(&'a Rules, Trace<'a>),
    /// It has become known whether an image that an earlier release marked as preloaded is private.
    MarkReviewed {
        is_private: bool,
    },
    /// Root says that the image was loaded.
    DeclaredPreloaded(&'a Image),
    /// The runtime says whether it pins the image.
    Pinned(bool),
    /// The runtime has said which layers the image has, if it can.
    LayersRead {
        list: Option<&'a LayerList>,
        is_unpacked: bool,
    },
    /// It has been worked out what a pull's repository owns.
    Owned(&'a Repository, &'a Titles),
    /// The first is a layer, and the second a blob that has been seen to hold it.
    BlobKnown(LayerId, LayerId),
    /// The repository has the layer at this position.
    LayerShown(&'a Repository, usize),
    /// The layers were looked at after the login had got its proof.
    LayersAudited(&'a Login, LayerCheck),
    /// A pull or a check that began at this time succeeded.
    Pulled(Policy<'a>, &'a Login, Timestamp, &'a Evidence, &'a [Revocation]),
    /// A pull or a check that began at this time failed.
    PullFailed(&'a Login, Failure, Timestamp),
    /// A pod asks for a grant on this login.
    Presented(Policy<'a>, &'a Login, Answer),
    /// A container of this pod is being created, in this mode.
    Used(Policy<'a>, &'a Pod, Mode),
    PodsEnded(&'a [PodUid], Timestamp),
    /// These pods ran the image without us.
    Adopted(&'a [&'a Pod], Timestamp),
    /// The API has said which logins each adopted pod holds.
    AdoptionAnswered(&'a [Vec<Login>], &'a [Revocation]),
    Revoked(&'a Revocation),
    RulesChanged(&'a Rules),
    TimePassed(Policy<'a>),
    /// No auth hash can be recognised any more.
    KeyLost,
    ClockWentBack(SignedDuration),
    /// The clock cannot tell how old the proofs are.
    AgesLost,
}

/// What a change did.
#[derive(Debug, Default)]
pub struct Effect {
    /// The disk must follow.
    pub is_changed: bool,
    /// Why the login passes, after [`Change::Pulled`] or [`Change::Presented`].
    pub passes: Option<Reason>,
    /// After [`Change::Revoked`], like the next three.
    pub ended_proofs: Vec<Proof>,
    pub ended_grants: Vec<(PodUid, Grant)>,
    pub ended_exemption: bool,
    /// Those that it was preloaded under, which the record may no longer tell.
    pub preloaded_names: Vec<Repository>,
}

impl Effect {
    pub fn ends_access(&self) -> bool {
        self.ended_exemption || !self.ended_proofs.is_empty() || !self.ended_grants.is_empty()
    }
}

impl Record {
    /// `id` is this record's image.
    pub fn apply(&mut self, id: ImageId, change: Change<'_>) -> Effect {
        let any_voids = |revocations: &[Revocation], proof: &Proof, record: &Self| {
            revocations.iter().any(|revocation| revocation.voids(proof, id, record))
        };
        let mut effect = Effect::default();
        effect.is_changed = match change {
            Change::Traced(rules, trace) => self.trace(rules, trace),
            Change::MarkReviewed { is_private } => self.review_mark(is_private),
            Change::DeclaredPreloaded(image) => {
                self.declare_preloaded(image);
                true
            }
            Change::Pinned(pinned) => std::mem::replace(&mut self.pinned, pinned) != pinned,
            Change::LayersRead { list, is_unpacked } => {
                self.layers.read(list, is_unpacked, &self.suppliers)
            }
            Change::Owned(repository, titles) => {
                let is_new = titles.has_id && self.suppliers.insert(repository.clone());
                self.unshown.extend(is_new.then(|| repository.clone()));
                is_new | self.layers.give_all(repository, &titles.layers)
            }
            Change::BlobKnown(layer, blob) => self.layers.note_blob(layer, blob),
            Change::LayerShown(repository, position) => {
                self.layers.note_shown(repository, position)
            }
            Change::LayersAudited(login, result) => {
                self.unshown.retain(|it| *it != login.repository || !result.has_passed());
                let is_theirs = |it: &&mut Proof| it.is_for(login.holder, &login.repository);
                self.proofs.iter_mut().find(is_theirs).map(|proof| proof.layers = result).is_some()
            }
            Change::Pulled(_, _, _, evidence, _) if !evidence.is_complete => {
                effect.passes = Some(Reason::Pulled);
                false
            }
            Change::Pulled(policy, login, began, evidence, revocations) => {
                let proof = policy.rules.proof_from(login, began, evidence);
                let counts =
                    !any_voids(revocations, &proof, self) && !policy.rules.distrusts(&proof);
                effect.passes = counts.then(|| self.credit(policy, proof, login, evidence));
                counts
            }
            Change::PullFailed(login, failure, began) => self.refute(login, failure, began),
            Change::Presented(policy, login, Answer::OutageForAll) => {
                effect.passes = self.inherit_grace(policy, login);
                effect.passes.is_some()
            }
            Change::Presented(policy, login, answer) => {
                effect.passes = policy.admission(login, answer, self);
                effect.passes.is_some_and(|reason| self.grant_on_proof(login, reason, policy.now))
            }
            Change::Used(policy, pod, mode) => self.keep_for_restarts(policy, pod, mode),
            Change::PodsEnded(uids, now) => {
                uids.iter().filter(|uid| self.end_grant(uid, now)).count() > 0
            }
            Change::Adopted(pods, now) => {
                self.adopt(pods, now);
                true
            }
            Change::AdoptionAnswered(answers, revocations) => {
                self.settle_adoption(answers, |proof, it| any_voids(revocations, proof, it));
                true
            }
            Change::Revoked(revocation) => {
                let (was_preloaded, was_untraced) = (self.is_preloaded(), self.is_untraced());
                effect
                    .preloaded_names
                    .extend(self.origin.preloaded_names().into_iter().flatten().cloned());
                (effect.ended_proofs, effect.ended_grants) = self.revoke(id, revocation);
                effect.ended_exemption = was_preloaded != self.is_preloaded();
                effect.ends_access()
                    | (was_untraced != self.is_untraced())
                    | (revocation.names_credentials() && self.disinherit_all())
            }
            Change::RulesChanged(rules) => {
                let ends = |it: &mut Proof| rules.distrusts(it) || rules.misses_layers_of(it);
                (self.proofs.extract_if(.., ends).count() > 0) | self.follow_allowlist(rules)
            }
            Change::TimePassed(policy) => self.drop_long_lapsed(policy),
            Change::KeyLost => !std::mem::take(&mut self.proofs).is_empty(),
            Change::ClockWentBack(by) => self.move_times_back(by),
            Change::AgesLost => {
                self.proofs.iter_mut().for_each(|proof| proof.due = true);
                !self.proofs.is_empty()
            }
        };
        effect
    }

    fn review_mark(&mut self, is_private: bool) -> bool {
        let Origin::Marked(names) = &mut self.origin else { return false };
        let names = std::mem::take(names);
        self.origin = if is_private { Origin::Pulled } else { Origin::Preloaded(names) };
        true
    }

    fn credit(
        &mut self,
        policy: Policy<'_>,
        proof: Proof,
        login: &Login,
        evidence: &Evidence,
    ) -> Reason {
        let (source, now) = (evidence.source, policy.now);
        if policy.rules.misses_layers_of(&proof) {
            // The mode is `off`. Its pod runs, and those after it will need a check.
            return Reason::Pulled;
        }
        if proof.layers.has_passed() {
            self.unshown.remove(&proof.repository);
        }
        if source == Source::PullWithUnseenCredentials {
            // It must not pass for an anonymous pull, which would open the image.
            if let Some(pod) = &login.pod {
                let grant = Grant::new(pod, Basis::OwnPull, proof.at);
                let grant = Grant { unused: Some((Reason::Pulled, now)), ..grant };
                self.grants.insert(pod.uid.clone(), grant);
            }
            return Reason::Pulled;
        }
        self.add_supplier(&proof);
        self.add_proof(proof);
        if source.is_ours() {
            return Reason::Checked;
        }
        self.grant_on_proof(login, Reason::Pulled, now);
        Reason::Pulled
    }

    /// Where there was no outage, the pods that did not wait for this answer lose their grace. A
    /// denial also ends the proof.
    fn refute(&mut self, login: &Login, failure: Failure, asked: Timestamp) -> bool {
        let is_shortened = !login.holder.is_pod() && self.shorten_lease(login, failure, asked);
        if failure == Failure::Outage {
            return is_shortened;
        }
        // A tenant can make its own check fail, but only the registry can deny it.
        let is_reached = |grant: &Grant| {
            failure == Failure::Denied
                || login.pod.as_ref().is_some_and(|pod| pod.namespace == grant.namespace)
        };
        let is_too_hasty = |_: &PodUid, grant: &mut Grant| {
            let rests_on_it = grant.rests_on(login.holder, &login.repository);
            rests_on_it && grant.in_grace && grant.at >= asked && is_reached(grant)
        };
        let ends_grants = self.grants.extract_if(.., is_too_hasty).count() > 0;
        let is_ended = failure.is_denial()
            && login.holder.is_pod()
            && self.disinherit(login)
                | self.remove_proof(login.holder, &login.repository).is_some();
        is_shortened || ends_grants || is_ended
    }

    fn grant_on_proof(&mut self, login: &Login, reason: Reason, now: Timestamp) -> bool {
        let proof = self.proof(login.holder, &login.repository);
        let Some((pod, proof)) = login.pod.as_ref().zip(proof) else { return false };
        let name = ProofName { holder: login.holder, ..proof.named_for(login) };
        let grant = Grant {
            unused: Some((reason, now)),
            in_grace: reason == Reason::Grace,
            ..Grant::new(pod, Basis::Proof(name.into()), now)
        };
        self.note_user(login);
        self.grants.insert(pod.uid.clone(), grant);
        true
    }

    /// A pod that has run an image can restart it, whatever becomes of the image's standing.
    fn keep_for_restarts(&mut self, policy: Policy<'_>, pod: &Pod, mode: Mode) -> bool {
        if let Some(grant) = self.grants.get_mut(&pod.uid) {
            grant.unused = None;
            return false;
        }
        let basis = match (policy.standing(self), policy.exemption(Some(pod))) {
            (Standing::Open(_, proof), _) => Basis::Proof(proof.name().into()),
            (Standing::Exempt(_), _) | (_, Some(_)) => Basis::Exempt,
            // An order allows it, or its grant was revoked a moment ago.
            (Standing::Restricted, None) if mode == Mode::Enforce => return false,
            (Standing::Restricted, None) => Basis::Unenforced,
        };
        self.grants.insert(pod.uid.clone(), Grant::new(pod, basis, policy.now));
        true
    }

    /// Its proof's grace counts from now.
    fn end_grant(&mut self, uid: &PodUid, now: Timestamp) -> bool {
        let Some(grant) = self.grants.remove(uid) else { return false };
        if let Some(proof) = self.proof_under(&grant) {
            proof.last_used = Some(now.into());
        }
        true
    }

    fn move_times_back(&mut self, by: SignedDuration) -> bool {
        let shift = |time: &mut Timestamp| *time = time.checked_sub(by).unwrap_or(Timestamp::MIN);
        for Proof { at, last_used, denied_since, .. } in &mut self.proofs {
            [at].into_iter()
                .chain(last_used.as_deref_mut())
                .chain(denied_since.as_deref_mut())
                .for_each(shift);
        }
        for grant in self.grants.values_mut() {
            shift(&mut grant.at);
            grant.unused.iter_mut().for_each(|(_, time)| shift(time));
            if let Basis::Proof(name) = &mut grant.basis {
                shift(&mut name.at);
            }
        }
        !(self.proofs.is_empty() && self.grants.is_empty())
    }
}
