//! Keeps all connections, within a limit on memory.

use core::net::IpAddr;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::follower::{Follower, Port};
use super::reassembly::{Listener, Reassembly};
use super::seen::Seen;
use super::segment::{ConnectionKey, Link, Segment, Side, Stamp};
use crate::exchange::{Ledger, OpenSample, Recorder};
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

    /// Records what can still be known of it. No packet of it after `seen_until` will be seen.
    fn abandon(&mut self, port: &mut Port<'_>, seen_until: Instant) {
        self.with_listener(port, |reassembly, listener| reassembly.skip_holes(true, listener));
        self.follower.lose(seen_until);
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

    /// They all have the same one.
    fn ledger(&self) -> Option<&Ledger> {
        self.recorders.values().next().map(|recorder| &*recorder.ledger)
    }
}

/// Give it packets in about the order of their times, `tick` it while none come, and `finish` it at the end.
pub struct Tap {
    ports: Ports,
    connections: HashMap<ConnectionKey, Box<Connection>>,
    bytes: usize,
    /// All packets up to this time have been given.
    now: Option<Instant>,
    next_sweep: Option<Instant>,
    latest_drops: Option<Instant>,
    /// The first address that answered on each port, for each of IPv4 and IPv6, on loopback and off it.
    /// `None` if every address is known to be one host's.
    servers: Option<HashMap<(u16, bool, bool), IpAddr>>,
}

impl Tap {
    /// Each server's port has its own recorder.
    pub fn new(recorders: BTreeMap<u16, Arc<Recorder>>) -> Self {
        let ports = Ports { recorders, seen: Seen::default(), scratch: Vec::new() };
        Self {
            ports,
            connections: HashMap::new(),
            bytes: 0,
            now: None,
            next_sweep: None,
            latest_drops: None,
            servers: None,
        }
    }

    /// A capture may have been taken on a node or a gateway, where several servers have the same port.
    pub fn expect_several_hosts(&mut self) {
        self.servers = Some(HashMap::new());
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
        self.check_server(&segment, stamp.at);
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

    /// With several servers on a port, the requests that we see together are no one engine's.
    fn check_server(&mut self, segment: &Segment<'_>, now: Instant) {
        if let Some(servers) = &mut self.servers
            && segment.from == Side::Server
            && !segment.payload.is_empty()
        {
            let address = segment.key.server_address();
            let kind = (segment.key.server_port(), address.is_ipv4(), address.is_loopback());
            self.ports.seen.several_servers |= *servers.entry(kind).or_insert(address) != address;
        }
        if self.ports.seen.several_servers
            && let Some(ledger) = self.ports.ledger()
        {
            ledger.note_unseen(now);
        }
    }

    /// The kernel had no room for this many packets, at some time up to `now`.
    pub fn dropped(&mut self, packets: u64, now: Instant) {
        self.latest_drops = Some(now);
        self.ports.seen.dropped_packets += packets;
        if let Some(ledger) = self.ports.ledger() {
            ledger.count_missed(Loss::CapturePacketDropped, packets, now);
        }
    }

    /// All packets from before `now` have been given.
    pub fn tick(&mut self, now: Instant) {
        self.now = self.now.max(Some(now));
        if self.next_sweep.is_some_and(|due| now < due) {
            return;
        }
        self.next_sweep = now.checked_add(BETWEEN_SWEEPS);
        self.bytes = 0;
        self.connections.retain(|key, connection| {
            let port = &mut self.ports.of(key);
            connection.with_listener(port, |reassembly, listener| reassembly.expire(now, listener));
            if connection.has_expired(now, self.latest_drops) {
                connection.abandon(port, connection.last_packet);
                return false;
            }
            self.bytes += connection.bytes();
            true
        });
    }

    /// We will miss the rest of each request that is still open. Returns those, as they were at the end.
    pub fn finish(&mut self) -> Vec<OpenSample> {
        let Some((now, ledger)) = self.now.zip(self.ports.ledger()) else { return Vec::new() };
        let mut left_open = ledger.open_requests(now);
        // A request may only seem silent, if packets were missed in that time.
        left_open.retain(|request| ledger.has_seen_all_since(now - request.silence));

        let mut connections: Vec<_> = self.connections.drain().collect();
        connections.sort_by_key(|(_, connection)| connection.last_packet);
        for (key, mut connection) in connections {
            let seen_until =
                if self.latest_drops > Some(connection.last_packet) { connection.last_packet } else { now };
            connection.abandon(&mut self.ports.of(&key), seen_until);
        }
        self.bytes = 0;
        left_open
    }

    fn forget(&mut self, key: &ConnectionKey) {
        if let Some(mut connection) = self.connections.remove(key) {
            self.bytes -= connection.bytes();
            connection.abandon(&mut self.ports.of(key), connection.last_packet);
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
