//! Runs many cases on one cluster at once, so that their waits overlap.

use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::Instant;

use parking_lot::Mutex;

use super::{Node, Tenant};

pub type Row = (&'static str, fn(&Tenant));

macro_rules! rows {
    ($($row:path),* $(,)?) => {
        &[$((stringify!($row), $row as fn(&$crate::support::Tenant))),*]
    };
}
pub(crate) use rows;

impl Node {
    pub fn run_rows(&'static self, rows: &[Row]) {
        self.run_rows_around(rows, || ());
    }

    /// Does `disturb` once every row has reached [`Tenant::interlude`] or ended.
    pub fn run_rows_around(&'static self, rows: &[Row], disturb: impl FnOnce()) {
        let only = std::env::var("ROW").unwrap_or_default();
        let is_chosen = |name: &str| only.split(',').any(|part| name.contains(part));
        let rows: Vec<_> = rows.iter().filter(|(name, _)| is_chosen(name)).collect();
        assert!(!rows.is_empty(), "no row's name contains {only:?}");

        let started = Instant::now();
        let (on_the_way, all_arrived) = mpsc::channel();
        let over = Arc::new(OnceLock::new());
        let threads: Vec<_> = rows
            .into_iter()
            .map(|&(name, row)| {
                let on_the_way = Mutex::new(Some(on_the_way.clone()));
                let interlude = Interlude { on_the_way, over: over.clone() };
                let run = move || {
                    row(&Tenant::new(self, name, Some(interlude)));
                    eprintln!("ok {name} ({:.0?})", started.elapsed());
                };
                (name, thread::Builder::new().name(name.into()).spawn(run).unwrap())
            })
            .collect();

        drop(on_the_way);
        let Err(mpsc::RecvError) = all_arrived.recv();
        disturb();
        over.set(()).unwrap();

        let failed: Vec<_> =
            threads.into_iter().filter_map(|(name, row)| row.join().err().map(|_| name)).collect();
        assert!(failed.is_empty(), "these rows failed: {failed:#?}");
    }
}

/// A barrier that a row also passes by ending, so that one that fails holds up no other.
pub struct Interlude {
    on_the_way: Mutex<Option<mpsc::Sender<std::convert::Infallible>>>,
    over: Arc<OnceLock<()>>,
}

impl Interlude {
    pub fn wait(&self) {
        self.on_the_way.lock().take();
        self.over.wait();
    }
}
