//! Who may run what. Pure: facts and the time in, a verdict and its reason out.

mod failure;
mod gate;
mod proof;
mod record;
mod revocation;
mod rules;
mod verdict;

#[cfg(test)]
mod tests;

pub use failure::{Diagnosis, Failure};
pub use gate::{ProofState, Standing};
pub use proof::{Basis, Grant, Holder, Pod, PodUid, Proof};
pub use record::Record;
pub use revocation::{Revoked, Selector};
pub use rules::{Lifetime, Mode, NamespacePattern, PreloadPolicy, Rules};
pub use verdict::{Reason, Verdict};
