//! Which records of the two sides are one request, among those that share an id.
//!
//! A response id that each side has once is proof. But a gateway may rewrite it, a server may repeat it, and a trace may
//! hold many requests and their retries. So the rest are paired only where their order or their figures leave one way.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::record::{Period, Record};

/// Each side notes a moment a little late, and no two clocks run quite alike.
const SLACK_MS: f64 = 50.0;
const SLACK_SHARE: f64 = 0.001;

/// One side's view of a request.
#[derive(Clone, Copy, Debug)]
pub struct Leg {
    /// The hash of its response id.
    pub response: Option<u64>,
    /// On this side's clock.
    pub period: Period,
    pub is_success: bool,
    pub ttft_ms: Option<f64>,
    pub e2el_ms: Option<f64>,
    /// The server's own count, which is the same wherever it is read.
    usage_tokens: Option<u64>,
}

impl Leg {
    pub fn of(record: &Record) -> Self {
        Self {
            response: record.response_id.as_deref().filter(|id| !id.is_empty()).map(hash_of),
            period: Period::of(record),
            is_success: record.outcome.is_success(),
            ttft_ms: record.ttft_ms,
            // What a slow client held up is no hop's doing.
            e2el_ms: record.e2el_ms.filter(|_| record.client_wait_ms < SLACK_MS),
            usage_tokens: record.usage_tokens.filter(|_| record.outcome.is_success()),
        }
    }

    /// An answer at the front came from an answer of the same length, and came no sooner.
    fn could_come_from(&self, replica: &Self) -> bool {
        let is_no_sooner = |(front, replica): (f64, f64)| front >= replica * (1.0 - SLACK_SHARE) - SLACK_MS;
        (replica.is_success || !self.is_success)
            && self.usage_tokens.zip(replica.usage_tokens).is_none_or(|(front, replica)| front == replica)
            && self.ttft_ms.zip(replica.ttft_ms).is_none_or(is_no_sooner)
            && self.e2el_ms.zip(replica.e2el_ms).is_none_or(is_no_sooner)
    }

    fn overlaps_any(&self, others: &[Self]) -> bool {
        others.iter().filter(|other| other.period.overlaps(self.period)).count() > 1
    }
}

pub fn hash_of(id: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(id)
}

/// Each pair has the front's record first. With `is_partial`, some records with these ids are missing.
pub fn pairs(mut front: Vec<Leg>, mut replicas: Vec<Leg>, is_partial: bool) -> Vec<(Leg, Leg)> {
    let mut pairs = Vec::new();
    // A response id that repeats this often names nothing.
    let is_one_id = front.iter().all(|leg| leg.response == front[0].response);
    if !(is_partial && is_one_id) {
        let same_response = |a: &Leg, b: &Leg| a.response.is_some() && a.response == b.response && a.could_come_from(b);
        pairs = take_sole_pairs(&mut front, &mut replicas, same_response);
    }
    if is_partial {
        return pairs;
    }
    // Each side may have attempts that the other never saw, so of several, only the answers are paired.
    if front.len() != 1 || replicas.len() != 1 {
        front.retain(|leg| leg.is_success);
        replicas.retain(|leg| leg.is_success);
    }
    pairs.extend(take_sole_pairs(&mut front, &mut replicas, Leg::could_come_from));
    pairs.extend(in_order(front, replicas));
    pairs
}

/// Takes out the pairs of which neither fits any other.
fn take_sole_pairs(
    front: &mut Vec<Leg>,
    replicas: &mut Vec<Leg>,
    fits: impl Fn(&Leg, &Leg) -> bool,
) -> Vec<(Leg, Leg)> {
    let mut pairs = Vec::new();
    for index in (0..front.len()).rev() {
        let mut fitting = (0..replicas.len()).filter(|&other| fits(&front[index], &replicas[other]));
        if let (Some(other), None) = (fitting.next(), fitting.next())
            && front.iter().filter(|leg| fits(leg, &replicas[other])).count() == 1
        {
            pairs.push((front.remove(index), replicas.remove(other)));
        }
    }
    pairs
}

/// If both sides have as many, a request that had the trace to itself has the same place on each.
fn in_order(mut front: Vec<Leg>, mut replicas: Vec<Leg>) -> Vec<(Leg, Leg)> {
    if front.len() != replicas.len() {
        return Vec::new();
    }
    front.sort_by_key(|leg| leg.period.start);
    replicas.sort_by_key(|leg| leg.period.start);
    let pairs: Vec<_> = front.iter().copied().zip(replicas).filter(|(leg, _)| !leg.overlaps_any(&front)).collect();
    if pairs.iter().all(|(front, replica)| front.could_come_from(replica)) { pairs } else { Vec::new() }
}
