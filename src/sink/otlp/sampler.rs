//! Which requests get a span.

use strum::{EnumString, VariantNames};

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum SamplerName {
    AlwaysOn,
    AlwaysOff,
    Traceidratio,
    ParentbasedAlwaysOn,
    ParentbasedAlwaysOff,
    ParentbasedTraceidratio,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampler {
    follows_parent: bool,
    ratio: f64,
}

impl Sampler {
    /// `ratio` is called only for a sampler that has one.
    pub fn new(name: SamplerName, ratio: impl FnOnce() -> f64) -> Self {
        use SamplerName::*;
        let ratio = match name {
            AlwaysOn | ParentbasedAlwaysOn => 1.0,
            AlwaysOff | ParentbasedAlwaysOff => 0.0,
            Traceidratio | ParentbasedTraceidratio => ratio(),
        };
        Self { follows_parent: !matches!(name, AlwaysOn | AlwaysOff | Traceidratio), ratio }
    }

    /// OpenTelemetry's SDKs go by the id's low half too, so that services with one ratio keep the same traces.
    pub fn samples(self, trace_id: u128, is_parent_sampled: Option<bool>) -> bool {
        match is_parent_sampled {
            Some(is_sampled) if self.follows_parent => is_sampled,
            _ => u128::from(trace_id as u64) < (self.ratio * 2f64.powi(64)) as u128,
        }
    }
}
