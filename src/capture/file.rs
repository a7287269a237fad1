//! Reads a pcap or pcapng file, on the file's own clock.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, Cursor, Read};
use std::time::{Duration, Instant, UNIX_EPOCH};

use pcap_file::DataLink;
use pcap_file::pcap::PcapReader;
use pcap_file::pcapng::{Block, PcapNgReader};

use crate::support::cause::describe;
use crate::tap::{Link, Stamp, Tap};

const PCAPNG_MAGIC: [u8; 4] = [0x0a, 0x0d, 0x0d, 0x0a];
/// A capture on several interfaces is not quite in the order of its times. Packets are sorted within this much of it.
const SORTED_BYTES: usize = 16 << 20;
const PACKET_OVERHEAD: usize = 96;
/// The year 2200. A record can't hold a time that is far beyond it.
const LATEST: Duration = Duration::from_secs(7_258_118_400);

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("it is not a pcap or pcapng file; save one with `tcpdump -i any -w FILE port PORT`")]
    NotACapture,
    #[error("its packets are of the link type {0:?}; capture on Ethernet, loopback or `-i any`")]
    LinkType(DataLink),
    #[error(
        "it ends in the middle of a packet, after {0} whole ones; if it was joined from several files, use mergecap"
    )]
    CutShort(u64),
    #[error("it is damaged after {0} packets: {1}")]
    Damaged(u64, String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Gives `tap` every packet up to the end or to an error, and calls `after_packet` for each.
pub fn read_file(source: impl Read, tap: &mut Tap, after_packet: &mut dyn FnMut()) -> Result<(), FileError> {
    tap.expect_several_hosts();
    let mut sorter =
        Sorter { tap, after_packet, waiting: BTreeMap::new(), bytes: 0, count: 0, origin: None, unknown_link: None };
    let result = read_packets(source, &mut sorter);
    while sorter.pass_earliest() {}
    match sorter.unknown_link {
        Some(link) if sorter.tap.seen().packets == 0 => Err(FileError::LinkType(link)),
        _ => result,
    }
}

fn read_packets(mut source: impl Read, sorter: &mut Sorter<'_>) -> Result<(), FileError> {
    let mut magic = Vec::new();
    source.by_ref().take(4).read_to_end(&mut magic)?;
    let is_pcapng = magic == PCAPNG_MAGIC;
    let source = Cursor::new(magic).chain(source);
    if is_pcapng {
        let mut reader = PcapNgReader::new(source).map_err(|_| FileError::NotACapture)?;
        while let Some(block) = reader.next_block() {
            if let (Block::EnhancedPacket(packet), state) = block.map_err(|error| sorter.damage(&error))?
                && let Some(interface) = state.interfaces().get(packet.interface_id as usize)
            {
                sorter.add(interface.linktype, &packet.data, packet.timestamp);
            }
        }
    } else {
        let mut reader = PcapReader::new(source).map_err(|_| FileError::NotACapture)?;
        let header = reader.header();
        while let Some(packet) = reader.next_raw_packet() {
            // A packet may be longer than the header's limit says, as after files were merged.
            let packet =
                packet.map_err(|error| sorter.damage(&error))?.try_into_pcap_packet(header.ts_resolution, u32::MAX);
            let packet = packet.map_err(|error| sorter.damage(&error))?;
            sorter.add(header.datalink, packet.data(), packet.timestamp());
        }
    }
    Ok(())
}

type Packet = (Link, Box<[u8]>);

struct Sorter<'a> {
    tap: &'a mut Tap,
    after_packet: &'a mut dyn FnMut(),
    /// By their time since the epoch, and then by their place in the file.
    waiting: BTreeMap<(Duration, u64), Packet>,
    bytes: usize,
    count: u64,
    /// The first packet's time, and the instant that stands for it.
    origin: Option<(Duration, Instant)>,
    unknown_link: Option<DataLink>,
}

impl Sorter<'_> {
    fn add(&mut self, link: DataLink, packet: &[u8], time: Duration) {
        self.count += 1;
        let link = match link {
            DataLink::ETHERNET => Link::Ethernet,
            DataLink::RAW | DataLink::IPV4 | DataLink::IPV6 => Link::Ip,
            DataLink::NULL | DataLink::LOOP => Link::BsdLoopback,
            DataLink::LINUX_SLL => Link::LinuxCooked,
            DataLink::LINUX_SLL2 => Link::LinuxCooked2,
            other => return self.unknown_link = Some(other),
        };
        if time < LATEST && self.tap.wants(link, packet) {
            self.waiting.insert((time, self.count), (link, packet.into()));
            self.bytes += PACKET_OVERHEAD + packet.len();
            while self.bytes > SORTED_BYTES && self.pass_earliest() {}
        }
    }

    fn pass_earliest(&mut self) -> bool {
        let Some(((time, _), (link, packet))) = self.waiting.pop_first() else { return false };
        self.bytes -= PACKET_OVERHEAD + packet.len();
        let (first, start) = *self.origin.get_or_insert_with(|| (time, Instant::now()));
        self.tap.packet(link, &packet, Stamp { at: start + time.saturating_sub(first), wall_clock: UNIX_EPOCH + time });
        (self.after_packet)();
        true
    }

    fn damage(&self, error: &(dyn Error + 'static)) -> FileError {
        match error.source().and_then(|source| source.downcast_ref::<io::Error>()) {
            Some(error) if error.kind() == io::ErrorKind::UnexpectedEof => FileError::CutShort(self.count),
            _ => FileError::Damaged(self.count, describe(error)),
        }
    }
}
