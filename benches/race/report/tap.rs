//! The tap's targets.
//!
//! The kernel copies each packet in its sender's time, so the tap's own CPU is not all that it costs. The rest, and the
//! delay, are found against the direct connection of the same round.

use std::fmt::{self, Formatter};

use super::layout::{self, Figure};
use super::{Report, Row, find, number, table, verdict};
use crate::audit::Accuracy;
use crate::load::Load;
use crate::proxy::Kind;
use crate::stats;

const CPU_TIMES_NGINX: f64 = 0.35;
const DELAY_TIMES_NGINX: f64 = 0.5;
const TTFT_ERROR_MS: f64 = 1.0;
const KIB_A_STREAM: f64 = 8.0;

/// What was measured, in words, and whether that meets the target.
type Measured = (String, Option<bool>);

impl Report {
    pub(super) fn write_tap(&self, out: &mut Formatter) -> fmt::Result {
        let mut lines = Vec::new();
        for load in [Load::Usage, Load::Slow, Load::TenfoldRate] {
            let rows = self.rows(load);
            let (direct, nginx) = (find(&rows, Kind::None), find(&rows, Kind::Nginx));
            for tap in rows.iter().filter(|row| row.kind == Kind::Tap) {
                let failed = [Some(tap), direct, nginx].into_iter().flatten().any(Row::failed);
                let mut add = |figure: &str, target: String, (measured, met): Measured| {
                    let about = [format!("`{}`", load.name()), figure.to_owned(), tap.proxy.to_owned()];
                    lines.push([about, [measured, target, verdict(met, failed)]].concat());
                };
                match load {
                    Load::Usage => {
                        let target = |limit| format!("at most {limit} × nginx");
                        add(
                            "CPU an event with the sender's, µs",
                            target(CPU_TIMES_NGINX),
                            self.cpu(tap, direct, nginx),
                        );
                        add("Delay added at p50, µs", target(DELAY_TIMES_NGINX), self.delay(tap, direct, nginx));
                        let error = stats::percentile(&tap.errors(|accuracy| &accuracy.ttft_errors_ms), 0.99);
                        add(
                            "Error in TTFT at p99, ms",
                            format!("at most {TTFT_ERROR_MS}"),
                            within(error, TTFT_ERROR_MS),
                        );
                    }
                    Load::Slow => {
                        let measured = within(tap.median(layout::PER_STREAM), KIB_A_STREAM);
                        add(layout::PER_STREAM.title, format!("at most {KIB_A_STREAM}"), measured);
                    }
                    _ => add("Requests lost", "none, or counted".into(), losses(tap)),
                }
            }
        }
        table::write(out, "The tap's targets", &["Load", "Figure", "Tap", "Measured", "Target", "Result"], &lines)?;
        if !lines.is_empty() {
            writeln!(out, "The tap's idle RSS includes the kernel's ring of 16 MiB.\n")?;
        }
        Ok(())
    }

    fn cpu(&self, tap: &Row, direct: Option<&Row>, nginx: Option<&Row>) -> Measured {
        let senders = |round| tap.beyond(direct?, layout::SOCKETS, round);
        // A capture saves its sender nothing, so less than none is noise.
        let whole = |round| Some(tap.in_round(layout::CPU, round)? + senders(round)?.max(0.0));
        let times = self.each_round(|round| Some(whole(round)? / nginx?.in_round(layout::CPU, round)?));
        let times = stats::Ratio::of(&times);
        let (own, senders) = (number(tap.median(layout::CPU)), table::spread(&self.each_round(senders)));
        let words = format!("{own} and the sender's {senders}: {} × nginx", table::ratio(times));
        (words, times.map(|times| times.mean <= CPU_TIMES_NGINX))
    }

    /// A round's difference may be below zero, so these are medians and not a geometric mean.
    fn delay(&self, tap: &Row, direct: Option<&Row>, nginx: Option<&Row>) -> Measured {
        let [own, theirs] =
            [Some(tap), nginx].map(|row| self.each_round(|round| row?.beyond(direct?, layout::P50, round)));
        let both = stats::median(&own).zip(stats::median(&theirs));
        let words = format!("{}; nginx adds {}", table::spread(&own), table::spread(&theirs));
        (words, both.map(|(own, theirs)| own <= DELAY_TIMES_NGINX * theirs))
    }

    fn each_round(&self, value: impl Fn(u64) -> Option<f64>) -> Vec<f64> {
        (1..=self.rounds).filter_map(value).collect()
    }
}

impl Row<'_> {
    fn in_round(&self, figure: Figure, round: u64) -> Option<f64> {
        (figure.read)(&self.trials.iter().find(|trial| trial.round == round)?.figures)
    }

    fn beyond(&self, other: &Row, figure: Figure, round: u64) -> Option<f64> {
        Some(self.in_round(figure, round)? - other.in_round(figure, round)?)
    }
}

fn within(value: Option<f64>, limit: f64) -> Measured {
    (number(value), value.map(|value| value <= limit))
}

fn losses(tap: &Row) -> Measured {
    let lost = |each: &Accuracy| each.requests - each.ttft_errors_ms.len();
    let total = |read: &dyn Fn(&Accuracy) -> usize| table::count(tap.accuracies().map(read).sum());
    let words = format!(
        "{} of {} at {} events a second; {} are `unmeasured`, and `dropped_total` is {}",
        total(&lost),
        total(&|each| each.requests),
        number(tap.median(layout::RATE)),
        total(&|each| each.unmeasured),
        total(&|each| each.dropped),
    );
    (words, tap.accuracies().map(|each| lost(each) == 0 || each.dropped > 0).reduce(|all, met| all && met))
}
