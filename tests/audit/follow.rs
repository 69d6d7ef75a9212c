//! Each test ends on a new line, which a repeated one would have come before.

use std::fs::{self, File};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tokio::io::AsyncReadExt;

use super::log::*;
use crate::support::soon;

async fn following() -> (Log, Follower) {
    let log = Log::new();
    append(&log.path, numbered(0..3));
    let mut follower = Follower::start(&log.path, "-n 1");
    follower.expect([2]).await;
    (log, follower)
}

/// Makes `change` happen between two of the follower's looks.
fn unseen(follower: &Follower, change: impl FnOnce()) {
    let pid = Pid::from_raw(follower.child.id().unwrap().cast_signed()).unwrap();
    kill_process(pid, Signal::STOP).unwrap();
    waitid(WaitId::Pid(pid), WaitIdOptions::STOPPED).unwrap();
    change();
    kill_process(pid, Signal::CONT).unwrap();
}

#[tokio::test]
async fn nothing_is_lost_over_several_rotations_at_once() {
    let (log, mut follower) = following().await;
    unseen(&follower, || {
        append(&log.path, numbered(3..5));
        fs::rename(&log.path, log.rotated(".2")).unwrap();
        append(&log.rotated(".1"), numbered(5..7));
        append(&log.path, numbered(7..9));
    });
    follower.expect(3..9).await;
    append(&log.path, numbered([9]));
    follower.expect([9]).await;
}

#[tokio::test]
async fn a_renamed_file_is_read_until_the_writer_moves_on() {
    let (log, mut follower) = following().await;
    fs::rename(&log.path, log.rotated("-20260101")).unwrap();
    File::create(&log.path).unwrap();
    for pod in 3..5 {
        append(&log.rotated("-20260101"), numbered([pod]));
        follower.expect([pod]).await;
    }
    append(&log.path, numbered([5]));
    follower.expect([5]).await;
}

#[tokio::test]
async fn a_removed_file_is_read_to_its_end() {
    let (log, mut follower) = following().await;
    unseen(&follower, || {
        append(&log.path, numbered([3]));
        fs::remove_file(&log.path).unwrap();
        append(&log.path, numbered([4]));
    });
    follower.expect(3..5).await;
}

#[tokio::test]
async fn copytruncate_loses_nothing_even_if_the_file_regrows_unseen() {
    let (log, mut follower) = following().await;
    unseen(&follower, || {
        append(&log.path, numbered(3..5));
        fs::copy(&log.path, log.rotated(".1")).unwrap();
        File::create(&log.path).unwrap();
        append(&log.path, numbered(5..20));
    });
    follower.expect(3..20).await;
    append(&log.path, numbered([20]));
    follower.expect([20]).await;
}

#[tokio::test]
async fn a_copy_in_the_making_repeats_nothing() {
    let (log, mut follower) = following().await;
    let content = fs::read(&log.path).unwrap();
    append(&log.rotated(".1"), &content[..content.len() / 2]);
    append(&log.path, numbered([3]));
    follower.expect([3]).await;
    assert_eq!(log.tail("").await, names(0..4));
    fs::copy(&log.path, log.rotated(".1")).unwrap();
    File::create(&log.path).unwrap();
    append(&log.path, numbered([4]));
    follower.expect([4]).await;
    assert_eq!(follower.stderr().await, "");
}

#[tokio::test]
async fn a_line_half_written_is_waited_for_and_a_torn_one_is_reported() {
    let log = Log::new();
    let second = numbered([1]);
    append(&log.path, numbered([0]) + &second[..40]);
    let mut follower = Follower::start(&log.path, "");
    follower.expect([0]).await;
    append(&log.path, format!("{}{{\"torn\n{}", &second[40..], numbered([2])));
    follower.expect(1..3).await;
    assert_eq!(follower.stderr().await.matches("torn line").count(), 1);
}

#[tokio::test]
async fn a_log_that_is_not_there_yet_is_waited_for() {
    let log = Log::new();
    let path = log.folder.path().join("later/audit.log");
    let mut follower = Follower::start(&path, "-n 0");
    soon(follower.child.stderr.as_mut().unwrap().read_u8()).await.unwrap();
    fs::create_dir(path.parent().unwrap()).unwrap();
    append(&path, numbered(0..2));
    follower.expect(0..2).await;
}
