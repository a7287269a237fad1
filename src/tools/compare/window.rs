//! What one process's counters grew by between two scrapes.
//!
//! A reset shows as a counter that fell, or as another start time. llama.cpp and TGI give no start time, so their restart
//! goes unseen once their counters catch up. So do the counts of a proxy's series that grew and expired in between.

use super::scrape::{PROXY_PREFIX, ParsedScrape, SeriesLabels, is_cumulative};

#[derive(Debug)]
pub struct Window {
    /// Without one, the window opens when the process started.
    pub(super) before: Option<ParsedScrape>,
    pub(super) after: ParsedScrape,
    /// What shows that counting began anew in between.
    pub(super) reset: Option<String>,
}

impl Window {
    pub fn new(mut before: Option<ParsedScrape>, after: ParsedScrape) -> Self {
        if let Some(before) = &mut before {
            remove_expired_series(before, &after);
        }
        Self { reset: before.as_ref().and_then(|before| find_reset(before, &after)), before, after }
    }

    pub(super) fn select<'a>(&'a self, prefix: &'static str, model: Option<(&'a str, &'a str)>) -> Selection<'a> {
        Selection { window: self, prefix, model }
    }
}

fn start_time(scrape: &ParsedScrape) -> Option<f64> {
    scrape.metrics.get("process_start_time_seconds")?.values().next().copied()
}

/// A series that is gone usually means a restart, but the proxy also lets idle series expire. So if both scrapes
/// have a start time, that alone tells of a restart.
fn remove_expired_series(before: &mut ParsedScrape, after: &ParsedScrape) {
    if start_time(before).is_none() || start_time(after).is_none() {
        return;
    }
    for (name, series) in before.metrics.iter_mut().filter(|(name, _)| name.starts_with(PROXY_PREFIX)) {
        series.retain(|labels, _| after.metrics.get(name).is_some_and(|now| now.contains_key(labels)));
    }
}

fn find_reset(before: &ParsedScrape, after: &ParsedScrape) -> Option<String> {
    // The start time is derived from the boot time, which wavers by a second.
    let restarted =
        start_time(before).zip(start_time(after)).is_some_and(|(earlier, later)| (later - earlier).abs() > 2.0);
    let mut cumulative = before.metrics.iter().filter(|(name, _)| is_cumulative(name));
    let fallen = cumulative.find_map(|(name, series)| {
        series.iter().find_map(|(labels, &earlier)| match after.metrics.get(name).and_then(|now| now.get(labels)) {
            Some(&later) if later < earlier => Some(format!("{name} fell from {earlier} to {later}")),
            None if earlier > 0.0 => Some(format!("a series of {name} is gone")),
            _ => None,
        })
    });
    fallen.or_else(|| restarted.then(|| "its process has another start time".into()))
}

/// A window's metrics of one prefix, and perhaps of one model, summed over their other labels.
pub(super) struct Selection<'a> {
    pub window: &'a Window,
    prefix: &'static str,
    /// A label's name and value.
    pub model: Option<(&'a str, &'a str)>,
}

/// Says by its labels whether a series counts.
pub(super) type SeriesFilter<'a> = &'a dyn Fn(&SeriesLabels) -> bool;
pub(super) const ALL: SeriesFilter<'static> = &|_| true;

pub(super) fn is_any(labels: &SeriesLabels, name: &str, values: &[&str]) -> bool {
    labels.get(name).is_some_and(|value| values.contains(&value.as_str()))
}

impl<'a> Selection<'a> {
    fn series(
        &self,
        scrape: &'a ParsedScrape,
        name: &str,
    ) -> Option<impl Iterator<Item = (&'a SeriesLabels, f64)> + use<'a>> {
        let series = scrape.metrics.get(&format!("{}{name}", self.prefix))?;
        let model = self.model;
        let series = series.iter().map(|(labels, &value)| (labels, value));
        Some(series.filter(move |(labels, _)| model.is_none_or(|(label, model)| is_any(labels, label, &[model]))))
    }

    fn sum(&self, scrape: &'a ParsedScrape, name: &str, keep: SeriesFilter<'_>) -> Option<f64> {
        Some(self.series(scrape, name)?.filter(|(labels, _)| keep(labels)).fold(0.0, |sum, (_, value)| sum + value))
    }

    /// `None` if there is no such metric. After a reset, this is the growth since then.
    pub fn growth(&self, name: &str, keep: SeriesFilter<'_>) -> Option<f64> {
        let before = match &self.window.before {
            Some(scrape) if self.window.reset.is_none() => self.sum(scrape, name, keep).unwrap_or(0.0),
            _ => 0.0,
        };
        Some(self.sum(&self.window.after, name, keep)? - before)
    }

    /// The growth of a counter whose series appear only with their first count, so that a missing one means none.
    pub fn count(&self, name: &str, keep: SeriesFilter<'_>) -> f64 {
        self.growth(name, keep).unwrap_or(0.0)
    }

    /// A gauge as the window opened, plus the same as it closed.
    pub fn at_both_ends(&self, name: &str) -> f64 {
        let scrapes = self.window.before.iter().chain([&self.window.after]);
        scrapes.filter_map(|scrape| self.sum(scrape, name, ALL)).fold(0.0, |sum, value| sum + value)
    }

    pub fn has_label(&self, name: &str, label: &str) -> bool {
        self.series(&self.window.after, name).into_iter().flatten().any(|(labels, _)| labels.contains_key(label))
    }

    /// How many values this label has, in any of the scrape's metrics.
    pub fn label_value_count(&self, label: &str) -> usize {
        self.window.after.label_values(label).len()
    }

    pub fn histogram(&self, name: &str, keep: SeriesFilter<'_>) -> Option<ScrapedHistogram> {
        // `1` and `1.0` are the same edge.
        let edge = |labels: &SeriesLabels| labels.get("le")?.parse::<f64>().ok().filter(|edge| edge.is_finite());
        let bucket = format!("{name}_bucket");
        let series = self.series(&self.window.after, &bucket).into_iter().flatten();
        let mut edges: Vec<f64> = series.filter_map(|(labels, _)| edge(labels)).collect();
        edges.sort_by(f64::total_cmp);
        edges.dedup();
        let within = |le| Some((le, self.growth(&bucket, &|labels| edge(labels) == Some(le) && keep(labels))?));
        Some(ScrapedHistogram {
            count: self.growth(&format!("{name}_count"), keep)?,
            seconds: self.growth(&format!("{name}_sum"), keep)?,
            buckets: edges.into_iter().filter_map(within).collect(),
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct ScrapedHistogram {
    pub count: f64,
    pub seconds: f64,
    /// Each edge in seconds, and the samples at or below it.
    pub buckets: Vec<(f64, f64)>,
}

impl ScrapedHistogram {
    /// The samples of both, at the edges that both have.
    pub fn merged(self, other: Self) -> Self {
        let add = |&(le, within): &(f64, f64)| {
            let (_, others) = other.buckets.iter().find(|(edge, _)| *edge == le)?;
            Some((le, within + others))
        };
        let buckets = self.buckets.iter().filter_map(add).collect();
        Self { count: self.count + other.count, seconds: self.seconds + other.seconds, buckets }
    }
}
