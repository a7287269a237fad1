//! Which histograms are kept, and with which classic edges.

use std::sync::Arc;

use super::catalog::HISTOGRAMS;
use super::histogram::BucketLayout;
use super::settings::{MetricsDetail, MetricsSettings};

/// One for each entry of `HISTOGRAMS`, or `None` if it is left out.
pub(super) type BucketLayouts = [Option<Arc<BucketLayout>>; HISTOGRAMS.len()];

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a histogram; use one of {names}", names = histogram_names())]
pub struct UnknownHistogram(String);

fn histogram_names() -> String {
    HISTOGRAMS.iter().map(|spec| spec.name).collect::<Vec<_>>().join(", ")
}

/// A histogram that `--buckets` names has those edges, even one that would have been left out.
pub(super) fn layouts(settings: &MetricsSettings) -> Result<BucketLayouts, UnknownHistogram> {
    let mut edges: [_; HISTOGRAMS.len()] = std::array::from_fn(|index| match settings.detail {
        MetricsDetail::Full => Some(HISTOGRAMS[index].edges),
        MetricsDetail::Compact => HISTOGRAMS[index].compact_edges,
    });
    for buckets in &settings.buckets {
        edges[histogram_named(&buckets.metric)?] = Some(&buckets.edges);
    }
    Ok(edges.map(|edges| Some(Arc::new(BucketLayout::new(edges?)))))
}

/// Its index in `HISTOGRAMS`. The prefix and `_seconds` may be left out.
fn histogram_named(name: &str) -> Result<usize, UnknownHistogram> {
    let short = name.strip_prefix("streamgauge_").unwrap_or(name);
    let index =
        HISTOGRAMS.iter().position(|spec| spec.name == short || spec.name.strip_suffix("_seconds") == Some(short));
    index.ok_or_else(|| UnknownHistogram(name.into()))
}
