//! The results, as Markdown when displayed and as raw JSON when serialised.

mod layout;
mod table;
mod tap;

use std::fmt::{self, Display, Formatter};
use std::fs;

use clap::ValueEnum;
use serde::Serialize;

use self::layout::{Bound, Column, Figure};
pub use self::table::number;
use crate::audit::{Accuracy, Wait};
use crate::load::Load;
use crate::options::Options;
use crate::proxy::{Entrant, Kind, WITH_OTLP};
use crate::stats::{self, Ratio};
use crate::trial::Trial;

/// Ends the name of an entrant that has a second core.
pub const TWO_THREADS: &str = ", two threads";

/// A side that uses this much of its core, in percent, has no time to spare.
const SATURATED: f64 = 95.0;

/// The most that other work may take of a core, in percent, before the report warns of it.
const QUIET: f64 = 10.0;

/// An error or a lateness above this, in milliseconds, is in the tail.
const TAIL_MS: f64 = 1.0;

#[derive(Serialize)]
pub struct Report {
    machine: String,
    versions: Vec<String>,
    rounds: u64,
    seconds: u64,
    second_core_is_shared: bool,
    skipped: Vec<String>,
    pub trials: Vec<Trial>,
}

/// The trials of one proxy under one load.
struct Row<'a> {
    proxy: &'a str,
    kind: Kind,
    trials: Vec<&'a Trial>,
}

impl Row<'_> {
    fn values(&self, figure: Figure) -> Vec<f64> {
        let trials = self.trials.iter();
        (trials.filter_map(|trial| (figure.read)(&trial.figures))).collect()
    }

    fn median(&self, figure: Figure) -> Option<f64> {
        stats::median(&self.values(figure))
    }

    /// Pairs the trials by round, since trials that ran together had the same machine.
    fn times(&self, other: Option<&Row>, figure: Figure) -> Option<Ratio> {
        let ratio = |trial: &&Trial| {
            let theirs = other?.trials.iter().find(|theirs| theirs.round == trial.round)?;
            Some((figure.read)(&trial.figures)? / (figure.read)(&theirs.figures)?)
        };
        Ratio::of(&self.trials.iter().filter_map(ratio).collect::<Vec<_>>())
    }

    fn is_saturated(&self, busy: Figure) -> bool {
        self.median(busy).is_some_and(|busy| busy >= SATURATED)
    }

    fn failed(&self) -> bool {
        self.trials.iter().any(|trial| !trial.faults.is_empty())
    }

    fn cell(&self, column: Column, rows: &[Row]) -> String {
        match column {
            Column::Spread(figure) => table::spread(&self.values(figure)),
            Column::TimesNginx(figure) => table::ratio(self.times(find(rows, Kind::Nginx), figure)),
            Column::TimesOneThread(figure) => {
                let name = self.proxy.trim_end_matches(TWO_THREADS);
                table::ratio(self.times(rows.iter().find(|row| row.proxy == name), figure))
            }
            Column::AddedTtft => {
                let direct = find(rows, Kind::None).and_then(|row| row.median(layout::TRANSIT));
                let both = self.median(layout::TRANSIT).zip(direct);
                number(both.map(|(proxied, direct)| proxied - direct))
            }
            Column::Limit => match (self.is_saturated(layout::LOAD_BUSY), self.is_saturated(layout::PROXY_BUSY)) {
                (true, true) => "both",
                (true, false) => "the load",
                (false, true) => "the proxy",
                (false, false) => "unclear",
            }
            .to_owned(),
        }
    }

    /// The absolute errors of every request in every round.
    fn errors(&self, read: fn(&Accuracy) -> &Vec<f64>) -> Vec<f64> {
        let errors = self.accuracies().flat_map(read);
        errors.map(|error| error.abs()).collect()
    }

    fn accuracies(&self) -> impl Iterator<Item = &Accuracy> {
        (self.trials.iter()).filter_map(|trial| trial.accuracy.as_ref())
    }
}

fn find<'a>(rows: &'a [Row], kind: Kind) -> Option<&'a Row<'a>> {
    rows.iter().find(|row| row.kind == kind)
}

fn share_in_tail(values: &[f64]) -> String {
    if values.is_empty() {
        return number(None);
    }
    let in_tail = values.iter().filter(|&&value| value > TAIL_MS).count();
    format!("{} of {}", table::count(in_tail), table::count(values.len()))
}

fn verdict(met: Option<bool>, failed: bool) -> String {
    match met {
        _ if failed => "**a check failed**",
        Some(true) => "met",
        Some(false) => "**missed**",
        None => "not measured",
    }
    .to_owned()
}

impl Report {
    pub fn new(options: &Options, entrants: &[Entrant], skipped: Vec<String>) -> Self {
        let version = |entrant: &Entrant| Some(format!("{} {}", entrant.name, entrant.version()?));
        Self {
            machine: machine(),
            versions: entrants.iter().filter_map(version).collect(),
            rounds: options.rounds,
            seconds: options.seconds,
            second_core_is_shared: options.second_cpu() == options.load_cpu,
            skipped,
            trials: Vec::new(),
        }
    }

    fn rows(&self, load: Load) -> Vec<Row<'_>> {
        let mut rows: Vec<Row> = Vec::new();
        for trial in self.trials.iter().filter(|trial| trial.load == load) {
            match rows.iter_mut().find(|row| row.proxy == trial.proxy) {
                Some(row) => row.trials.push(trial),
                None => rows.push(Row { proxy: &trial.proxy, kind: trial.kind, trials: vec![trial] }),
            }
        }
        rows
    }

    fn streamgauge_rows(&self, load: Load) -> impl Iterator<Item = Row<'_>> {
        (self.rows(load).into_iter()).filter(|row| row.kind == Kind::Streamgauge)
    }

    fn write_load(&self, out: &mut Formatter, load: Load) -> fmt::Result {
        let (rows, columns) = (self.rows(load), layout::columns(load));
        let mut titles = vec!["Proxy"];
        titles.extend(columns.iter().map(|column| column.title()));
        let lines = rows.iter().map(|row| {
            let mark = if row.failed() { " (**failed**)" } else { "" };
            let mut cells = vec![format!("{}{mark}", row.proxy)];
            cells.extend(columns.iter().map(|&column| row.cell(column, &rows)));
            cells
        });
        let heading = format!("`{}`: {}", load.name(), load.description());
        table::write(out, &heading, &titles, &lines.collect::<Vec<_>>())?;
        if find(&rows, Kind::Litellm).is_some() {
            writeln!(
                out,
                "LiteLLM runs one round. It rewrites events, so only their text was checked. Its figures are for the \
                 events that it delivered while measured; its open streams were then abandoned.\n"
            )?;
        }
        if load == Load::SecondCore && self.second_core_is_shared && !rows.is_empty() {
            writeln!(out, "The second thread shares its core with the load.\n")?;
        }
        Ok(())
    }

    fn write_tokenizers(&self, out: &mut Formatter) -> fmt::Result {
        let mut lines = Vec::new();
        for load in [Load::Usage, Load::Tokenizer, Load::LargeTokenizer] {
            let tokenizer = load.traffic().tokenizer.unwrap_or("none");
            for row in self.streamgauge_rows(load) {
                let mut cells = vec![row.proxy.to_owned(), tokenizer.to_owned()];
                cells.extend(layout::FOOTPRINT.map(|figure| table::spread(&row.values(figure))));
                lines.push(cells);
            }
        }
        let mut titles = vec!["Proxy", "Tokenizer"];
        titles.extend(layout::FOOTPRINT.map(|figure| figure.title));
        table::write(out, "Start time and memory, by tokenizer", &titles, &lines)
    }

    fn write_scaling(&self, out: &mut Formatter) -> fmt::Result {
        let mut lines = Vec::new();
        for (load, usual) in layout::TENFOLD {
            for (row, base) in self.streamgauge_rows(load).zip(self.streamgauge_rows(usual)) {
                let mut cells = vec![row.proxy.to_owned(), format!("`{}` over `{}`", load.name(), usual.name())];
                cells.extend(layout::COSTS.map(|figure| table::ratio(row.times(Some(&base), figure))));
                lines.push(cells);
            }
        }
        let titles = [&["Proxy", "Loads"][..], &layout::COSTS.map(|figure| figure.title)].concat();
        table::write(out, "Ten times as much: each cost as a multiple of the usual", &titles, &lines)
    }

    fn write_otlp(&self, out: &mut Formatter) -> fmt::Result {
        let mut lines = Vec::new();
        for &load in Load::value_variants() {
            for row in self.streamgauge_rows(load) {
                let Some(name) = row.proxy.strip_suffix(WITH_OTLP) else { continue };
                let without = self.streamgauge_rows(load).find(|row| row.proxy == name);
                let times = table::ratio(row.times(without.as_ref(), layout::CPU));
                lines.push(vec![name.to_owned(), format!("`{}`", load.name()), times]);
            }
        }
        table::write(out, "With OTLP: CPU as a multiple of that without", &["Proxy", "Load", layout::CPU.title], &lines)
    }

    fn write_accuracy(&self, out: &mut Formatter) -> fmt::Result {
        let mut lines = Vec::new();
        for (load, limit) in layout::ACCURACY {
            let traffic = load.traffic();
            for row in self.streamgauge_rows(load) {
                let requests: usize = row.accuracies().map(|each| each.requests).sum();
                let exact: usize = row.accuracies().map(|each| each.exact_token_counts).sum();
                let errors = [
                    row.errors(|accuracy| &accuracy.ttft_errors_ms),
                    row.errors(|accuracy| &accuracy.itl_errors_ms),
                    row.errors(|accuracy| &accuracy.e2el_errors_ms),
                ];
                let mut cells = vec![
                    row.proxy.to_owned(),
                    table::count(traffic.streams),
                    traffic.tokenizer.map_or("usage", |_| "tokenizer").into(),
                    format!("{} of {}", table::count(exact), table::count(requests)),
                ];
                cells.extend(errors.iter().map(|errors| table::tail(errors)));
                let p99s = errors.iter().filter_map(|all| stats::percentile(all, 0.99));
                let worst = p99s.reduce(f64::max);
                cells.push(limit.map_or("none".to_owned(), |limit| {
                    let verdict = verdict(worst.map(|worst| worst <= limit), row.failed());
                    format!("p99 at most {limit}: {verdict}")
                }));
                lines.push(cells);
            }
        }
        let heading = "Against the truth: absolute error in ms, p50 / p99 / max";
        let about = ["Proxy", "Streams", "Counted by", "Exact token counts"];
        let titles = [about, ["TTFT", "ITL", "E2EL", "Target"]].concat();
        table::write(out, heading, &titles, &lines)
    }

    /// A record's added delay is its longest wait, which need not be its first or last token's. So it is
    /// the most that waiting can explain, and what is left of an error is the least that it can't.
    fn write_waits(&self, out: &mut Formatter) -> fmt::Result {
        let mut lines = Vec::new();
        for (load, _) in layout::ACCURACY {
            for row in self.streamgauge_rows(load) {
                let waits: Vec<&Wait> = row.accuracies().flat_map(|each| &each.waits).collect();
                let delays: Vec<f64> = waits.iter().map(|wait| wait.added_delay_ms).collect();
                let errors: Vec<f64> = waits.iter().map(|wait| wait.error_ms).collect();
                let left: Vec<f64> = waits.iter().map(|wait| (wait.error_ms - wait.added_delay_ms).max(0.0)).collect();
                lines.push(vec![
                    format!("`{}`", load.name()),
                    row.proxy.to_owned(),
                    table::tail(&delays),
                    table::tail(&errors),
                    share_in_tail(&errors),
                    table::tail(&left),
                    share_in_tail(&left),
                    table::spread(&row.values(layout::STEAL)),
                ]);
            }
        }
        let over = format!("Over {TAIL_MS} ms");
        let heading = "How much of the error is waiting in or for the proxy: ms, p50 / p99 / max";
        let titles = [
            "Load",
            "Proxy",
            "Added delay",
            "Error in TTFT or E2EL",
            &over,
            "Less the added delay",
            &over,
            layout::STEAL.title,
        ];
        table::write(out, heading, &titles, &lines)
    }

    fn write_lateness(&self, out: &mut Formatter) -> fmt::Result {
        let mut lines = Vec::new();
        for (load, _) in layout::ACCURACY {
            if let Some(row) = find(&self.rows(load), Kind::None) {
                let lateness: Vec<f64> = row.trials.iter().flat_map(|trial| &trial.lateness_ms).copied().collect();
                lines.push(vec![
                    format!("`{}`", load.name()),
                    table::tail(&lateness),
                    share_in_tail(&lateness),
                    table::spread(&row.values(layout::STEAL)),
                ]);
            }
        }
        let heading = "The proxy's core with no proxy on it: how late a sleep of 1 ms ends, p50 / p99 / max";
        let titles = ["Load", "Lateness, ms", &format!("Over {TAIL_MS} ms"), layout::STEAL.title];
        table::write(out, heading, &titles, &lines)
    }

    fn write_targets(&self, out: &mut Formatter) -> fmt::Result {
        let mut lines = Vec::new();
        for (load, figure, bound) in layout::TARGETS {
            let rows = self.rows(load);
            let nginx = find(&rows, Kind::Nginx);
            for row in rows.iter().filter(|row| row.kind == Kind::Streamgauge) {
                let (value, times) = (row.median(figure), row.times(nginx, figure));
                let (target, met) = match bound {
                    Bound::Max(limit) => (format!("at most {limit}"), value.map(|v| v <= limit)),
                    Bound::MaxTimesNginx(limit) => {
                        (format!("at most {limit} × nginx"), times.map(|times| times.mean <= limit))
                    }
                    Bound::MinTimesNginx(limit) => {
                        (format!("at least {limit} × nginx"), times.map(|times| times.mean >= limit))
                    }
                };
                let mut result = verdict(met, row.failed() || nginx.is_some_and(Row::failed));
                if let Bound::MaxTimesNginx(limit) | Bound::MinTimesNginx(limit) = bound
                    && let Some((low, high)) = times.and_then(|times| times.interval)
                    && (low..=high).contains(&limit)
                {
                    result += ", but the interval holds the target";
                }
                let had_time_to_spare = |row: &Row| !row.is_saturated(layout::PROXY_BUSY);
                if matches!(bound, Bound::MinTimesNginx(_)) && nginx.is_some_and(had_time_to_spare) {
                    result += ", but nginx had time to spare";
                }
                lines.push(vec![
                    format!("`{}`", load.name()),
                    figure.title.to_owned(),
                    row.proxy.to_owned(),
                    number(value),
                    table::ratio(times),
                    target,
                    result,
                ]);
            }
        }
        let titles = ["Load", "Figure", "Proxy", "Median", "× nginx", "Target", "Result"];
        table::write(out, "Targets", &titles, &lines)
    }

    fn write_checks(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "### Checks\n")?;
        let passed = self.trials.iter().filter(|trial| trial.faults.is_empty());
        let (passed, all) = (passed.count(), self.trials.len());
        writeln!(out, "- {passed} of {all} trials passed every check.")?;
        for trial in &self.trials {
            let (load, proxy, round) = (trial.load.name(), &trial.proxy, trial.round);
            for fault in &trial.faults {
                writeln!(out, "- **Failed:** {proxy}, `{load}`, round {round}: {fault}.")?;
            }
        }
        for skipped in &self.skipped {
            writeln!(out, "- **Skipped** {skipped}.")?;
        }
        let others = (self.trials.iter()).filter_map(|trial| trial.figures.other_cpu_percent);
        let disturbed = others.filter(|&percent| percent > QUIET);
        match disturbed.count() {
            0 => Ok(()),
            trials => writeln!(
                out,
                "- **The machine was not quiet:** in {trials} trials other work took more than \
                 {QUIET}% of a core."
            ),
        }
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "Machine: {}.", self.machine)?;
        writeln!(out, "Versions: {}.", self.versions.join(", "))?;
        writeln!(
            out,
            "Rounds: {}, each measured for {} s. Cells give the median (least to greatest). \
             A ratio is the geometric mean of the rounds' ratios [its 95% confidence interval].\n",
            self.rounds, self.seconds
        )?;
        for &load in Load::value_variants() {
            self.write_load(out, load)?;
        }
        self.write_tokenizers(out)?;
        self.write_scaling(out)?;
        self.write_otlp(out)?;
        self.write_accuracy(out)?;
        self.write_waits(out)?;
        self.write_lateness(out)?;
        self.write_targets(out)?;
        self.write_tap(out)?;
        self.write_checks(out)
    }
}

fn machine() -> String {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let (cpus, kernel) = (read("/proc/cpuinfo"), read("/proc/sys/kernel/osrelease"));
    let values = |key| {
        let lines = cpus.lines().filter(move |line| line.starts_with(key));
        lines.filter_map(|line| Some(line.split_once(':')?.1.trim()))
    };
    let model = values("model name").next().unwrap_or("unknown CPU");
    let cores = values("processor").count();
    let tcp = read("/proc/sys/net/ipv4/tcp_congestion_control");
    format!("{model}, {cores} cores, Linux {}, TCP {}", kernel.trim(), tcp.trim())
}
