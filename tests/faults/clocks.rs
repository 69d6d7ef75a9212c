//! A clock that went back while the daemon was down. Its files then lie in the future.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::support::{Daemon, Pulled};

/// Restarts the daemon with all that it has stored this much older.
pub async fn let_time_pass(daemon: &mut Daemon, time: SignedDuration) {
    restart_with_clock_back(daemon, -time).await;
}

pub async fn restart_with_clock_back(daemon: &mut Daemon, step: SignedDuration) {
    daemon.stop().await;
    let state = daemon.state_dir();
    let records = state.join("images").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for file in records.chain([state.join("node.json")]) {
        let mut stored = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        move_times(&mut stored, step);
        fs::write(file, stored.to_string()).unwrap();
    }
    daemon.start().await;
}

fn move_times(value: &mut Value, step: SignedDuration) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| move_times(field, step)),
        Value::Array(items) => items.iter_mut().for_each(|item| move_times(item, step)),
        Value::String(text) => {
            if let Ok(time) = text.parse::<Timestamp>() {
                *text = (time + step).to_string();
            }
        }
        _ => {}
    }
}

#[tokio::test]
async fn a_small_step_back_costs_no_check_and_a_large_one_costs_one() {
    for (seconds, checks) in [(3, 0), (30, 0), (3600, 1)] {
        let mut it = Pulled::new().await;
        restart_with_clock_back(&mut it.node.daemon, SignedDuration::from_secs(seconds)).await;
        assert!(it.runs(&it.pod("friend").credentials(&it.alice)).await);
        assert_eq!(it.pulled_names().len(), checks, "{seconds} s");
    }
}
