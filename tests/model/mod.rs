//! Seeded random histories, played against the real relay, guard and ledger on a virtual clock.
//!
//! The first promise has two halves: [`safety`] says what may run, and [`liveness`] what must. Both
//! learn only from what the simulated runtime, kubelet and disk see, and share no code with `policy`.
//! The second is in [`neighbour`].
//!
//! `PULLPROOF_MODEL_SEED=N` replays one history, and shortens it if it fails.
//! `PULLPROOF_MODEL_SECONDS=N` plays new ones for that long.

mod adoption;
mod author;
mod caller;
mod changes;
mod containerd;
mod containers;
mod daemon;
mod disk;
mod downloads;
mod fakes;
mod history;
mod images;
mod liveness;
mod names;
mod neighbour;
mod pieces;
mod play;
mod registries;
mod runtime;
mod safety;
mod scenes;
mod store;
mod world;

use std::time::{Duration, Instant};

use history::History;
use play::play;
use world::Figures;

const SEED: &str = "PULLPROOF_MODEL_SEED";

#[test]
fn pods_run_with_proof_and_never_without_in_random_histories() {
    let mut figures = Figures::default();
    for seed in seeds(40) {
        figures.add(check(seed, History::random(seed, 50)));
    }
    println!("random histories: {figures}");
}

#[test]
fn what_one_tenant_does_changes_no_other_tenants_verdict() {
    let mut figures = Figures::default();
    for seed in seeds(10) {
        figures.add(check(seed, History::with_a_neighbour(seed, 12)));
    }
    println!("histories with and without a neighbour: {figures}");
}

#[test]
fn a_crash_at_any_write_opens_no_image_and_strands_no_pod() {
    let mut figures = Figures::default();
    for seed in seeds(5) {
        let history = History::random(seed, 8);
        for write in 1..=check(seed, history.clone()).of("writes") {
            figures.add(check(seed, History { crash_at_write: Some(write), ..history.clone() }));
        }
    }
    println!("a crash at every write: {figures}");
}

/// The same ones in every run, unless the environment asks for others.
fn seeds(usually: u64) -> Box<dyn Iterator<Item = u64>> {
    let number = |name| {
        let text = std::env::var(name).ok()?;
        Some(text.parse::<u64>().unwrap_or_else(|_| panic!("{name} must be a whole number")))
    };
    if let Some(seed) = number(SEED) {
        return Box::new([seed].into_iter());
    }
    let Some(seconds) = number("PULLPROOF_MODEL_SECONDS") else { return Box::new(0..usually) };
    let (first, end) = (getrandom::u32().unwrap(), Instant::now() + Duration::from_secs(seconds));
    Box::new((u64::from(first)..).take_while(move |_| Instant::now() < end))
}

fn keeps_promises(history: &History) -> Result<Figures, String> {
    let account = play(history)?;
    if history.compares_verdicts {
        neighbour::compare(history, &account)?;
    }
    Ok(account.figures)
}

/// A replay fails with as few of the history's steps as still break a promise.
fn check(seed: u64, mut history: History) -> Figures {
    let mut failure = match keeps_promises(&history) {
        Ok(figures) => return figures,
        Err(failure) => failure,
    };
    let is_replay = std::env::var_os(SEED).is_some();
    for index in (0..history.steps.len()).rev().filter(|_| is_replay) {
        let mut shorter = history.clone();
        shorter.steps.remove(index);
        if let Err(still) = keeps_promises(&shorter) {
            (history, failure) = (shorter, still);
        }
    }
    panic!("{:?}\n{failure}\nReplay and shorten it with {SEED}={seed}", history.setup);
}
