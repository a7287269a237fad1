//! Typical mistakes get a line in the log that names the fix.

use crate::support::*;

/// The log after the same request was answered twice with `answer`.
fn log_after(prefix: &str, flags: &[&str], request: &str, answer: String) -> String {
    let upstream = Mock::new(move |_, _| answer.clone());
    let gauge = Gauge::start(&format!("{}{prefix}", upstream.url), flags);
    for _ in 0..2 {
        gauge.connect().send(request).message();
    }
    gauge.stop().1
}

fn status(status: &str) -> String {
    reply(status, "text/plain", "no")
}

#[test]
fn a_doubled_v1_is_named_once_and_a_prefix_alone_is_no_mistake() {
    for request in [chat_request("m"), post("/v1/other", "")] {
        assert_eq!(log_after("/openai/v1", &[], &request, status("404 No")).matches("remove /v1 from").count(), 1);
    }
    assert!(!log_after("/v1", &[], &post("/v1beta/other", ""), status("404 No")).contains("WARN"));
}

#[test]
fn a_403_suggests_the_host_flag_unless_that_is_set() {
    let log = |flags| log_after("", flags, &chat_request("m"), status("403 No"));
    assert_eq!(log(&[]).matches("--host-header upstream").count(), 1);
    assert!(!log(&["--host-header", "upstream"]).contains("--host-header"));
}

#[test]
fn a_server_of_another_kind_is_named_but_not_one_that_has_served_inference() {
    for answer in [status("404 No"), status("501 No"), reply("200 OK", "text/html", "<p>")] {
        assert_eq!(log_after("", &[], &chat_request("m"), answer).matches("inference server's port").count(), 1);
    }
    assert!(log_after("", &[], &chat_request("m"), "-ERR unknown\r\n\r\n".into()).contains("check the port"));
    let rig = Rig::new(&[]);
    rig.chat("m", DONE);
    rig.exchange(&chat_request("typo"), &status("404 No"));
    assert!(!rig.gauge.stop().1.contains("inference server's port"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_closed_port_and_our_own_admin_port_are_named() {
    // This address is this test's alone, so the port stays free.
    let address = std::net::TcpListener::bind("127.0.12.3:0").unwrap().local_addr().unwrap().to_string();
    for (flags, hint) in [(&[][..], "check the port in --upstream"), (&["--admin-listen", &address], "own admin port")]
    {
        let gauge = Gauge::start(&format!("http://{address}"), flags);
        gauge.connect().send(chat_request("m")).message();
        gauge.logged(hint);
    }
}
