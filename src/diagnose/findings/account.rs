//! Why: shares out the time that some requests took beyond others, and names what set it off.

use std::collections::BTreeMap;

use super::detector::{MIN_LENGTH, beyond_chance};
use super::finding::Figure;
use super::order::Why;
use super::sample::{Sample, ms};
use super::statistics::{Samples, errors_apart, mean, only};

/// The least growth of a cause that is worth a word.
pub const GROWN: f64 = 1.4;
/// A busy machine's steps vary by less.
const SLOWER: f64 = 1.6;
/// Under steady load, chance makes queues that last fewer requests than this.
const LASTING_QUEUE: f64 = 500.0;
const MANY_REQUESTS: f64 = 80.0;

/// The requests that have a figure, and the load that their engines had then.
#[derive(Debug)]
pub struct Side<'a> {
    pub samples: Vec<&'a Sample>,
    pub load: Load,
}

#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// Requests that arrived each second.
    pub rate: f64,
    /// How many arrivals that rate rests on.
    arrivals: f64,
    pub open: f64,
    /// How many requests came to a replica together. Unknown if some were left out of the samples.
    bunch: Option<f64>,
    /// The mean tokens to read, with those of other models and teams.
    read: Option<f64>,
}

impl Load {
    /// Of requests in order of arrival, which this many replicas shared. `usual` are those that show a usual duration.
    pub fn of(samples: &[&Sample], replicas: usize, usual: &[&Sample]) -> Self {
        // A pause that is far longer than the others is a night, or the time between two runs.
        let pause = samples.windows(2).map(|pair| pair[1].period.start - pair[0].period.start).max().unwrap_or(0);
        let micros = samples.arrivals().micros();
        let is_break = samples.len() > 20 && pause / 20 > micros / samples.len() as u64;
        let seconds = (micros - if is_break { pause } else { 0 }).max(1000) as f64 / 1e6;
        Self {
            rate: samples.requests() / seconds / replicas.max(1) as f64,
            arrivals: samples.requests().powi(2) / samples.sum(|one| one.weight).max(1.0),
            open: samples.mean(|one| Some(one.open)).unwrap_or(1.0),
            bunch: usual.median(|one| Some(one.duration_ms())).and_then(|usual_ms| bunch(samples, usual_ms)),
            read: samples.mean(Sample::read),
        }
    }

    /// The evidence that requests came faster than they did in `usual`.
    fn surge_over(self, usual: Self) -> f64 {
        if self.rate <= usual.rate {
            return 0.0;
        }
        let both = (self.arrivals + usual.arrivals) / (self.arrivals / self.rate + usual.arrivals / usual.rate);
        self.arrivals * (self.rate / both).ln() + usual.arrivals * (usual.rate / both).ln()
    }

    /// How many times longer this load could make a step. A slow engine has more requests open too, so more must also
    /// have arrived, or they must have come in larger bunches. Near saturation, a few more arrivals go a long way.
    pub fn allowance_over(self, usual: Self) -> f64 {
        let of_rate = (self.open / usual.open).min((self.rate / usual.rate).powi(3));
        let of_bunches = self.bunch.zip(usual.bunch).map_or(1.0, |(own, usual)| own / usual);
        of_rate.max(of_bunches).max(1.0)
    }
}

/// Requests that reach a replica within a usual duration share its steps, however healthy it is. This is the size of the
/// bunch that a request came in, on average.
fn bunch(samples: &[&Sample], usual_ms: f64) -> Option<f64> {
    if !samples.are_exact() {
        return None;
    }
    let mut by_replica = BTreeMap::<_, Vec<Vec<&Sample>>>::new();
    for &one in samples {
        let bunches = by_replica.entry(&one.names.replica).or_default();
        match bunches.last_mut() {
            Some(last) if ms([last[0], one].arrivals()) < usual_ms => last.push(one),
            _ => bunches.push(vec![one]),
        }
    }
    mean(by_replica.values().flatten().flat_map(|bunch| bunch.iter().map(|_| bunch.len() as f64)))
}

/// What the added time went to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Reading,
    Queue,
    Neighbours,
    Batches,
    Steps,
    ModelLoad,
    Hop,
    Unexplained,
}

#[derive(Debug)]
pub struct Account<'a> {
    pub figure: Figure,
    pub slow: Side<'a>,
    pub usual: Side<'a>,
}

pub fn value(figure: Figure, one: &Sample) -> Option<f64> {
    match figure {
        Figure::Ttft => one.ttft_ms,
        Figure::Itl => one.itl_ms,
        _ => one.e2el_ms,
    }
}

/// The share that comes of having other requests to serve.
fn of_load(shares: &[(Part, f64)]) -> f64 {
    let is_of_load = |part| matches!(part, Part::Queue | Part::Batches | Part::Neighbours);
    shares.iter().filter(|&&(part, _)| is_of_load(part)).map(|(_, share)| share).sum()
}

impl Account<'_> {
    /// The mean of the slow requests, and that of the usual ones.
    pub fn means(&self, value: impl Fn(&Sample) -> Option<f64> + Copy) -> Option<(f64, f64)> {
        self.slow.samples.mean(value).zip(self.usual.samples.mean(value))
    }

    pub fn percentiles(&self, percent: usize, value: impl Fn(&Sample) -> Option<f64> + Copy) -> Option<(f64, f64)> {
        self.slow.samples.percentile(percent, value).zip(self.usual.samples.percentile(percent, value))
    }

    fn added(&self, value: impl Fn(&Sample) -> Option<f64> + Copy) -> Option<f64> {
        self.means(value).map(|(slow, usual)| (slow - usual).max(0.0))
    }

    /// To one request's figure, on average.
    pub fn added_ms(&self) -> f64 {
        self.added(|one| value(self.figure, one)).unwrap_or(0.0)
    }

    /// To all the slow requests together.
    pub fn cost_ms(&self) -> f64 {
        let times = |one: &Sample| if self.figure == Figure::Itl { one.output_tokens.unwrap_or(1.0) } else { 1.0 };
        self.added_ms() * self.slow.samples.sum(times)
    }

    /// The factor by which a mean grew, or 1 if that may be chance.
    fn growth(&self, value: impl Fn(&Sample) -> Option<f64> + Copy) -> f64 {
        let Some((slow, usual)) = self.means(value) else { return 1.0 };
        // Roots tame the few huge values, and still let them count.
        let roots =
            |side: &Side| -> Vec<f64> { side.samples.iter().filter_map(|one| value(one)).map(f64::sqrt).collect() };
        if errors_apart(&roots(&self.slow), &roots(&self.usual)) >= 3.0 {
            (slow / usual.max(1e-3)).max(1.0)
        } else {
            1.0
        }
    }

    pub fn read_growth(&self) -> f64 {
        Some(self.growth(Sample::read)).filter(|&growth| growth >= GROWN).unwrap_or(1.0)
    }

    /// How many times longer a step took, and the part of that factor which more work does not explain.
    fn step_growth(&self) -> (f64, f64) {
        let all = self.growth(|one| one.step_ms);
        (all, (all / self.work_allowance()).max(1.0))
    }

    /// A step takes longer with more streams in it, and with longer prompts to attend to.
    pub fn work_allowance(&self) -> f64 {
        let (slow, usual) = (self.slow.load, self.usual.load);
        let streams = if self.has_callers_in_line() { slow.open / usual.open } else { slow.allowance_over(usual) };
        streams * self.growth(|one| one.prompt).sqrt()
    }

    /// Callers who each wait for an answer hold the load level, so more of them show as a new level.
    fn has_more_callers(&self) -> bool {
        let open = |side: &Side, percent| side.samples.percentile(percent, |one| Some(one.open)).unwrap_or(1.0);
        let is_level = open(&self.slow, 75) <= 1.15 * open(&self.slow, 35);
        is_level && open(&self.slow, 50) >= 2.0 * open(&self.usual, 80).max(1.5)
    }

    /// An engine that is already full serves more callers no faster, so no more requests arrive, and they stand in a line
    /// of steady length. A slower engine would serve fewer than at other times, or its line would grow.
    fn has_callers_in_line(&self) -> bool {
        let (slow, usual) = (&self.slow, &self.usual);
        let is_another_time = !slow.samples.arrivals().overlaps(usual.samples.arrivals());
        let waits = self.percentiles(50, |one| one.ttft_ms).is_some_and(|(slow, usual)| slow >= 2.0 * usual);
        let serves_as_many = slow.load.rate >= 0.8 * usual.load.rate && slow.samples.share(Sample::is_abandoned) == 0.0;
        is_another_time && waits && serves_as_many && self.has_more_callers()
    }

    pub fn has_surge(&self) -> bool {
        let (slow, usual) = (self.slow.load, self.usual.load);
        slow.rate >= 1.25 * usual.rate && slow.surge_over(usual) >= 4.0
    }

    /// Requests that are open together share their luck. So a few moments can't show more than a crowd that came by chance.
    pub fn has_lasted(&self) -> bool {
        let slow = &self.slow.samples;
        let each_ms = self.usual.samples.median(|one| Some(one.duration_ms())).unwrap_or(0.0);
        slow.requests() >= MANY_REQUESTS || (slow.len() >= 2 * MIN_LENGTH && ms(slow.arrivals()) >= 8.0 * each_ms)
    }

    /// Whether it is no more than steady load brings about now and then. `tried` counts the log's requests.
    pub fn may_be_chance(&self, why: Why, tried: usize) -> bool {
        match why {
            Why::ColderCache | Why::LongerPrompts if self.read_growth() >= 4.0 => self.slow.samples.len() < 8,
            Why::ColderCache | Why::LongerPrompts if self.read_growth() < 2.0 && of_load(&self.shares()) >= 0.5 => {
                !self.is_a_new_load(tried)
            }
            Why::Queue | Why::LargerBatches => !self.is_a_new_load(tried),
            Why::Unexplained if of_load(&self.shares()) >= 0.3 => !self.is_a_new_load(tried),
            _ => !self.has_lasted(),
        }
    }

    fn is_a_new_load(&self, tried: usize) -> bool {
        let (slow, usual, requests) = (self.slow.load, self.usual.load, self.slow.samples.requests());
        // A queue that comes by chance grows with the root of the arrivals, and an overload's in step with them.
        let times_usual = if requests >= 20.0 { 3.0 } else { 5.0 };
        let is_overload = slow.open - usual.open >= (3.0 * requests).sqrt().max(times_usual * usual.open);
        // Arrivals come in bunches, as an agent's turns do, so they are worth less than their number.
        let is_surge = slow.surge_over(usual) >= 4.0 * beyond_chance(tried);
        requests >= LASTING_QUEUE
            || is_overload
            || is_surge
            || (self.has_more_callers() && 5 * self.slow.samples.len() >= tried)
    }

    /// Whether even the requests that found the server no busier than usual had the added wait. Then it is no queue.
    fn spares_none(&self, wait_ms: impl Fn(&Sample) -> Option<f64> + Copy, added_ms: f64) -> bool {
        let usual_open = self.usual.samples.median(|one| Some(one.open));
        let unhindered = only(&self.slow.samples, |one| Some(one.open) <= usual_open);
        let least_ms = unhindered.percentile(20, wait_ms).filter(|_| unhindered.len() >= MIN_LENGTH);
        least_ms >= Some(self.usual.samples.median(wait_ms).unwrap_or(0.0) + added_ms / 2.0)
    }

    /// Each part's share of the added time, with the largest first. What was measured is taken first. Then each cause
    /// that grew takes as much as its growth can explain.
    pub fn shares(&self) -> Vec<(Part, f64)> {
        let added_ms = self.added_ms().max(1e-9);
        let mut left_ms = added_ms;
        let mut shares: Vec<(Part, f64)> = Vec::new();
        let mut take = |part: Part, ms: f64| {
            let ms = ms.max(0.0).min(left_ms);
            left_ms -= ms;
            match shares.iter_mut().find(|(other, _)| *other == part) {
                Some((_, share)) => *share += ms / added_ms,
                None => shares.push((part, ms / added_ms)),
            }
        };
        let usual_ms = self.usual.samples.mean(|one| value(self.figure, one)).unwrap_or(0.0);
        let (steps, slowness) = self.step_growth();

        if self.figure == Figure::Itl {
            take(Part::Neighbours, self.added(|one| Some(one.itl_ms? - one.step_ms?)).unwrap_or(0.0));
            let step_ms = self.usual.samples.mean(|one| one.step_ms).unwrap_or(0.0);
            take(Part::Batches, step_ms * (steps / slowness - 1.0));
            take(Part::Steps, step_ms * (steps - steps / slowness));
        } else {
            take(Part::ModelLoad, self.added(|one| one.load_ms).unwrap_or(0.0));
            take(Part::Queue, self.added(|one| one.queue_ms).unwrap_or(0.0));
            let outside_ms = self.added(|one| one.outside_ms);
            if let Some(ms) = outside_ms {
                // llama.cpp's and Ollama's clocks leave out the queue.
                let is_hop = self.means(|one| one.queue_ms).is_some() || self.spares_none(|one| one.outside_ms, ms);
                take(if is_hop { Part::Hop } else { Part::Queue }, ms);
            }
            let prefill_ms = self.usual.samples.mean(|one| one.prefill_ms).unwrap_or(usual_ms);
            // Twice the prompt takes somewhat more than twice as long.
            let reading_ms = prefill_ms * (self.read_growth().powf(1.25) - 1.0);
            take(Part::Reading, reading_ms.min(self.added(|one| one.prefill_ms).unwrap_or(f64::MAX)));
            take(Part::Batches, usual_ms * (steps / slowness - 1.0));
            take(Part::Steps, usual_ms * (steps - steps / slowness));
            // With no timings from the server, a queue shows as more requests open. But any delay keeps more open.
            let is_busier = self.slow.load.open >= GROWN * self.usual.load.open;
            let is_queue = is_busier && !self.spares_none(|one| value(self.figure, one), added_ms);
            if outside_ms.is_none() && is_queue && (self.figure == Figure::Ttft || self.has_surge()) {
                take(Part::Queue, f64::MAX);
            }
        }
        take(Part::Unexplained, f64::MAX);
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares
    }

    /// More to read, or slower steps, make a queue by themselves. So a queue is the cause only if nothing else changed,
    /// or if more requests came and it took most of the time.
    pub fn why(&self) -> Why {
        let shares = self.shares();
        let share = |part| shares.iter().find(|(other, _)| *other == part).map_or(0.0, |&(_, share)| share);
        let of_load = of_load(&shares);
        let with_effects = |part| share(part) + if self.has_surge() { 0.0 } else { of_load };
        let (_, slowness) = self.step_growth();
        let is_reading = self.read_growth() > slowness && with_effects(Part::Reading) >= 0.3;
        if share(Part::ModelLoad) >= 0.5 {
            Why::ModelLoad
        } else if share(Part::Hop) >= 0.5 {
            Why::Hop
        } else if is_reading {
            self.why_more_reading()
        } else if slowness >= SLOWER && with_effects(Part::Steps) >= 0.3 {
            Why::SlowerSteps
        } else if of_load < 0.5 || (self.has_others_reading() && !self.has_surge()) {
            Why::Unexplained
        } else if share(Part::Queue) >= of_load / 2.0 {
            Why::Queue
        } else {
            Why::LargerBatches
        }
    }

    /// Whether the engines had more to read, though not for these requests.
    pub fn has_others_reading(&self) -> bool {
        self.slow.load.read.zip(self.usual.load.read).is_some_and(|(slow, usual)| slow >= 2.0 * usual)
    }

    /// Longer prompts lower the cached share too, so this goes by tokens: those added, and those no longer cached.
    fn why_more_reading(&self) -> Why {
        let cached = self.means(|one| Some(one.prompt? - one.read()?));
        let no_longer_cached = cached.map_or(0.0, |(slow, usual)| usual - slow);
        let is_longer = self.growth(|one| one.prompt) >= GROWN;
        if is_longer && self.added(|one| one.prompt) > Some(no_longer_cached) {
            Why::LongerPrompts
        } else if self.means(|one| one.read_share).is_some_and(|(slow, usual)| slow >= 1.25 * usual) {
            Why::ColderCache
        } else {
            Why::Unexplained
        }
    }
}
