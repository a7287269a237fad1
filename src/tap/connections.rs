//! Keeps all connections, within a limit on memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::follower::{Follower, Port};
use super::reassembly::{Listener, Reassembly};
use super::segment::{ConnectionKey, Link, Segment, Stamp};
use crate::exchange::Recorder;
use crate::observe::Loss;

/// That is room for some 14,000 open streams. Beyond it, the connections that matter least are forgotten.
const MAX_BYTES: usize = 64 << 20;
/// What a connection takes with nothing open, with its place in the table.
const CONNECTION_BYTES: usize = 512;
const BETWEEN_SWEEPS: Duration = Duration::from_millis(250);

/// A closed connection is kept this long, so that a late copy of its request is not taken for a new one.
const AFTER_CLOSE: Duration = Duration::from_secs(5);
const WHILE_IDLE: Duration = Duration::from_secs(600);
/// A request that has shown nothing for this long has lost both its ends.
const WHILE_OPEN: Duration = Duration::from_secs(3600);
/// The packets that the kernel dropped may have been its last, and it would then look hung for ever.
const AFTER_DROPS: Duration = Duration::from_secs(10);

/// What has passed on the ports, for telling a user why there is nothing to show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Seen {
    pub packets: u64,
    pub requests: u64,
    pub tls: bool,
    pub http2: bool,
    pub cut_short: bool,
}

impl Seen {
    /// `start` is what a client sent where a request could begin.
    pub(super) fn note_protocol(&mut self, start: &[u8]) {
        // A record of a handshake, or one of data.
        self.tls |= matches!(start, [0x16, 3, 0..=3, ..] | [0x17, 3, 3, ..]);
        self.http2 |= start.starts_with(b"PRI * HTTP/2");
    }
}

struct Connection {
    reassembly: Reassembly,
    follower: Follower,
    last_packet: Instant,
}

impl Connection {
    fn bytes(&self) -> usize {
        CONNECTION_BYTES + self.reassembly.held_bytes + self.follower.bytes()
    }

    fn with_listener(&mut self, port: &mut Port<'_>, act: impl FnOnce(&mut Reassembly, Listener<'_>)) {
        act(&mut self.reassembly, &mut |event, stamp| self.follower.follow(event, stamp, port));
    }

    /// Records what can still be known of it. No more of its packets will be seen.
    fn abandon(&mut self, port: &mut Port<'_>) {
        self.with_listener(port, |reassembly, listener| reassembly.skip_holes(true, listener));
        self.follower.lose(self.last_packet);
    }

    fn has_expired(&self, now: Instant, latest_drops: Option<Instant>) -> bool {
        let limit = match self.follower.has_open_request() {
            true if latest_drops > Some(self.last_packet) => AFTER_DROPS,
            true => WHILE_OPEN,
            false if self.reassembly.is_closed => AFTER_CLOSE,
            false => WHILE_IDLE,
        };
        now.saturating_duration_since(self.last_packet) >= limit
    }
}

/// What the connections share.
struct Ports {
    recorders: BTreeMap<u16, Arc<Recorder>>,
    seen: Seen,
    scratch: Vec<u8>,
}

impl Ports {
    /// A connection has a key only if its port is one of these.
    fn of(&mut self, key: &ConnectionKey) -> Port<'_> {
        Port { recorder: &self.recorders[&key.server_port()], seen: &mut self.seen, scratch: &mut self.scratch }
    }
}

/// Give it packets in about the order of their times, `tick` it while none come, and `finish` it at the end.
pub struct Tap {
    ports: Ports,
    connections: HashMap<ConnectionKey, Box<Connection>>,
    bytes: usize,
    next_sweep: Option<Instant>,
    latest_drops: Option<Instant>,
}

impl Tap {
    /// Each server's port has its own recorder.
    pub fn new(recorders: BTreeMap<u16, Arc<Recorder>>) -> Self {
        let ports = Ports { recorders, seen: Seen::default(), scratch: Vec::new() };
        Self { ports, connections: HashMap::new(), bytes: 0, next_sweep: None, latest_drops: None }
    }

    pub fn seen(&self) -> Seen {
        self.ports.seen
    }

    pub fn wants(&self, link: Link, packet: &[u8]) -> bool {
        self.segment(link, packet).is_some()
    }

    fn segment<'a>(&self, link: Link, packet: &'a [u8]) -> Option<Segment<'a>> {
        Segment::parse(link, packet, |port| self.ports.recorders.contains_key(&port))
    }

    pub fn packet(&mut self, link: Link, packet: &[u8], stamp: Stamp) {
        let Some(segment) = self.segment(link, packet) else { return };
        self.ports.seen.packets += 1;
        self.ports.seen.cut_short |= segment.is_cut_short;
        if segment.syn && self.connections.get(&segment.key).is_some_and(|old| old.reassembly.is_replaced_by(&segment))
        {
            self.forget(&segment.key);
        }
        let connection = self.connections.entry(segment.key).or_insert_with(|| {
            self.bytes += CONNECTION_BYTES;
            Box::new(Connection {
                reassembly: Reassembly::new(stamp),
                follower: Follower::default(),
                last_packet: stamp.at,
            })
        });
        connection.last_packet = connection.last_packet.max(stamp.at);
        self.bytes -= connection.bytes();
        connection.with_listener(&mut self.ports.of(&segment.key), |reassembly, listener| {
            reassembly.add(&segment, stamp, listener)
        });
        self.bytes += connection.bytes();
        if self.bytes > MAX_BYTES {
            self.make_room();
        }
        self.tick(stamp.at);
    }

    /// The kernel had no room for this many packets, at some time up to `now`.
    pub fn dropped(&mut self, packets: u64, now: Instant) {
        self.latest_drops = Some(now);
        // The ports share one ledger.
        if let Some(recorder) = self.ports.recorders.values().next() {
            recorder.ledger.count_missed(Loss::CapturePacketDropped, packets, now);
        }
    }

    /// All packets from before `now` have been given.
    pub fn tick(&mut self, now: Instant) {
        if self.next_sweep.is_some_and(|due| now < due) {
            return;
        }
        self.next_sweep = now.checked_add(BETWEEN_SWEEPS);
        self.bytes = 0;
        self.connections.retain(|key, connection| {
            let port = &mut self.ports.of(key);
            connection.with_listener(port, |reassembly, listener| reassembly.expire(now, listener));
            if connection.has_expired(now, self.latest_drops) {
                connection.abandon(port);
                return false;
            }
            self.bytes += connection.bytes();
            true
        });
    }

    /// We will miss the rest of each request that is still open.
    pub fn finish(&mut self) {
        let mut connections: Vec<_> = self.connections.drain().collect();
        connections.sort_by_key(|(_, connection)| connection.last_packet);
        for (key, mut connection) in connections {
            connection.abandon(&mut self.ports.of(&key));
        }
        self.bytes = 0;
    }

    fn forget(&mut self, key: &ConnectionKey) {
        if let Some(mut connection) = self.connections.remove(key) {
            self.bytes -= connection.bytes();
            connection.abandon(&mut self.ports.of(key));
        }
    }

    /// A flood must not cost the healthy streams their places, so those go last. Otherwise the longest silent go first.
    fn make_room(&mut self) {
        let worth = |connection: &Connection| {
            (connection.follower.has_open_request() && connection.reassembly.held_bytes == 0, connection.last_packet)
        };
        let mut by_worth: Vec<_> = self.connections.iter().map(|(&key, connection)| (worth(connection), key)).collect();
        by_worth.sort_unstable_by_key(|&(worth, _)| worth);
        for (_, key) in by_worth {
            if self.bytes <= MAX_BYTES / 4 * 3 {
                break;
            }
            self.forget(&key);
        }
    }
}
