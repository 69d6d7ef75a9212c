//! A cluster is slow to start, so a test is a list of steps on one.

use std::time::Instant;

/// Each step leaves the cluster as the next needs it.
macro_rules! steps {
    ($on:expr; $($step:path),* $(,)?) => {
        $($crate::harness::take_step(stringify!($step), || $step($on));)*
    };
}
pub(crate) use steps;

pub fn take_step(name: &str, step: impl FnOnce()) {
    let chosen = std::env::var("STEPS").unwrap_or_default();
    if chosen.split(',').any(|part| name.contains(part)) {
        println!("== {name}");
        let began = Instant::now();
        step();
        println!("== passed in {:.0?}", began.elapsed());
    } else {
        println!("== SKIPPED {name}: STEPS does not name it");
    }
}
