use std::fs;
use std::io::Read;
use std::path::Path;
use std::thread;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::*;

fn send_one(rig: &Rig, model: &str) {
    let (mut client, mut server) = rig.send(&chat_request(model));
    server.send(reply("200 OK", "text/event-stream", DONE));
    assert_eq!(client.message().1, DONE.as_bytes());
}

fn lines(path: &Path, count: usize) -> Vec<String> {
    let read = || fs::read_to_string(path).unwrap_or_default();
    eventually("the lines", || read().matches('\n').count() == count);
    read().lines().map(String::from).collect()
}

#[test]
fn a_record_is_not_glued_to_a_cut_line_and_follows_a_rotation() {
    let folder = tempfile::tempdir().unwrap();
    let (log, rotated) = (folder.path().join("log"), folder.path().join("log.1"));
    fs::write(&log, "{\"v\":1,\"cut").unwrap();
    let rig = Rig::new(&["--request-log", log.to_str().unwrap()]);
    send_one(&rig, "before");
    let written = lines(&log, 2);
    assert!(written[0] == "{\"v\":1,\"cut" && written[1].starts_with("{\"v\":1,\"started_at\""));

    fs::rename(&log, &rotated).unwrap();
    rig.gauge.signal(Signal::HUP);
    send_one(&rig, "after");
    assert!(lines(&log, 1)[0].contains("after"));
    assert_eq!(lines(&rotated, 2), written);

    // As logrotate's `copytruncate` does.
    fs::write(&log, "").unwrap();
    send_one(&rig, "truncated");
    assert!(lines(&log, 1)[0].starts_with("{\"v\":1"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_loses_counted_records_and_no_traffic() {
    let rig = Rig::new(&["--request-log", "/dev/full"]);
    (0..3).for_each(|_| send_one(&rig, "m"));
    rig.gauge.expect("dropped_total", &["request_log_write_failed"], 3);
    rig.gauge.expect("requests_total", &[], 3);
    assert_eq!(rig.gauge.stop().1.matches("No space left").count(), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn writing_resumes_by_itself_once_there_is_room() {
    use rustix::process::Resource::Fsize;
    let log = tempfile::NamedTempFile::new().unwrap();
    let rig = Rig::new(&["--request-log", log.path().to_str().unwrap()]);
    rig.gauge.limit(Fsize, Some(100));
    (0..2).for_each(|_| send_one(&rig, "lost"));
    rig.gauge.expect("dropped_total", &["request_log_write_failed"], 2);
    rig.gauge.limit(Fsize, None);
    send_one(&rig, "kept");
    let written = lines(log.path(), 2);
    assert_eq!(
        (written[0].len(), &serde_json::from_str::<Value>(&written[1]).unwrap()["model"]),
        (100, &"kept".into())
    );
}

/// A server for as many requests as come, with records of 3 KiB.
fn busy(log: &Path) -> (Gauge, impl FnMut() -> bool + use<>) {
    let long = "\u{1}".repeat(256);
    let answer = reply("200 OK", "application/json", &serde_json::json!({"id": long, "choices": []}).to_string());
    let gauge = Gauge::start(&Mock::new(move |_, _| answer.clone()).url, &["--request-log", log.to_str().unwrap()]);
    let mut client = gauge.connect();
    (gauge, move || client.send(chat_request(&long)).message().0.contains("200 OK"))
}

#[test]
#[cfg(target_os = "linux")]
fn a_pipe_that_nobody_reads_loses_counted_records_until_somebody_does() {
    const REQUESTS: usize = 2600;
    let folder = tempfile::tempdir().unwrap();
    let pipe = folder.path().join("pipe");
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, 0o600.into()).unwrap();
    let (gauge, mut ask) = busy(&pipe);
    assert!((0..REQUESTS).all(|_| ask()));
    gauge.expect("requests_total", &[], REQUESTS as u64);
    let lost = gauge.metric("dropped_total", &["request_log_queue_full"]).unwrap() as usize;
    assert!(lost > 0);

    let mut reader = std::io::BufReader::new(fs::File::open(pipe).unwrap());
    (lost..REQUESTS).for_each(|_| assert!(std::io::BufRead::skip_until(&mut reader, b'\n').unwrap() > 3000));
    assert!(ask());
    gauge.stop();
    let mut rest = String::new();
    reader.read_to_string(&mut rest).unwrap();
    assert_eq!(rest.lines().count(), 1);
}

#[test]
fn each_kill_leaves_at_most_one_cut_line_and_no_glued_one() {
    const KILLS: usize = 3;
    let log = tempfile::NamedTempFile::new().unwrap();
    let length = || log.path().metadata().unwrap().len();
    for _ in 0..KILLS {
        let ((gauge, mut ask), before) = (busy(log.path()), length());
        let asking = thread::spawn(move || while ask() {});
        eventually("some records", || length() > before + 20_000);
        gauge.signal(Signal::KILL);
        assert!(asking.join().is_err());
    }
    let text = fs::read_to_string(log.path()).unwrap();
    assert!(text.lines().all(|line| line.matches("started_at").count() <= 1));
    assert!(text.lines().filter(|line| serde_json::from_str::<Value>(line).is_err()).count() <= KILLS);
}
