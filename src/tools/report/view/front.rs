//! What a log from further out shows of the hops between.

use super::cells::time;
use crate::support::text::counted;
use crate::tools::report::front::Front;
use crate::tools::show::{Page, stats_row, stats_table};

pub fn sentence(front: &Front) -> String {
    let mut requests = counted(front.requests, "request");
    if front.sampled + front.without_id < front.requests {
        requests = format!("a sample of {} from its {requests}", front.sampled);
    } else {
        requests = format!("its {requests}");
    }
    let mut text = match front.matched {
        0 => format!("Front: none of {requests} matched, so the hops between can't be judged."),
        matched if is_little(front) => format!("Front: only {matched} of {requests} matched."),
        matched => format!("Front: {matched} of {requests} matched."),
    };
    let added = [("TTFT", front.added_ttft_ms), ("E2EL", front.added_e2el_ms)].into_iter();
    let added = added.filter(|(_, stats)| stats.count > 0);
    let added: Vec<String> =
        added.map(|(name, stats)| format!("{} to {name} (p95 {})", time(stats.p50), time(stats.p95))).collect();
    if !added.is_empty() {
        text += &format!(" At p50, the hops between add {}.", added.join(" and "));
        text += match front.buffers {
            Some(true) => " They buffer streams.",
            Some(false) => " They don't buffer.",
            None => " Too few streams matched to tell whether they buffer.",
        };
    }
    if is_little(front) {
        text += if front.without_id * 2 > front.requests {
            " Most have no response id or trace id. Have the clients send a traceparent header."
        } else {
            " Give the outer log as --front, and every replica's log of the same time. A gateway that rewrites \
             response ids must pass on a traceparent header."
        };
    }
    if !front.input.warnings.is_empty() {
        text += &format!(" {}", front.input.describe());
    }
    text
}

fn is_little(front: &Front) -> bool {
    front.matched * 2 < front.sampled.max(1) || front.without_id * 2 > front.requests
}

pub fn section(page: &mut Page, front: &Front) {
    if front.timed == 0 {
        return;
    }
    page.heading("Hop by hop");
    let mut table = stats_table("Added by the hops");
    stats_row(&mut table, "to TTFT, ms", &front.added_ttft_ms);
    stats_row(&mut table, "to E2EL, ms", &front.added_e2el_ms);
    page.table(table);
}
