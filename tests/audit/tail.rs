use std::fs::{self, File};
use std::process::Stdio;

use serde_json::{Value, json};

use super::log::*;
use crate::support::soon;

#[tokio::test]
async fn the_last_lines_are_shown_across_rotated_files() {
    let log = Log::new();
    for (suffix, pods) in [(".10", 0..4), (".2", 4..8), (".1", 8..12), ("", 12..14)] {
        append(&log.rotated(suffix), numbered(pods));
    }
    append(&log.rotated(".11.gz"), [0x1f, 0x8b, b'\n']);
    append(&log.rotated(".bak"), numbered([99]));
    assert_eq!(log.tail("").await, names(4..14));
    assert_eq!(log.tail("-n 3").await, names(11..14));
    assert_eq!(log.tail("-n 1000").await, names(0..14));
    assert_eq!(log.tail("--since 1h").await, names(0..14));
    assert_eq!(log.tail("-n 0").await, names([]));
}

#[tokio::test]
async fn filters_choose_lines_before_they_are_counted() {
    let other = json!({"name": "busybox", "id": image_id('b')});
    let log = Log::of([
        with(line("shop/old", "create refused no-proof"), "time", "2020-06-01T12:00:00Z"),
        line("shop/web", "pull failed denied"),
        with(line("team-a/job", "create allowed public"), "image", other),
        line("team-b/web", "status nudged no-proof"),
    ]);
    for (flags, expected) in [
        ("--since 1h", &["web", "job", "web"][..]),
        ("--since 2020-06-01 --namespace shop", &["old", "web"]),
        ("--since 2020-06-01T14:00:01+02:00 --namespace shop", &["web"]),
        ("--namespace team-*", &["job", "web"]),
        ("--pod web", &["web", "web"]),
        ("--pod shop/web", &["web"]),
        ("--pod uid-job", &["job"]),
        ("--outcome refused,failed", &["old", "web"]),
        ("--outcome refused -n 1", &["old"]),
        ("--image docker.io/library/busybox:latest", &["job"]),
        ("--image busybox", &["job"]),
        ("--image bbbbbbbbbbbb", &["job"]),
        ("--image registry.test/team/*", &["old", "web", "web"]),
        ("--image registry.test/team/app:v2", &[]),
    ] {
        assert_eq!(log.tail(flags).await, expected, "{flags}");
    }
}

#[tokio::test]
async fn a_line_out_of_order_does_not_hide_the_recent_ones_before_it() {
    let stepped = with(line("a/old", "create allowed proof"), "time", "2020-01-01T00:00:00Z");
    let log = Log::new();
    append(&log.path, numbered([0]) + &text([stepped]) + &numbered([1]));
    assert_eq!(log.tail("--since 1h").await, names(0..2));
}

#[tokio::test]
async fn the_table_has_no_colour_in_a_pipe_and_keeps_what_tenants_chose_as_text() {
    let refusal = line("shop/web\x1b[2J\u{9b}\u{202e}", "create refused no-proof");
    let refusal = with(with(refusal, "count", 37), "time", "2026-01-02T03:04:05.678Z");
    let log = Log::of([with(refusal, "detail", "one\ntwo")]);
    let table = log.run("audit tail").await.stdout;
    let rows: Vec<Vec<_>> = table.lines().map(|row| row.split_whitespace().collect()).collect();
    let pod = r"shop/web\u{1b}[2J\u{9b}\u{202e}";
    let time = "2026-01-02T03:04:05Z";
    assert_eq!(rows[0], ["TIME", "EVENT", "OUTCOME", "REASON", "POD", "IMAGE", "DETAIL"]);
    assert_eq!(
        rows[1..],
        [[time, "create", "refused", "no-proof", pod, APP, "(x37)", r"one\ntwo"]]
    );
    assert!(log.run("audit tail -o json").await.stdout.is_ascii());
}

#[tokio::test]
async fn what_a_later_version_writes_is_shown_in_full() {
    let later = with(line("a/web", "teleport vetoed sunspots"), "novelty", json!({"a": [1]}));
    let later = with(with(later, "schema", 2), "mode", "paranoid");
    let log = Log::of([later.clone()]);
    assert!(log.run("audit tail").await.stdout.contains("teleport  vetoed   sunspots"));
    let shown = log.run("audit tail -o json").await.stdout;
    assert_eq!(serde_json::from_str::<Value>(&shown).unwrap(), later);
}

#[tokio::test]
async fn torn_lines_are_reported_and_passed_over() {
    let log = Log::new();
    let overlong = "x".repeat(3 << 20);
    append(&log.path, format!("{{\"sch\n{}{overlong}\n\n", numbered([0])));
    append(&log.path, [b"\xff\n", numbered([1]).as_bytes(), b"{\"time\":"].concat());
    assert_eq!(log.tail("").await, names(0..2));
    let stderr = log.run("audit tail").await.stderr;
    assert_eq!(stderr.matches("torn line").count(), 4, "{stderr}");
    assert!(stderr.contains(&format!("byte 0 of {:?}", log.path)), "{stderr}");
}

#[tokio::test]
async fn a_log_that_went_through_an_editor_reads_the_same() {
    let log = Log::new();
    append(&log.path, format!("\u{feff}{}", numbered(0..3).replace('\n', "\r\n").trim_end()));
    assert_eq!(log.tail("").await, names(0..3));
    assert_eq!(log.run("audit tail").await.stderr, "");
}

#[tokio::test]
async fn only_the_end_of_a_huge_log_is_read() {
    let log = Log::new();
    File::create(&log.path).unwrap().set_len(1 << 40).unwrap();
    append(&log.path, format!("\n{}", numbered(0..20)));
    assert_eq!(log.tail("").await, names(10..20));
    Follower::start(&log.path, "--pod 7").expect([7]).await;
}

#[tokio::test]
async fn mistakes_are_named() {
    let log = Log::new();
    for (command, code, hint) in [
        ("audit tail", 1, "no audit log at"),
        ("audit tail --since yesterday", 2, "such as 90m"),
        ("audit tail --outcome denied", 2, "would-refuse"),
        ("audit tail --image App!", 2, "registry.example/*"),
    ] {
        let exit = log.run(command).await;
        assert!(exit.status.code() == Some(code) && exit.stderr.contains(hint), "{exit:?}");
    }
    fs::create_dir(&log.path).unwrap();
    assert!(log.run("audit tail").await.stderr.contains("not a regular file"));
    let exit = finish(&mut pullproof("audit tail --audit-log journald")).await;
    assert!(exit.stderr.contains("journalctl -t pullproof-audit"), "{exit:?}");
}

#[tokio::test]
async fn a_closed_pipe_ends_it_quietly() {
    let log = Log::new();
    append(&log.path, numbered(0..2000));
    let mut command = pullproof("audit tail -f -n 2000 --audit-log");
    command.arg(&log.path).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    drop(child.stdout.take());
    let output = soon(child.wait_with_output()).await.unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}
