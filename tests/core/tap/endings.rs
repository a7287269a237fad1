//! What a connection's flags and HTTP say of its requests.

use serde_json::json;
use streamgauge::diagnose::hang::Health;
use streamgauge::observe::Loss;
use streamgauge::record::{Cause, Outcome, Record};

use super::packets::*;
use super::play::*;

#[test]
fn a_close_is_the_clients_cancellation_or_the_servers_failure() {
    for (from_client, flag, outcome, cause) in [
        (true, Flag::Fin, Outcome::Cancelled, None),
        (true, Flag::Rst, Outcome::Cancelled, None),
        (false, Flag::Fin, Outcome::UpstreamError, Some(Cause::Closed)),
        (false, Flag::Rst, Outcome::UpstreamError, Some(Cause::Reset)),
    ] {
        let [record] = &records(&Connection::new().begin(10, 2).send(300, from_client, flag, "").packets)[..] else {
            panic!()
        };
        assert_eq!(
            (record.outcome, record.cause, record.ttft_ms, record.duration_ms),
            (outcome, cause, Some(100.0), 290.0)
        );
    }
}

#[test]
fn a_reset_of_an_earlier_connection_is_ignored() {
    let mut packets = Connection::new().stream(10).packets.clone();
    packets.insert(6, Packet { flag: Flag::Rst, sequence: 1 << 30, payload: Vec::new(), ..packets[5].clone() });
    assert!(is_whole(&records(&packets)[0]));
}

#[test]
fn a_request_that_is_open_at_the_end_is_unmeasured() {
    let [record] = &records(&Connection::new().begin(10, 2).packets)[..] else { panic!("one record") };
    assert!(is_lost(record));
}

#[test]
fn a_closed_window_is_a_slow_reader() {
    let mut connection = Connection::new();
    connection.begin(10, 2).send(140, true, Flag::NoWindow, "").client(1140, "").server(1141, chunk(TOKEN));
    let [record] = &records(&connection.server(1200, chunk(END) + "0\r\n\r\n").packets)[..] else {
        panic!("one record")
    };
    assert_eq!((record.outcome, record.client_wait_ms, record.itl_ms), (Outcome::Completed, 1001.0, None));
}

#[test]
fn a_client_that_stops_acknowledging_is_a_slow_reader_and_no_hang() {
    let (mut connection, mut watch) = (Connection::new(), Watch::new());
    let last = connection.begin(10, 2).packets.last().unwrap().clone();
    watch.give(&connection.packets).give(&[330, 730, 1530].map(|ms| Packet { ms, ..last.clone() }));
    assert_eq!(watch.hangs.health(watch.at(70_000)), Health::Well);

    connection.packets.clear();
    watch.give(&connection.client(80_129, "").server(80_130, chunk(TOKEN) + &chunk(END) + "0\r\n\r\n").packets);
    let [record] = &watch.finish()[..] else { panic!("one record") };
    assert_eq!((record.outcome, record.client_wait_ms, record.itl_ms), (Outcome::Completed, 80_000.0, None));
}

#[test]
fn every_framing_of_http_is_followed() {
    let whole = r#"{"choices":[{"message":{"content":"a"}}]}"#;
    let answer = |length: &str| format!("HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n{length}\r\n{whole}");
    let sized = answer(&format!("content-length: {}\r\n", whole.len()));
    let mut connection = Connection::new();
    connection.client(0, "HEAD / HTTP/1.1\r\n\r\n").server(1, "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n");
    connection
        .client(10, "POST /v1/chat/completions HTTP/1.1\r\nexpect: 100-continue\r\ntransfer-encoding: chunked\r\n\r\n");
    connection
        .server(11, "HTTP/1.1 100 Continue\r\n\r\n")
        .client(12, chunk(r#"{"model":"chunked"}"#) + "0\r\n\r\n")
        .server(20, &sized);
    let asking = |model: &str| post("/v1/chat/completions", &format!(r#"{{"model":"{model}"}}"#));
    connection.client(30, asking("first") + "\r\n" + &asking("second")).server(40, &sized).server(50, &sized);
    let early = asking("early");
    connection
        .client(60, &early[..early.len() - 2])
        .server(61, "HTTP/1.1 413 No\r\ncontent-length: 0\r\n\r\n")
        .client(62, "\"}");
    connection.client(70, asking("until close")).server(80, answer("")).send(90, false, Flag::Fin, "");
    let records = records(&connection.packets);
    let seen: Vec<_> =
        records.iter().map(|record| (record.model_name(), record.status.unwrap(), record.e2el_ms)).collect();
    let completed = |model, ms| (model, 200, Some(ms));
    assert_eq!(
        seen,
        [
            completed("chunked", 10.0),
            completed("first", 10.0),
            completed("second", 20.0),
            ("unknown", 413, None),
            completed("until close", 20.0)
        ]
    );
}

#[test]
fn tls_and_http2_are_noticed_and_give_no_record() {
    for (start, expected) in
        [(&b"\x16\x03\x01\x02\x00\x01"[..], (true, false)), (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", (false, true))]
    {
        let mut watch = Watch::new();
        assert_eq!(watch.give(&Connection::new().client(1, start).packets).finish(), []);
        assert_eq!((watch.tap.seen().tls, watch.tap.seen().http2), expected);
    }
}

#[test]
fn each_port_is_an_engine_of_its_own() {
    let (mut hung, mut busy) = (Connection::new(), Connection::already_open(40_001));
    busy.ports.1 = PORT + 1;
    let mut watch = Watch::new();
    watch.give(&hung.begin(0, 0).packets).give(&busy.stream(59_000).packets);
    assert_eq!(watch.hangs.health(watch.at(60_000)), Health::Hung(Some(PORT)));
    assert_eq!(watch.records()[0].concurrency, 1);
}

#[test]
fn a_request_that_falls_silent_when_packets_were_dropped_is_lost_and_not_hung() {
    let mut watch = Watch::new();
    watch.give(&Connection::new().begin(0, 1).packets);
    watch.tap.dropped(7, watch.at(200));
    watch.tap.tick(watch.at(11_000));
    assert!(is_lost(&watch.records()[0]));
    assert_eq!(
        (watch.hangs.health(watch.at(99_000)), watch.ledger.losses(Loss::CapturePacketDropped)),
        (Health::Well, 7)
    );
}

#[test]
fn a_request_that_is_left_open_lasts_to_the_end_of_the_capture() {
    let mut watch = Watch::new();
    let end = watch.at(180_130);
    watch.give(&Connection::new().begin(10, 2).packets).tap.tick(end);
    assert_eq!(watch.tap.finish().iter().map(|open| open.silence.as_secs()).collect::<Vec<_>>(), [180]);
    assert_eq!(watch.records()[0].duration_ms, 180_120.0);
}

#[test]
fn a_stream_that_began_before_the_tap_makes_the_load_unknown_while_it_lasts() {
    let mut earlier = Connection::already_open(40_001);
    earlier.server(5, chunk(TOKEN)).server(150, chunk(END) + "0\r\n\r\n");
    let mut packets = [&earlier.packets[..], &Connection::new().stream(10).stream(1000).packets].concat();
    packets.sort_by_key(|packet| packet.ms);
    let load = |record: &Record| (json!(record)["concurrency"].clone(), record.peak_concurrency, record.interrupted_ms);
    let [beside, after] = &records(&packets)[..] else { panic!("two records") };
    assert!(is_whole(beside));
    assert_eq!([load(beside), load(after)], [(json!(null), None, None), (json!(1), Some(1), Some(0.0))]);
}
