//! A clock whose jumps never lengthen a proof's life.

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::policy::{Basis, Proof, Record};

/// Smaller steps back are ridden out, rather than rewriting every record.
const NOTABLE_JUMP: SignedDuration = SignedDuration::from_secs(5);

pub type WallClock = Box<dyn Fn() -> Timestamp + Send + Sync>;

/// Follows the wall clock forwards, and runs on by itself when that goes back.
pub struct Clock {
    wall: WallClock,
    anchor: Mutex<(Timestamp, Instant)>,
}

impl Clock {
    pub fn new(wall: WallClock) -> Self {
        let anchor = Mutex::new((wall(), Instant::now()));
        Self { wall, anchor }
    }

    pub fn now(&self) -> Timestamp {
        let wall = (self.wall)();
        let mut anchor = self.anchor.lock();
        let own = anchor.0 + anchor.1.elapsed();
        if wall > own {
            *anchor = (wall, Instant::now());
        }
        wall.max(own)
    }

    /// Rejoins a wall clock that went back, and says by how much.
    pub fn follow_wall_clock(&self) -> Option<SignedDuration> {
        let (own, wall) = (self.now(), (self.wall)());
        let jump = own.duration_since(wall);
        (jump > NOTABLE_JUMP).then(|| {
            *self.anchor.lock() = (wall, Instant::now());
            jump
        })
    }
}

/// Moves a record's times back with the clock. `stale` is for a jump of unknown size.
pub fn move_back(record: &mut Record, jump: SignedDuration, stale: bool) -> bool {
    let moved = |time: Timestamp| time.checked_sub(jump).unwrap_or(Timestamp::MIN);
    let move_proof = |proof: &mut Proof| {
        proof.at = moved(proof.at);
        proof.last_used = proof.last_used.map(moved);
        proof.stale |= stale;
    };
    record.proofs.iter_mut().for_each(move_proof);
    for grant in record.grants.values_mut() {
        grant.at = moved(grant.at);
        if let Basis::Proof(proof) = &mut grant.basis {
            move_proof(proof);
        }
    }
    !(record.proofs.is_empty() && record.grants.is_empty())
}
