//! When, and for whom, something befell more requests than it does in a healthy log.

use super::cohort::{Who, cohorts};
use super::detector::{MIN_LENGTH, Series, beyond_chance, evidence_above, stretches};
use super::finding::{Figure, Finding, Kind};
use super::sample::Sample;
use super::statistics::{Samples, only, span};
use super::wording::count;
use crate::record::Period;

const MAX_SPELLS: usize = 8;

#[derive(Debug)]
pub struct Spell<'a> {
    pub who: Who<'a>,
    pub period: Period,
    /// Their requests at that time, and those of them that it befell.
    pub all: Vec<&'a Sample>,
    pub hit: Vec<&'a Sample>,
    evidence: f64,
}

impl<'a> Spell<'a> {
    fn of(who: Who<'a>, all: Vec<&'a Sample>, is_hit: impl Fn(&Sample) -> bool, healthy_share: f64) -> Self {
        let hit = only(&all, &is_hit);
        let events = hit.len() as f64;
        let evidence = evidence_above(healthy_share, events, events / all.share(is_hit).max(1e-9));
        Self { who, period: span(hit.iter().map(|one| one.period)), all, hit, evidence }
    }

    /// `12 of 40 requests on r2`. A sample favours trouble, so it may hold too few others to count them.
    pub fn how_many(&self, noun: &str) -> String {
        let (hit, who) = (count(self.hit.requests(), self.hit.are_exact()), self.who.phrase());
        if self.all.are_exact() && self.hit.len() < self.all.len() {
            format!("{hit} of {} {noun}{who}", count(self.all.requests(), true))
        } else if self.all.len() >= self.hit.len() + 30 {
            format!("{hit} {noun}{who} ({:.0}%)", 100.0 * self.hit.requests() / self.all.requests())
        } else {
            format!("{hit} {noun}{who}")
        }
    }

    pub fn finding(&self, kind: Kind, figure: Figure, text: String) -> Finding {
        let mut finding = Finding::new(kind, figure, self.period, text);
        self.who.mark(&mut finding);
        finding.with(serde_json::json!({ "requests": self.hit.requests().round() as u64 }))
    }
}

/// Up to `healthy_share` of the requests may be hit without a word.
pub fn spells<'a>(samples: &[&'a Sample], is_hit: impl Fn(&Sample) -> bool, healthy_share: f64) -> Vec<Spell<'a>> {
    if !samples.iter().any(|one| is_hit(one)) {
        return Vec::new();
    }
    let mut found = Vec::new();
    for (who, cohort) in cohorts(samples) {
        let events: Vec<f64> = cohort.iter().map(|one| f64::from(is_hit(one))).collect();
        let mut rest: Vec<Option<&Sample>> = cohort.iter().copied().map(Some).collect();
        for stretch in stretches(&events, Series::Events, samples.len()) {
            let all = rest[stretch.range].iter_mut().filter_map(Option::take).collect();
            found.push(Spell::of(who, all, &is_hit, healthy_share));
        }
        // A log may be bad from its start to its end.
        found.push(Spell::of(who, rest.into_iter().flatten().collect(), &is_hit, healthy_share));
    }
    found.retain(|spell| {
        let is_many = spell.hit.len() >= MIN_LENGTH || spell.hit.len() == samples.len();
        is_many && spell.evidence >= beyond_chance(samples.len())
    });

    // A spell shows in every group that it touches, and most clearly in the one that it is about.
    found.sort_by(|a, b| b.evidence.total_cmp(&a.evidence));
    let mut kept: Vec<Spell> = Vec::new();
    for spell in found {
        let is_told = |one: &Sample| kept.iter().any(|told| told.who.has(one) && told.period.overlaps(one.period));
        let untold = Spell::of(spell.who, only(&spell.all, |one| !is_told(one)), &is_hit, healthy_share);
        if kept.is_empty()
            || (2 * untold.hit.len() > spell.hit.len() && untold.evidence >= beyond_chance(samples.len()))
        {
            kept.push(spell);
        }
        if kept.len() == MAX_SPELLS {
            break;
        }
    }
    kept
}
