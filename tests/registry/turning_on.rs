//! What becomes of earlier proofs when `verify: direct` is turned on.

use jiff::SignedDuration;

use crate::faults::clocks::restart_with_clock_back;
use crate::support::Pulled;

#[tokio::test]
async fn a_proof_that_only_the_runtime_gave_ends_also_when_it_is_due_for_a_recheck() {
    let mut it = Pulled::new().await;
    restart_with_clock_back(&mut it.node.daemon, SignedDuration::from_hours(1)).await;
    it.node.daemon.config("verify: direct").restart().await;
    it.node.registry.down();
    assert!(!it.runs(&it.pod("in-outage").credentials(&it.alice)).await);
}
