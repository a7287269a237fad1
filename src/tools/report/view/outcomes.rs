//! How requests ended, and whether they met the SLO.

use crate::record::share;
use crate::support::text::percent;
use crate::tools::report::goodput::Goodput;
use crate::tools::report::outcomes::OutcomeCounts;
use crate::tools::show::{Page, Table};

pub fn outcomes(page: &mut Page, counts: &OutcomeCounts) {
    let mut outcomes: Vec<(&String, &u64)> = counts.0.iter().collect();
    outcomes.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let mut table = Table::new(["Outcome", "requests", "share"]);
    for (name, &count) in outcomes {
        table.row([name.clone(), count.to_string(), percent(share(count as f64, counts.total() as f64))]);
    }
    page.table(table);
}

pub fn goodput(page: &mut Page, slo: Option<Goodput>) {
    let Some(slo) = slo else { return };
    let share = percent(slo.good_share);
    page.paragraph(format!("SLO: {} good ({share}), {} slow, {} failed.", slo.good, slo.slow, slo.failed));
}
