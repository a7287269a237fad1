//! Packets that come twice, out of order, cut up or not at all.

use proptest::prelude::*;
use streamgauge::observe::Loss;
use streamgauge::record::Outcome;

use super::packets::*;
use super::play::*;
use crate::support::for_all;

fn two_streams() -> Vec<Packet> {
    Connection::new().stream(10).stream(1000).send(1300, true, Flag::Fin, "").packets.clone()
}

#[test]
fn each_request_on_a_connection_is_timed_by_its_packets() {
    for is_ipv6 in [false, true] {
        let packets: Vec<_> = two_streams().into_iter().map(|packet| Packet { is_ipv6, ..packet }).collect();
        let [first, second] = &records(&packets)[..] else { panic!("two records") };
        assert!(is_whole(first) && is_whole(second), "{first:?}");
        assert_eq!(
            (second.epoch_micros(0.0), second.headers_ms, second.model.as_deref()),
            (1_000_000, Some(5.0), Some("m"))
        );
    }
}

#[test]
fn no_order_split_or_doubling_of_packets_changes_a_result() {
    let expected = records(&two_streams());
    for_all(300, any::<u64>(), |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut packets = two_streams();
        let handshake: Vec<_> = packets.drain(..3).collect();
        for _ in 0..random.usize(0..40) {
            // A copy may be cut in other places than the first, as when it is sent again.
            let index = random.usize(..packets.len());
            let packet = packets[index].clone();
            if random.bool() {
                packets.insert(index, packet);
            } else if packet.payload.len() > 1 {
                packets.splice(index..=index, packet.split(random.usize(1..packet.payload.len())));
            }
        }
        // Each may come up to 150 ms after its time.
        packets.sort_by_cached_key(|packet| packet.ms + random.u64(..150));
        assert_eq!(records(&[handshake, packets].concat()), expected);
    });
}

#[test]
fn whatever_is_lost_a_record_is_right_or_unmeasured() {
    for_all(300, prop::collection::vec(0..22usize, 1..4), |lost| {
        let kept = two_streams().into_iter().enumerate().filter(|(index, _)| !lost.contains(index));
        let mut watch = Watch::new();
        let records = watch.give(&kept.map(|(_, packet)| packet).collect::<Vec<_>>()).finish();
        for record in &records {
            assert!(is_whole(record) || is_lost(record), "{record:?}");
        }
        let has_no_start = [0, 1, 3].iter().all(|index| lost.contains(index));
        assert!(records.len() == 2 || watch.ledger.losses(Loss::CaptureGap) > 0 || has_no_start);
    });
}

#[test]
fn a_request_that_comes_after_its_reply_was_given_up_is_not_called_cancelled() {
    let packets = two_streams();
    let (handshake, first_acknowledged, request) = (&packets[..3], &packets[11..12], &packets[12..13]);
    let (second_acknowledged, close) = (&packets[20..21], &packets[21..]);
    let mut watch = Watch::new();
    watch.give(&[handshake, first_acknowledged, second_acknowledged, request, close].concat());
    assert_eq!(watch.finish(), []);
    assert_eq!(watch.ledger.losses(Loss::CaptureGap), 1);
}

#[test]
fn a_reset_after_missed_bytes_blames_neither_side() {
    for from_client in [true, false] {
        let mut packets = Connection::new().stream(10).send(300, from_client, Flag::Rst, "").packets.clone();
        // The reply's end, and its acknowledgement.
        packets.drain(10..12);
        let [record] = &records(&packets)[..] else { panic!("one record") };
        assert!(is_lost(record), "{record:?}");
    }
}

#[test]
fn a_lost_packet_costs_only_its_own_request() {
    let mut packets = two_streams();
    packets.remove(5);
    let [first, second] = &records(&packets)[..] else { panic!("two records") };
    assert!(is_lost(first) && first.ttft_ms.is_none() && is_whole(second));
    assert_eq!([first.interrupted_others_ms, second.interrupted_others_ms], [None, Some(0.0)]);
}

#[test]
fn a_packet_that_the_network_lost_counts_from_when_it_came_again() {
    let mut connection = Connection::new();
    connection.client(10, request("hi")).server(15, SSE_HEAD).server(900, chunk(TOKEN)).server(120, chunk(TOKEN));
    let mut packets = connection.server(950, chunk(END) + "0\r\n\r\n").packets.clone();
    packets.swap(5, 6);
    let [record] = &records(&packets)[..] else { panic!("one record") };
    assert_eq!((record.outcome, record.ttft_ms, record.e2el_ms), (Outcome::Completed, Some(890.0), Some(890.0)));
}

#[test]
fn a_connection_that_was_open_before_is_followed_from_its_next_request() {
    let mut connection = Connection::already_open(40_000);
    connection.client(0, "ENDOFANUPLOAD").server(5, chunk(TOKEN)).server(9, chunk(END) + "0\r\n\r\n").stream(10);
    let [record] = &records(&connection.packets)[..] else { panic!("one record") };
    assert!(is_whole(record));
}

#[test]
fn a_packet_may_be_larger_than_ip_can_say() {
    for is_ipv6 in [false, true] {
        let mut connection = Connection::already_open(40_000);
        connection.is_ipv6 = is_ipv6;
        connection
            .client(0, request(&"long ".repeat(40_000)))
            .server(100, SSE_HEAD.to_owned() + &chunk(TOKEN) + &chunk(END) + "0\r\n\r\n");
        let [record] = &records(&connection.packets)[..] else { panic!("one record") };
        assert_eq!((record.outcome, record.model.as_deref()), (Outcome::Completed, Some("m")));
    }
}

#[test]
fn a_port_may_be_used_again() {
    let mut again = Connection::already_open(40_000).opened(2000);
    let packets = [two_streams(), again.stream(2010).packets.clone()].concat();
    assert_eq!(records(&packets).iter().map(is_whole).collect::<Vec<_>>(), [true; 3]);
}

#[test]
fn a_flood_of_connections_or_holes_costs_a_healthy_stream_nothing() {
    let mut healthy = Connection::new();
    let mut watch = Watch::new();
    watch.give(&healthy.stream(10).packets[..6]);
    for port in 1..=1500 {
        let mut holed = Connection::already_open(port);
        holed
            .client(115, request("hi"))
            .server(115, SSE_HEAD)
            .server(115, "lost")
            .server(115, vec![b'x'; 64_000])
            .packets
            .remove(2);
        watch.give(&holed.packets);
    }
    assert!(watch.ledger.open_now().len() < 1000, "the flood was kept whole");
    watch.give(&healthy.packets[6..]);
    let records = watch.finish();
    assert!(is_whole(&records[0]) && records[1..].iter().all(is_lost) && records.len() == 1501);
}
