//! Whatever befalls a connection's packets, each record is right or unmeasured, and no packet at all does harm.
//!
//! The input is a list of mishaps, each of four bytes: what happens, to which packet, and two operands.
#![no_main]

#[path = "../../tests/support/packets.rs"]
mod packets;
#[allow(dead_code, reason = "the core's tests use the rest")]
#[path = "../../tests/core/tap/play.rs"]
mod play;

use std::time::UNIX_EPOCH;

use libfuzzer_sys::fuzz_target;
use packets::{Connection, Flag, Packet};
use play::{Watch, is_lost, is_whole, records};
use streamgauge::record::Record;
use streamgauge::tap::{Link, Stamp};
use streamgauge_fuzz::seed;

const HANDSHAKE: usize = 3;
const FLAGS: [Flag; 5] = [Flag::None, Flag::Syn, Flag::Fin, Flag::Rst, Flag::NoWindow];
const LINKS: [Link; 5] = [Link::Ip, Link::Ethernet, Link::BsdLoopback, Link::LinuxCooked, Link::LinuxCooked2];

fuzz_target!(init: seed("packets", two_streams(Flag::Fin).iter().map(Packet::bytes)), |data: &[u8]| {
    let (mishaps, _) = data.as_chunks::<4>();
    let mut packets = two_streams(if data.len().is_multiple_of(2) { Flag::Fin } else { Flag::Rst });
    let mut rest = packets.split_off(HANDSHAKE);
    mishaps.iter().take(64).for_each(|&mishap| disturb(&mut rest, mishap));
    packets.extend(rest);
    let seen = records(&packets);
    assert!(seen.len() <= 2 && seen.iter().all(is_right), "{seen:?}");

    // These packets lie, so no figure can be expected of them.
    mishaps.iter().skip(64).for_each(|&mishap| forge(&mut packets, mishap));
    let mut watch = Watch::new();
    let stamp = Stamp { at: watch.at(0), wall_clock: UNIX_EPOCH };
    LINKS.into_iter().for_each(|link| watch.tap.packet(link, data, stamp));
    watch.give(&packets).finish();
    assert!(watch.ledger.open_now().is_empty());
});

fn two_streams(close: Flag) -> Vec<Packet> {
    Connection::new().stream(10).stream(1000).send(1300, true, close, "").packets.clone()
}

/// A split can part the server's own count from the end of its reply, so a lost request may have that count.
fn is_right(record: &Record) -> bool {
    let wrong_count = record.output_tokens.filter(|&tokens| tokens != 5);
    is_whole(record) || is_lost(&Record { output_tokens: wrong_count, ..record.clone() })
}

/// What a capture can do to true packets.
fn disturb(packets: &mut Vec<Packet>, [what, which, operand, _]: [u8; 4]) {
    let Some(index) = usize::from(which).checked_rem(packets.len()) else { return };
    let (packet, operand) = (packets.remove(index), usize::from(operand));
    let later = packets.len().min(index + operand % 8);
    match what % 4 {
        0 => {}
        1 => packets.insert(later, packet),
        2 => {
            packets.insert(later, packet.clone());
            packets.insert(index, packet);
        }
        _ if operand < packet.payload.len() => drop(packets.splice(index..index, packet.split(operand))),
        _ => packets.insert(index, packet),
    }
}

fn forge(packets: &mut [Packet], [what, which, first, second]: [u8; 4]) {
    let packet = &mut packets[usize::from(which) % packets.len()];
    let step = i32::from(first.cast_signed()) << (second % 25);
    match what % 6 {
        0 => packet.sequence = packet.sequence.wrapping_add_signed(step),
        1 => packet.acknowledges = packet.acknowledges.map(|number| number.wrapping_add_signed(step)),
        2 => packet.flag = FLAGS[usize::from(first) % FLAGS.len()],
        3 => packet.from_client = !packet.from_client,
        4 => packet.ms = u64::from(first) << (second % 16),
        _ => packet.payload.iter_mut().skip(first.into()).take(1).for_each(|byte| *byte = second),
    }
}
