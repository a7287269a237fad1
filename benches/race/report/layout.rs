//! Which figures each load shows, and the targets that they are held to.

use crate::load::Load;
use crate::trial::Figures;

#[derive(Clone, Copy)]
pub struct Figure {
    pub title: &'static str,
    pub read: fn(&Figures) -> Option<f64>,
}

const fn figure(title: &'static str, read: fn(&Figures) -> Option<f64>) -> Figure {
    Figure { title, read }
}

pub const RATE: Figure = figure("Events a second", |f| f.events_per_second);
pub const LOAD_BUSY: Figure = figure("Load CPU, %", |f| f.load_cpu_percent);
pub const PROXY_BUSY: Figure = figure("Proxy CPU, %", |f| f.proxy_cpu_percent);
pub const TRANSIT: Figure = figure("First token in transit, µs", |f| f.first_token_transit_us);
pub const STEAL: Figure = figure("Steal, %", |f| f.steal_percent);
pub const CPU: Figure = figure("CPU an event, µs", |f| f.cpu_us_per_event);
const REQUEST_CPU: Figure = figure("CPU a request, ms", |f| f.cpu_ms_per_request);
pub const SOCKETS: Figure = figure("The load in its sockets, µs an event", |f| f.socket_us_per_event);
pub const P50: Figure = figure("Delay p50, µs", |f| f.delay_p50_us);
const P99: Figure = figure("Delay p99, µs", |f| f.delay_p99_us);
const START: Figure = figure("Start, ms", |f| f.start_ms);
const IDLE: Figure = figure("Idle RSS, MiB", |f| f.idle_rss_mib);
const IDLE_PSS: Figure = figure("Idle PSS, MiB", |f| f.idle_pss_mib);
const LOADED: Figure = figure("RSS under load, MiB", |f| f.loaded_rss_mib);
const PEAK: Figure = figure("Peak RSS, MiB", |f| f.peak_rss_mib);
pub const PER_STREAM: Figure = figure("KiB a stream", |f| f.kib_per_stream);
const SCRAPE_SIZE: Figure = figure("Scrape, KiB", |f| f.scrape_kib);
const SCRAPE_TIME: Figure = figure("Scrape, ms", |f| f.scrape_ms);

/// Every cell comes from the trials of one proxy under one load.
#[derive(Clone, Copy)]
pub enum Column {
    /// The median over the rounds, with its spread.
    Spread(Figure),
    /// As a multiple of nginx's.
    TimesNginx(Figure),
    /// As a multiple of the same binary's with one thread.
    TimesOneThread(Figure),
    /// The time to first token beyond that with no proxy.
    AddedTtft,
    /// Which side had no time to spare.
    Limit,
}

impl Column {
    pub fn title(self) -> &'static str {
        match self {
            Self::Spread(figure) => figure.title,
            Self::TimesNginx(_) => "× nginx",
            Self::TimesOneThread(_) => "× one thread",
            Self::AddedTtft => "Added TTFT, µs",
            Self::Limit => "Limit",
        }
    }
}

pub fn columns(load: Load) -> Vec<Column> {
    use Column::{AddedTtft, Limit, Spread, TimesNginx, TimesOneThread};
    let compared = |figure| [Spread(figure), TimesNginx(figure)];
    let paced = [[Spread(RATE), Spread(P50)], compared(P99), compared(CPU)].concat();
    let busy = [CPU, PROXY_BUSY, LOAD_BUSY].map(Spread);
    match load {
        Load::Usage | Load::Tokenizer | Load::Code | Load::Responses | Load::Ollama => paced,
        Load::Scrape => [&paced[..], &[SCRAPE_SIZE, SCRAPE_TIME].map(Spread)].concat(),
        Load::Slow | Load::Crowd => [RATE, P99, CPU, IDLE, IDLE_PSS, PER_STREAM].map(Spread).into(),
        Load::Prompts => vec![Spread(TRANSIT), AddedTtft, Spread(CPU), Spread(PER_STREAM)],
        Load::Unpaced | Load::Batched => [&compared(RATE)[..], &busy, &[Limit]].concat(),
        Load::SecondCore => [&[Spread(RATE), TimesOneThread(RATE)][..], &busy].concat(),
        Load::LargeTokenizer | Load::Single | Load::TenfoldPrompt | Load::TenfoldOutput => {
            [RATE, P50, P99, CPU].map(Spread).into()
        }
        Load::TenfoldRate => [RATE, CPU, PROXY_BUSY].map(Spread).into(),
        Load::TenfoldModels => [RATE, P99, CPU, SCRAPE_SIZE, SCRAPE_TIME].map(Spread).into(),
    }
}

/// The columns of the table that compares tokenizers.
pub const FOOTPRINT: [Figure; 4] = [START, IDLE, LOADED, PEAK];

/// Each load that has ten times as much of one thing as another, and what that may make ten times as large.
pub const TENFOLD: [(Load, Load); 3] =
    [(Load::TenfoldPrompt, Load::Usage), (Load::TenfoldOutput, Load::Tokenizer), (Load::TenfoldModels, Load::Scrape)];
pub const COSTS: [Figure; 3] = [REQUEST_CPU, PEAK, SCRAPE_TIME];

#[derive(Clone, Copy)]
pub enum Bound {
    Max(f64),
    MaxTimesNginx(f64),
    MinTimesNginx(f64),
}

pub const TARGETS: [(Load, Figure, Bound); 14] = [
    (Load::Usage, CPU, Bound::MaxTimesNginx(1.05)),
    (Load::Responses, CPU, Bound::MaxTimesNginx(1.05)),
    (Load::Ollama, CPU, Bound::MaxTimesNginx(1.05)),
    (Load::Usage, P99, Bound::MaxTimesNginx(1.25)),
    (Load::Tokenizer, CPU, Bound::MaxTimesNginx(1.0)),
    (Load::Code, CPU, Bound::MaxTimesNginx(1.0)),
    (Load::Tokenizer, P99, Bound::MaxTimesNginx(1.25)),
    (Load::Scrape, P99, Bound::MaxTimesNginx(1.25)),
    (Load::Slow, PER_STREAM, Bound::Max(12.0)),
    (Load::Slow, IDLE, Bound::Max(10.0)),
    // Added TTFT is this less a constant, so the two are at most nginx's together.
    (Load::Prompts, TRANSIT, Bound::MaxTimesNginx(1.0)),
    (Load::Prompts, PER_STREAM, Bound::Max(100.0)),
    (Load::Unpaced, RATE, Bound::MinTimesNginx(0.9)),
    (Load::Batched, RATE, Bound::MinTimesNginx(0.9)),
];

/// The loads whose request logs are shown against the truth, and the limit on their p99 errors.
pub const ACCURACY: [(Load, Option<f64>); 5] = [
    (Load::Single, Some(1.0)),
    (Load::Usage, Some(1.0)),
    (Load::Tokenizer, Some(1.0)),
    (Load::Slow, None),
    (Load::Crowd, None),
];
