//! Turns running totals into what was added since the last export.

use std::collections::HashMap;
use std::time::SystemTime;

use crate::metrics::{HistogramSnapshot, LabelSet, SeriesValue};

/// By the metric's name and the series' labels.
type SeriesTotals = HashMap<(String, LabelSet), SeriesValue>;

#[derive(Default)]
pub(super) struct Deltas {
    earlier: SeriesTotals,
    current: SeriesTotals,
}

impl Deltas {
    /// `None` if nothing was added. The result's `created` is when its interval began.
    pub fn since(
        &mut self,
        last_export: SystemTime,
        series: (String, LabelSet),
        total: SeriesValue,
    ) -> Option<SeriesValue> {
        use SeriesValue::{Counter, Histogram};
        let earlier = self.earlier.remove(&series);
        // A series that expired and came back has a new `created`, and all of its total is new.
        let added = match (&total, &earlier) {
            (Counter { value, created }, Some(Counter { value: before, created: then })) if created == then => {
                Counter { value: value - before, created: last_export }
            }
            (Histogram(now), Some(Histogram(before))) if now.created == before.created => {
                Histogram(HistogramSnapshot { created: last_export, ..difference(now, before) })
            }
            // One that is older than the last export was still 0 then.
            (Counter { value, created }, _) => Counter { value: *value, created: last_export.max(*created) },
            (Histogram(now), _) => {
                Histogram(HistogramSnapshot { created: last_export.max(now.created), ..now.clone() })
            }
            _ => total.clone(),
        };
        if matches!(added, Counter { value: 0.0, .. } | Histogram(HistogramSnapshot { count: 0, .. })) {
            // A sample's value reaches the sum just after its count, and that part must not be forgotten.
            self.current.extend(earlier.map(|earlier| (series, earlier)));
            return None;
        }
        self.current.insert(series, total);
        Some(added)
    }

    /// Forgets the series that this export did not have.
    pub fn end_export(&mut self) {
        self.earlier = std::mem::take(&mut self.current);
    }
}

fn difference(now: &HistogramSnapshot, before: &HistogramSnapshot) -> HistogramSnapshot {
    let mut added = now.clone();
    added.sum -= before.sum;
    added.count -= before.count;
    added.zero_count -= before.zero_count;
    for (bucket, earlier) in added.classic.iter_mut().zip(&before.classic) {
        bucket.cumulative_count -= earlier.cumulative_count;
    }
    for (index, count) in &mut added.native {
        if let Ok(position) = before.native.binary_search_by_key(index, |&(index, _)| index) {
            *count -= before.native[position].1;
        }
    }
    added.native.retain(|&(_, count)| count > 0);
    added
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn a_series_that_expired_and_came_back_starts_again_even_between_two_exports() {
        let at = |seconds| UNIX_EPOCH + Duration::from_secs(seconds);
        let mut deltas = Deltas::default();
        let mut export = |last_export, value, created| {
            let total = SeriesValue::Counter { value, created: at(created) };
            let added = deltas.since(at(last_export), ("requests".into(), Vec::new()), total);
            deltas.end_export();
            let SeriesValue::Counter { value, created } = added? else { panic!() };
            Some((value, created))
        };
        assert_eq!(export(0, 5.0, 1), Some((5.0, at(1))));
        assert_eq!(export(10, 5.0, 1), None);
        assert_eq!(export(20, 7.0, 1), Some((2.0, at(20))));
        assert_eq!(export(30, 9.0, 35), Some((9.0, at(35))));
        deltas.end_export();
        assert!(deltas.earlier.is_empty());
    }

    #[test]
    fn the_first_count_of_an_old_series_belongs_to_the_last_interval_alone() {
        let last_export = UNIX_EPOCH + Duration::from_secs(3600);
        let total = SeriesValue::Counter { value: 1.0, created: UNIX_EPOCH };
        let added = Deltas::default().since(last_export, ("errors".into(), Vec::new()), total);
        assert!(matches!(added, Some(SeriesValue::Counter { value: 1.0, created }) if created == last_export));
    }
}
