//! "When the clock changes", in docs/reliability.md.

use jiff::SignedDuration;

use super::*;

const DAY: i64 = 86_400;

/// The clock reads day 100 when a proof is made, and then makes these steps, in seconds. Returns
/// that proof's age and whether it is due, and the age of one that is made after the first step.
fn after_steps(steps: &[(i64, bool)]) -> (i64, bool, i64) {
    let (mut record, mut standing, mut now) = (Record::default(), Vec::new(), hour(2400));
    record.add_proof(Proof { at: now, ..proof(tenant(1)) });
    for (n, (seconds, while_down)) in steps.iter().copied().enumerate() {
        let by = SignedDuration::from_secs(seconds);
        now += by;
        for change in (ClockStep { to: now, by, while_down }).changes(&mut standing) {
            record.after(change);
        }
        if n == 0 {
            record.add_proof(Proof { at: now, ..proof(tenant(2)) });
        }
        assert!(standing.len() <= 8);
    }
    let age = |n: usize| now.duration_since(record.proofs[n].at).as_secs();
    (age(0), record.proofs[0].due, age(1))
}

#[test]
fn no_step_makes_a_proof_younger_and_one_that_is_put_right_leaves_no_trace() {
    let (up, down) = (false, true);
    for (steps, expected) in [
        (vec![(-60, down)], (0, false, 0)),
        (vec![(-61, down)], (0, true, 0)),
        (vec![(-DAY, up)], (0, false, 0)),
        (vec![(DAY, up)], (DAY, false, 0)),
        (vec![(DAY, down)], (DAY, false, 0)),
        (vec![(60, up), (-60, up)], (60, false, 0)),
        (vec![(30 * DAY, up), (-30 * DAY, up)], (0, false, 0)),
        (vec![(-30 * DAY, up), (30 * DAY, up)], (0, false, 0)),
        (vec![(30 * DAY, up), (-28 * DAY, up)], (2 * DAY, false, 0)),
        (vec![(30 * DAY, up), (-32 * DAY, up)], (0, false, 0)),
        (vec![(-30 * DAY, up), (32 * DAY, up)], (2 * DAY, false, 2 * DAY)),
        (vec![(30 * DAY, up), (-20 * DAY, up)], (30 * DAY, false, 0)),
        (vec![(30 * DAY, down), (-30 * DAY, up)], (0, true, 0)),
        (vec![(-30 * DAY, up), (30 * DAY, down)], (0, true, 0)),
    ] {
        assert_eq!(after_steps(&steps), expected, "{steps:?}");
    }
}

#[test]
fn many_reboots_do_not_hide_that_a_jump_is_put_right() {
    let steps = [vec![(30 * DAY, false)], vec![(100, true); 20], vec![(-30 * DAY, false)]];
    assert_eq!(after_steps(&steps.concat()), (2000, false, 2000));
}
