//! Puts one connection's segments in order, and tells when some are missing for good.
//!
//! A segment is passed on once all that its sender had sent before it, and all that it acknowledges, has been. Until
//! then it is held, with its own time. A hole that the receiver has not acknowledged was lost on the network, and will be
//! sent again. One that it has acknowledged was lost only to us.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::segment::{Segment, Side, Stamp};

/// A capture on several CPUs or interfaces can show an acknowledgement a little before its data.
const DISORDER: Duration = Duration::from_millis(200);
/// A sender has tried many times by then.
const RESENDING: Duration = Duration::from_secs(120);
/// A server that has had only old bytes to send for this long is held back by its client's network.
const UNANSWERED: Duration = Duration::from_secs(1);
/// A reset that is further than this from its sender's place is for an earlier connection, and its receiver ignores it too.
const RESET_WINDOW: u64 = 16 << 20;
/// What holding a segment takes besides its payload.
const HELD_OVERHEAD: usize = 128;

pub(super) enum Event<'a> {
    Data(Side, &'a [u8]),
    Closed(Side),
    Reset(Side),
    /// Whether this side now takes no more.
    Window(Side, bool),
    Gap,
}

/// Gets events whose times never run backwards.
pub(super) type Listener<'l> = &'l mut dyn FnMut(Event<'_>, Stamp);

struct Held {
    payload: Box<[u8]>,
    fin: bool,
    /// The place in the other direction that it acknowledges.
    after: u64,
    stamp: Stamp,
}

/// One direction. A place is a sequence number that does not wrap around, and 0 stands for one that is not known yet.
#[derive(Default)]
struct Half {
    first: u32,
    next: u64,
    acknowledged: u64,
    /// Even a segment with no payload tells how far its sender had come.
    sent: u64,
    held: BTreeMap<u64, Held>,
    is_window_closed: bool,
}

impl Half {
    /// The first number that is named sets where this direction starts.
    fn place(&mut self, sequence: u32) -> u64 {
        if self.next == 0 {
            (self.first, self.next) = (sequence, 1 << 32 | u64::from(sequence));
        }
        self.next.saturating_add_signed((sequence.wrapping_sub(self.next as u32) as i32).into())
    }

    fn lacks_what_was_received(&self) -> bool {
        self.acknowledged > self.next
    }
}

pub(super) struct Reassembly {
    halves: [Half; 2],
    pub held_bytes: usize,
    pub is_closed: bool,
    /// Since when something has been missing that its receiver has.
    missing_since: Option<Instant>,
    latest: Stamp,
}

const SIDES: [Side; 2] = [Side::Client, Side::Server];

impl Reassembly {
    pub fn new(stamp: Stamp) -> Self {
        Self { halves: Default::default(), held_bytes: 0, is_closed: false, missing_since: None, latest: stamp }
    }

    /// Whether the segment opens another connection between the same two ports.
    pub fn is_replaced_by(&self, segment: &Segment<'_>) -> bool {
        let is_same_start = self.halves[Side::Client as usize].first == segment.sequence.wrapping_add(1);
        segment.syn && segment.from == Side::Client && (self.is_closed || !is_same_start)
    }

    pub fn add(&mut self, segment: &Segment<'_>, stamp: Stamp, listener: Listener<'_>) {
        let (own, other) = self.halves_from(segment.from);
        let place = own.place(segment.sequence.wrapping_add(segment.syn.into()));
        if segment.rst && place.abs_diff(own.next) >= RESET_WINDOW {
            return;
        }
        let after = segment.acknowledges.map_or(0, |sequence| other.place(sequence));
        let is_news = after >= other.acknowledged && own.is_window_closed != segment.is_window_closed;
        other.acknowledged = other.acknowledged.max(after);
        own.sent = own.sent.max(place);
        if segment.rst {
            // Nothing from before a reset is sent again, just as if it had been acknowledged.
            own.acknowledged = own.acknowledged.max(place);
            self.skip_holes(true, listener);
            self.is_closed = true;
            return self.tell(Event::Reset(segment.from), stamp, listener);
        }

        let end = place + segment.payload.len() as u64 + u64::from(segment.fin);
        let is_sent_again = !segment.payload.is_empty() && own.acknowledged < end && end <= own.next;
        if end > own.next.max(place) {
            if place <= own.next && after <= other.next {
                self.pass(segment.from, place, segment.payload, segment.fin, stamp, listener);
                self.pass_held(listener);
            } else {
                self.hold(
                    segment.from,
                    place,
                    Held { payload: segment.payload.into(), fin: segment.fin, after, stamp },
                );
            }
        }
        if is_news {
            self.halves_from(segment.from).0.is_window_closed = segment.is_window_closed;
            self.tell(Event::Window(segment.from, segment.is_window_closed), stamp, listener);
        }
        if is_sent_again && segment.from == Side::Server {
            self.note_unanswered(stamp, listener);
        }
        let is_missing = self.halves.iter().any(Half::lacks_what_was_received);
        self.missing_since = is_missing.then(|| self.missing_since.unwrap_or(stamp.at));
    }

    /// A client that has gone without a word takes no more, just as if its window had closed. Its next packet opens that.
    fn note_unanswered(&mut self, stamp: Stamp, listener: Listener<'_>) {
        let client = &mut self.halves[Side::Client as usize];
        if stamp.at.saturating_duration_since(self.latest.at) >= UNANSWERED && !client.is_window_closed {
            client.is_window_closed = true;
            self.tell(Event::Window(Side::Client, true), self.latest, listener);
        }
    }

    /// Gives up on what should have come by `now`.
    pub fn expire(&mut self, now: Instant, listener: Listener<'_>) {
        let has_passed = |since: Instant, limit| now.saturating_duration_since(since) >= limit;
        if self.earliest_held().is_some_and(|(_, _, stamp)| has_passed(stamp.at, RESENDING)) {
            self.skip_holes(true, listener);
        } else if self.missing_since.is_some_and(|since| has_passed(since, DISORDER)) {
            self.skip_holes(false, listener);
        }
    }

    /// Passes over each hole that will not be sent again, or with `all` over every one.
    pub fn skip_holes(&mut self, all: bool, listener: Listener<'_>) {
        self.missing_since = None;
        while self.halves.iter().any(|half| half.lacks_what_was_received() || (all && !half.held.is_empty())) {
            let stamp = match self.earliest_held() {
                Some((side, place, stamp)) => {
                    let (own, other) = self.halves_from(side);
                    own.next = own.next.max(place);
                    other.next = other.next.max(own.held[&place].after);
                    stamp
                }
                None => {
                    // A request goes with the reply that is given up. If it came late, it would seem to have had none.
                    self.halves.iter_mut().for_each(|half| half.next = half.next.max(half.acknowledged).max(half.sent));
                    self.latest
                }
            };
            self.tell(Event::Gap, stamp, listener);
            self.pass_held(listener);
        }
    }

    fn halves_from(&mut self, side: Side) -> (&mut Half, &mut Half) {
        let [client, server] = &mut self.halves;
        if side == Side::Client { (client, server) } else { (server, client) }
    }

    fn earliest_held(&self) -> Option<(Side, u64, Stamp)> {
        let first = |side: Side| {
            self.halves[side as usize].held.first_key_value().map(|(&place, held)| (side, place, held.stamp))
        };
        SIDES.into_iter().filter_map(first).min_by_key(|(_, _, stamp)| stamp.at)
    }

    fn hold(&mut self, side: Side, place: u64, segment: Held) {
        let held = &mut self.halves[side as usize].held;
        let reach = |segment: &Held| (segment.payload.len(), segment.fin);
        if held.get(&place).is_none_or(|earlier| reach(earlier) < reach(&segment)) {
            self.held_bytes += HELD_OVERHEAD + segment.payload.len();
            self.held_bytes -= held.insert(place, segment).map_or(0, |earlier| HELD_OVERHEAD + earlier.payload.len());
        }
    }

    fn pass_held(&mut self, listener: Listener<'_>) {
        while let Some((side, (place, held))) = SIDES.into_iter().find_map(|side| Some((side, self.take_ready(side)?)))
        {
            self.held_bytes -= HELD_OVERHEAD + held.payload.len();
            self.pass(side, place, &held.payload, held.fin, held.stamp, listener);
        }
    }

    fn take_ready(&mut self, side: Side) -> Option<(u64, Held)> {
        let (own, other) = self.halves_from(side);
        let first = own.held.first_entry()?;
        (*first.key() <= own.next && first.get().after <= other.next).then(|| first.remove_entry())
    }

    /// `place` is not beyond the next one. What has been passed on before is left out.
    fn pass(&mut self, side: Side, place: u64, payload: &[u8], fin: bool, stamp: Stamp, listener: Listener<'_>) {
        let own = &mut self.halves[side as usize];
        let Some(new) = payload.get((own.next - place) as usize..) else { return };
        own.next += new.len() as u64 + u64::from(fin);
        if !new.is_empty() {
            self.tell(Event::Data(side, new), stamp, listener);
        }
        if fin {
            self.is_closed = true;
            self.tell(Event::Closed(side), stamp, listener);
        }
    }

    /// Bytes that waited behind a hole could not be read before it was filled.
    fn tell(&mut self, event: Event<'_>, stamp: Stamp, listener: Listener<'_>) {
        if stamp.at > self.latest.at {
            self.latest = stamp;
        }
        listener(event, self.latest);
    }
}
