//! For whom: everyone, or the requests of one model, replica or label.

use std::collections::BTreeMap;

use super::detector::MIN_LENGTH;
use super::finding::Finding;
use super::sample::Sample;
use super::statistics::Samples;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Who<'a> {
    Everyone,
    Model(&'a str),
    Replica(&'a str),
    Label(&'a str, &'a str),
}

impl<'a> Who<'a> {
    fn all_of(sample: &'a Sample) -> impl Iterator<Item = Self> {
        let labels = sample.names.labels.iter().map(|(name, value)| Self::Label(name, value));
        [Self::Model(&sample.names.model)]
            .into_iter()
            .chain(sample.names.replica.as_deref().map(Self::Replica))
            .chain(labels)
    }

    pub fn has(self, sample: &Sample) -> bool {
        self == Self::Everyone || Who::all_of(sample).any(|who| who == self)
    }

    /// Whether no request can be of both.
    pub fn excludes(self, other: Self) -> bool {
        match (self, other) {
            (Self::Model(a), Self::Model(b)) | (Self::Replica(a), Self::Replica(b)) => a != b,
            (Self::Label(name, a), Self::Label(other_name, b)) => name == other_name && a != b,
            _ => false,
        }
    }

    pub fn mark(self, finding: &mut Finding) {
        match self {
            Self::Everyone => {}
            Self::Model(model) => finding.model = Some(model.into()),
            Self::Replica(instance) => finding.instance = Some(instance.into()),
            Self::Label(name, value) => drop(finding.labels.insert(name.into(), value.into())),
        }
    }

    /// To follow "requests": ` to llama`, ` on r2` or ` from team chat`.
    pub fn phrase(self) -> String {
        match self {
            Self::Everyone => String::new(),
            Self::Model(model) => format!(" to {model}"),
            Self::Replica(instance) => format!(" on {instance}"),
            Self::Label(name, value) => format!(" from {name} {value}"),
        }
    }
}

/// Everyone, and then each smaller group that has enough requests to judge. Each keeps the order of `samples`.
pub fn cohorts<'a>(samples: &[&'a Sample]) -> Vec<(Who<'a>, Vec<&'a Sample>)> {
    let mut groups: BTreeMap<Who, Vec<&Sample>> = BTreeMap::new();
    for &sample in samples {
        Who::all_of(sample).for_each(|who| groups.entry(who).or_default().push(sample));
    }
    groups.retain(|_, group| (MIN_LENGTH..samples.len()).contains(&group.len()));
    [(Who::Everyone, samples.to_vec())].into_iter().chain(groups).collect()
}

/// The models, replicas and labels that each have nine tenths of this amount.
pub fn mostly<'a>(samples: &[&'a Sample], amount: impl Fn(&Sample) -> f64) -> Vec<Who<'a>> {
    let mut sums: BTreeMap<Who, f64> = BTreeMap::new();
    for &sample in samples {
        Who::all_of(sample).for_each(|who| *sums.entry(who).or_default() += sample.weight * amount(sample));
    }
    let total = samples.sum(amount);
    sums.into_iter().filter(|&(_, sum)| sum > 0.0 && sum >= 0.9 * total).map(|(who, _)| who).collect()
}

pub fn grouped<'a, K: Ord>(samples: &[&'a Sample], key: impl Fn(&'a Sample) -> K) -> BTreeMap<K, Vec<&'a Sample>> {
    let mut groups: BTreeMap<K, Vec<&Sample>> = BTreeMap::new();
    for &sample in samples {
        groups.entry(key(sample)).or_default().push(sample);
    }
    groups
}
