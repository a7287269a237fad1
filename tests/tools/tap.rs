//! `streamgauge tap`, on capture files as the usual tools save them. The live tap is tested in the real tier.

#[path = "../support/packets.rs"]
mod packets;

use std::io::Write;
use std::time::Duration;

use pcap_file::DataLink;
use pcap_file::pcap::{PcapHeader, PcapPacket, PcapWriter};
use pcap_file::pcapng::PcapNgWriter;
use pcap_file::pcapng::blocks::enhanced_packet::EnhancedPacketBlock;
use pcap_file::pcapng::blocks::interface_description::InterfaceDescriptionBlock;
use serde_json::{Value, json};

use self::packets::{Connection, PORT, Packet};
use crate::support::*;

const START: Duration = Duration::from_secs(1_800_000_000);

fn framed(link: DataLink, packet: &Packet) -> Vec<u8> {
    const IPV4: [u8; 2] = [8, 0];
    let header = match link {
        // With a VLAN's tag.
        DataLink::ETHERNET => [&[0; 12][..], &[0x81, 0, 0, 7], &IPV4].concat(),
        DataLink::LINUX_SLL => [&[0; 14][..], &IPV4].concat(),
        DataLink::LINUX_SLL2 => [&IPV4[..], &[0; 18]].concat(),
        DataLink::NULL => vec![2, 0, 0, 0],
        _ => Vec::new(),
    };
    [header, packet.bytes()].concat()
}

fn pcap(link: DataLink, packets: &[Packet]) -> Vec<u8> {
    let mut writer = PcapWriter::with_header(Vec::new(), PcapHeader { datalink: link, ..Default::default() }).unwrap();
    for packet in packets {
        let data = framed(link, packet);
        writer
            .write_packet(&PcapPacket::new(START + Duration::from_millis(packet.ms), data.len() as u32, data).unwrap())
            .unwrap();
    }
    writer.into_inner()
}

/// Each packet is on two interfaces of different kinds.
fn pcapng(packets: &[Packet]) -> Vec<u8> {
    let mut writer = PcapNgWriter::new(Vec::new()).unwrap();
    for (interface_id, linktype) in (0..).zip([DataLink::ETHERNET, DataLink::LINUX_SLL2]) {
        writer.write_pcapng_block(InterfaceDescriptionBlock { linktype, snaplen: 0, options: Vec::new() }).unwrap();
        for packet in packets {
            let (data, timestamp) = (framed(linktype, packet), START + Duration::from_millis(packet.ms));
            let original_len = data.len() as u32;
            let block =
                EnhancedPacketBlock { interface_id, timestamp, original_len, data: data.into(), options: Vec::new() };
            writer.write_pcapng_block(block).unwrap();
        }
    }
    writer.into_inner()
}

fn read(capture: &[u8], flags: &[&str]) -> Finished {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(capture).unwrap();
    let mut command = program();
    command.args(["tap", "--port", &PORT.to_string(), "--request-log", "-", "--read"]).arg(file.path()).args(flags);
    command.run()
}

fn keys(finished: Finished, keys: &[&str]) -> Vec<Value> {
    let records = finished.success();
    let of = |line| keys.iter().map(|key| serde_json::from_str::<Value>(line).unwrap()[key].clone()).collect();
    records.lines().map(of).collect()
}

fn two_streams() -> Vec<Packet> {
    Connection::new().stream(10).stream(5000).packets.clone()
}

#[test]
fn every_kind_of_capture_gives_the_same_records() {
    let links = [DataLink::ETHERNET, DataLink::RAW, DataLink::NULL, DataLink::LINUX_SLL, DataLink::LINUX_SLL2];
    let mut captures = links.map(|link| pcap(link, &two_streams())).to_vec();
    captures.push(pcapng(&two_streams()));
    captures.push(zstd::encode_all(&pcapng(&two_streams())[..], 0).unwrap());
    for capture in captures {
        assert_eq!(
            keys(read(&capture, &[]), &["started_at", "ttft_ms", "itl_ms", "source", "scope"]),
            ["2027-01-15T08:00:00.010000Z", "2027-01-15T08:00:05.000000Z"]
                .map(|at| json!([at, 100.0, 20.0, "tap", "engine"]))
        );
    }
}

#[test]
fn each_port_is_its_own_instance() {
    let mut other = Connection::already_open(40_001);
    other.ports.1 = PORT + 1;
    let capture = pcap(DataLink::RAW, &[&Connection::new().stream(10).packets[..], &other.stream(20).packets].concat());
    assert_eq!(
        keys(read(&capture, &["--port", "8001", "--instance", "gpu"]), &["instance", "labels", "concurrency"]),
        [json!(["gpu:8000", {"port": "8000"}, 1]), json!(["gpu:8001", {"port": "8001"}, 1])]
    );
}

#[test]
fn a_file_that_is_cut_short_gives_what_it_has() {
    for capture in [pcap(DataLink::RAW, &two_streams()), pcapng(&two_streams()[..15])] {
        let finished = read(&capture[..capture.len() - 60], &[]);
        assert!(finished.stderr.contains("ends in the middle of a packet"), "{}", finished.stderr);
        assert_eq!(keys(finished, &["cause"]), [json!([null]), json!(["capture_loss"])]);
    }
}

#[test]
fn no_record_of_a_long_capture_is_dropped() {
    let mut connection = Connection::new();
    for n in 0..12_000 {
        connection.client(n, packets::request("hi")).server(n, "HTTP/1.1 404 No\r\ncontent-length: 0\r\n\r\n");
    }
    assert_eq!(read(&pcap(DataLink::RAW, &connection.packets), &[]).success().lines().count(), 12_000);
}

#[test]
fn a_file_with_nothing_to_measure_says_why() {
    assert!(read(b"{\"v\":1}\n", &[]).failure(1).contains("not a pcap or pcapng file"));
    assert!(read(&pcap(DataLink::IEEE802_11, &two_streams()), &[]).failure(1).contains("link type IEEE802_11"));
    assert!(read(&pcap(DataLink::RAW, &[]), &[]).stderr.contains("no traffic has passed port 8000"));
    let mut cut_short = pcap(DataLink::RAW, &two_streams()[3..4]);
    // The file's header, and then the packet's, whose third word is its length.
    cut_short.truncate(24 + 16 + 60);
    let is_big_endian = cut_short[0] == 0xa1;
    cut_short[32..36].copy_from_slice(&if is_big_endian { 60u32.to_be_bytes() } else { 60u32.to_le_bytes() });
    assert!(read(&cut_short, &[]).stderr.contains("captured only in part"));
    let hello = b"\x16\x03\x01\x02\x00\x01";
    let tls =
        read(&pcap(DataLink::RAW, &Connection::new().client(1, hello).client(2, hello).packets), &[]).expect_code(0);
    assert_eq!(tls.stderr.matches("needs the proxy").count(), 1);
}

#[test]
fn no_word_of_a_prompt_is_printed_or_logged() {
    let mut connection = Connection::new();
    connection
        .client(1, packets::request("PRIVATE"))
        .server(2, "PRIVATE, and no HTTP\r\n")
        .client(3, "PRIVATE\r\n\r\n");
    let finished = read(&pcap(DataLink::RAW, &connection.packets), &["--log-level", "debug"]).expect_code(0);
    assert!(finished.stdout.contains("invalid_http") && !(finished.stdout + &finished.stderr).contains("PRIVATE"));
}

#[test]
fn a_capture_that_ends_in_a_hang_gets_no_all_clear() {
    let mut other = Connection::already_open(40_001);
    other.client(185_000, "GET /health HTTP/1.1\r\n\r\n");
    let packets = [&Connection::new().stream(10).begin(4880, 2).packets[..], &other.packets].concat();
    let summary = read(&pcap(DataLink::RAW, &packets), &[]).stderr;
    assert!(summary.contains("stalled at the end: 1. The longest had had no output for 3m"), "{summary}");
    assert!(!summary.contains("No request failed"), "{summary}");
}

#[test]
fn two_hosts_with_one_port_are_not_taken_for_one_engine() {
    let packets =
        [&Connection::new().stream(10).packets[..], &Connection::already_open(40_001).stream(20).packets].concat();
    let mut writer =
        PcapWriter::with_header(Vec::new(), PcapHeader { datalink: DataLink::RAW, ..Default::default() }).unwrap();
    for packet in packets {
        let mut data = packet.bytes();
        // The last byte of the server's address.
        data[if packet.from_client { 19 } else { 15 }] += (packet.ports.0 - 40_000) as u8;
        let time = START + Duration::from_millis(packet.ms);
        writer.write_packet(&PcapPacket::new(time, data.len() as u32, data).unwrap()).unwrap();
    }
    let finished = read(&writer.into_inner(), &[]);
    assert!(finished.stderr.contains("several hosts answer on port 8000"), "{}", finished.stderr);
    assert_eq!(keys(finished, &["ttft_ms", "concurrency", "interrupted_ms"]), vec![json!([100.0, null, null]); 2]);
}

#[test]
fn a_path_that_is_not_known_gets_advice() {
    let mut connection = Connection::new();
    connection.client(1, packets::post("/my/gen", "{}")).server(2, "HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n");
    assert!(read(&pcap(DataLink::RAW, &connection.packets), &[]).stderr.contains("add --route"));
}

#[test]
fn ctrl_c_ends_a_piped_capture_and_loses_none_of_it() {
    let (from_us, mut pipe) = std::io::pipe().unwrap();
    let tap =
        Process::spawn(program().args(["tap", "--port", "8000", "--request-log", "-", "--read", "-"]).stdin(from_us));
    // This is more than a pipe holds, so the tap is reading by the time it is written.
    let mut elsewhere = Connection::already_open(40_001);
    elsewhere.ports.1 = PORT + 1;
    for _ in 0..100 {
        elsewhere.client(6000, [0; 10_000]);
    }
    pipe.write_all(&pcap(DataLink::RAW, &[two_streams(), elsewhere.packets].concat())).unwrap();
    tap.signal(rustix::process::Signal::INT);
    assert_eq!(keys(tap.finish(), &["ttft_ms"]), vec![json!([100.0]); 2]);
}
