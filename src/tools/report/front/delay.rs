//! What the hops added to the requests that were matched, and whether that is a finding.
//!
//! A hop that only takes time delays the first output and the last alike. One that buffers delays the first far more.

use serde::Serialize;

use super::pairing::Leg;
use crate::diagnose::findings::{Figure, Findings};
use crate::record::{Distribution, Period, Stats};
use crate::support::text::{Clock, latency};
use crate::tools::input::InputStats;

/// A delay matters if a person would notice it, and it is this share of what the replica took.
const NOTICEABLE_MS: f64 = 100.0;
const NOTICEABLE_SHARE: f64 = 0.25;
/// It is a finding if it befell this many requests, and reaches the 95th percentile.
const MIN_DELAYED: u64 = 5;
const MIN_DELAYED_SHARE: f64 = 0.05;

#[derive(Debug, Serialize)]
pub struct Front {
    pub input: InputStats,
    pub requests: u64,
    /// Those of them with neither a response id nor a trace id.
    pub without_id: u64,
    /// Those that were looked for. All that follows is of these.
    pub sampled: u64,
    pub matched: u64,
    /// The front's figure less the replica's, request by request.
    pub added_ttft_ms: Stats,
    pub added_e2el_ms: Stats,
    /// The matched requests that have a TTFT or an E2EL on both sides.
    pub timed: u64,
    /// Those of them to which the hops added enough to matter.
    pub delayed: u64,
    /// Those of the delayed whose first output was held for at least twice as long as their last.
    pub buffered: u64,
    /// Unknown with too few streams to tell.
    pub buffers: Option<bool>,
    #[serde(skip)]
    of_delayed: Delayed,
}

/// Of each request, the figure that suffered is its TTFT if that did, and else its E2EL.
#[derive(Debug, Default)]
struct Delayed {
    ttft: BothSides,
    e2el: BothSides,
    /// On the replicas' clocks, like the other findings.
    period: Period,
}

#[derive(Debug, Default)]
struct BothSides {
    front_ms: Distribution,
    replica_ms: Distribution,
}

impl Front {
    pub fn add_finding(&self, findings: &mut Findings, clock: Clock) {
        if !is_common(self.delayed, self.timed) {
            return;
        }
        let Delayed { ttft, e2el, period } = &self.of_delayed;
        let (figure, name, sides) = if ttft.front_ms.count() >= e2el.front_ms.count() {
            (Figure::Ttft, "TTFT", ttft)
        } else {
            (Figure::E2el, "E2EL", e2el)
        };
        let (what, advice) = if self.buffered * 2 > self.delayed {
            ("Buffering: a hop before the replicas held back", "Turn off its compression and buffering of streams.")
        } else {
            (
                "A slow hop: the way to the replicas delayed",
                "Look for a queue, retries or a slow filter in the gateway.",
            )
        };
        let text = format!(
            "{what} {} of {} requests, {}. Their {name} p50 was {} at the front, and {} at the replicas. {advice}",
            self.delayed,
            self.timed,
            clock.during(*period),
            latency(sides.front_ms.percentile(50)),
            latency(sides.replica_ms.percentile(50)),
        );
        findings.add_buffering(figure, *period, text);
    }
}

fn is_common(requests: u64, all: u64) -> bool {
    requests >= MIN_DELAYED && requests as f64 >= MIN_DELAYED_SHARE * all as f64
}

#[derive(Debug, Default)]
pub struct DelaySums {
    matched: u64,
    timed: u64,
    buffered: u64,
    added_ttft_ms: Distribution,
    added_e2el_ms: Distribution,
    /// The streams with both figures on both sides.
    whole_streams: u64,
    delayed: Delayed,
}

impl DelaySums {
    pub fn add(&mut self, front: &Leg, replica: &Leg) {
        let (ttft, e2el) = (front.ttft_ms.zip(replica.ttft_ms), front.e2el_ms.zip(replica.e2el_ms));
        let added = |(front, replica): (f64, f64)| front - replica;
        let matters = |&pair: &(f64, f64)| added(pair) >= NOTICEABLE_MS.max(NOTICEABLE_SHARE * pair.1);
        self.matched += 1;
        self.timed += u64::from(ttft.or(e2el).is_some());
        self.whole_streams += u64::from(ttft.and(e2el).is_some());
        self.added_ttft_ms.add(ttft.map(added));
        self.added_e2el_ms.add(e2el.map(added));

        let (sides, (front_ms, replica_ms)) = match (ttft.filter(matters), e2el.filter(matters)) {
            (Some(ttft), _) => {
                self.buffered += u64::from(e2el.is_some_and(|e2el| added(ttft) >= 2.0 * added(e2el)));
                (&mut self.delayed.ttft, ttft)
            }
            (None, Some(e2el)) => (&mut self.delayed.e2el, e2el),
            (None, None) => return,
        };
        sides.front_ms.add(Some(front_ms));
        sides.replica_ms.add(Some(replica_ms));
        self.delayed.period.include(replica.period);
    }

    pub fn finish(self, input: InputStats, requests: u64, without_id: u64, sampled: u64) -> Front {
        let buffers = is_common(self.buffered, self.whole_streams);
        let can_tell = buffers || (self.whole_streams >= MIN_DELAYED && self.buffered * 20 < self.whole_streams);
        Front {
            input,
            requests,
            without_id,
            sampled,
            matched: self.matched,
            added_ttft_ms: self.added_ttft_ms.stats(),
            added_e2el_ms: self.added_e2el_ms.stats(),
            timed: self.timed,
            delayed: self.delayed.ttft.front_ms.count() + self.delayed.e2el.front_ms.count(),
            buffered: self.buffered,
            buffers: can_tell.then_some(buffers),
            of_delayed: self.delayed,
        }
    }
}
