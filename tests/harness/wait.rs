//! Waiting for a condition.

use std::time::{Duration, Instant};

const DEADLINE: Duration = Duration::from_secs(400);

pub fn patience() -> u32 {
    std::env::var("PATIENCE").map_or(1, |factor| factor.parse().unwrap())
}

#[track_caller]
pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < DEADLINE * patience(), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_secs(1));
    }
    println!("{what}, after {:.0?}", began.elapsed());
}
