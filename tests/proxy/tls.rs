use crate::support::*;

/// Answers each request with a stream that ends by closing. Its certificate is for `name`.
fn https_upstream(name: &str) -> (String, tempfile::NamedTempFile) {
    let plain =
        Mock::new(|_, _| format!("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n{}{DONE}", content("a")));
    let Terminator { url, certificate } = Terminator::new(&plain.url, name, "http/1.1");
    (url, certificate)
}

fn ask(gauge: &Gauge) -> String {
    String::from_utf8(gauge.connect().send(chat_request("m")).message().1).unwrap()
}

#[test]
fn an_https_upstream_is_trusted_by_a_ca_file_or_the_systems_roots() {
    let (url, certificate) = https_upstream("127.0.0.1");
    let by_flag = Gauge::start(&url, &["--upstream-ca", certificate.path().to_str().unwrap()]);
    let by_system = Gauge::spawn(command().args(["--upstream", &url]).env("SSL_CERT_FILE", certificate.path()));
    std::fs::write(&certificate, [b"\xef\xbb\xbf".into(), std::fs::read(&certificate).unwrap()].concat()).unwrap();
    let with_bom = Gauge::start(&url, &["--upstream-ca", certificate.path().to_str().unwrap()]);
    for gauge in [by_flag, by_system, with_bom] {
        assert!(ask(&gauge).ends_with(DONE));
        assert_eq!(gauge.record()["outcome"], "completed");
    }
}

#[test]
fn a_bad_certificate_is_a_502_that_names_the_cause() {
    let (url, certificate) = https_upstream("other.example");
    let misnamed = Gauge::start(&url, &["--upstream-ca", certificate.path().to_str().unwrap()]);
    assert!(ask(&misnamed).contains("not valid for name"));

    let untrusted =
        Gauge::start(&https_upstream("127.0.0.1").0, &["--upstream-ca", certificate.path().to_str().unwrap()]);
    assert!(ask(&untrusted).contains("invalid peer certificate"));
    untrusted.logged("invalid peer certificate");
    assert_eq!(untrusted.record()["outcome"], "upstream_error");
}

#[test]
fn a_server_name_replaces_the_urls_host_in_verification() {
    let (url, certificate) = https_upstream("vllm.default.svc");
    let start = |name| {
        Gauge::start(&url, &["--upstream-ca", certificate.path().to_str().unwrap(), "--upstream-server-name", name])
    };
    assert!(ask(&start("vllm.default.svc")).ends_with(DONE));
    assert!(ask(&start("other.default.svc")).contains("not valid for name"));
}

#[test]
fn http2_is_agreed_in_the_handshake_and_a_server_without_it_is_a_502() {
    let upstream = Http2Upstream::new();
    let start =
        |tls: &Terminator| Gauge::start(&tls.url, &["--upstream-http2", "--upstream-ca", tls.certificate_path()]);
    let gauge = start(&Terminator::new(&upstream.url, "127.0.0.1", "h2"));
    let mut client = gauge.connect();
    client.send(chat_request("m"));
    let mut served = upstream.accept();
    assert_eq!(served.head.uri.scheme_str(), Some("https"));
    served.stream().send(DONE).end();
    assert_eq!(client.message().1, DONE.as_bytes());

    let gauge = start(&Terminator::new(&upstream.url, "127.0.0.1", "http/1.1"));
    assert!(gauge.connect().send(chat_request("m")).head().starts_with("HTTP/1.1 502"));
    assert_eq!(gauge.record()["cause"], "tls");
}
