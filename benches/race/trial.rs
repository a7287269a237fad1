//! One trial: a fresh proxy under one load, warmed up, measured, wound down and checked.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;
use socket2::SockRef;

use crate::audit::{self, Accuracy};
use crate::collector::Collector;
use crate::generator::{Fidelity, Generator, SCRAPE_PERIOD, Tally};
use crate::lateness::Sleeper;
use crate::load::{Load, Traffic};
use crate::options::Options;
use crate::process::{self, Family};
use crate::proxy::{self, Entrant, Kind, Proxy, Setup};
use crate::{Result, stats};

/// LiteLLM needs many seconds just to take up the first requests.
const LITELLM_WARM_UP: Duration = Duration::from_secs(20);

#[derive(Serialize)]
pub struct Trial {
    pub load: Load,
    pub proxy: String,
    pub kind: Kind,
    pub round: u64,
    pub figures: Figures,
    pub accuracy: Option<Accuracy>,
    /// With no proxy: by how much each sleep of a thread on the proxy's core ran over.
    #[serde(skip)]
    pub lateness_ms: Vec<f64>,
    /// The checks that failed.
    pub faults: Vec<String>,
}

/// What a trial measured. An event here is one that carries a token.
#[derive(Default, Serialize)]
pub struct Figures {
    pub events_per_second: Option<f64>,
    pub cpu_us_per_event: Option<f64>,
    /// What the load itself spent in writing and reading.
    pub socket_us_per_event: Option<f64>,
    pub cpu_ms_per_request: Option<f64>,
    pub proxy_cpu_percent: Option<f64>,
    pub load_cpu_percent: Option<f64>,
    /// Time on the trial's cores that was neither idle nor theirs, as a share of one core.
    pub other_cpu_percent: Option<f64>,
    /// The share of the whole trial for which the hypervisor kept the proxy's core from it.
    pub steal_percent: Option<f64>,
    pub delay_p50_us: Option<f64>,
    pub delay_p99_us: Option<f64>,
    pub delay_p999_us: Option<f64>,
    pub first_token_transit_us: Option<f64>,
    pub start_ms: Option<f64>,
    pub idle_rss_mib: Option<f64>,
    pub idle_pss_mib: Option<f64>,
    pub loaded_rss_mib: Option<f64>,
    pub peak_rss_mib: Option<f64>,
    pub kib_per_stream: Option<f64>,
    pub scrape_kib: Option<f64>,
    pub scrape_ms: Option<f64>,
}

impl Trial {
    /// Runs a trial in `folder`, which is kept only if a check fails.
    pub fn run(options: &Options, load: Load, entrant: &Entrant, round: u64, folder: &Path) -> Self {
        let mut trial = Self {
            load,
            proxy: entrant.name.clone(),
            kind: entrant.kind,
            round,
            figures: Figures::default(),
            accuracy: None,
            lateness_ms: Vec::new(),
            faults: Vec::new(),
        };
        if let Err(error) = trial.conduct(options, entrant, folder) {
            trial.faults.push(error.to_string());
        }
        if trial.faults.is_empty() {
            let _ = fs::remove_dir_all(folder);
        }
        trial
    }

    fn conduct(&mut self, options: &Options, entrant: &Entrant, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        let traffic = self.load.traffic();
        let mut cpus = entrant.cpus.clone();
        cpus.extend(Some(options.load_cpu).filter(|cpu| !entrant.cpus.contains(cpu)));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        SockRef::from(&listener).listen(4096)?;
        // Free ports are not reserved, so everything else takes its port before the proxy's are chosen.
        let collector = entrant.has_otlp.then(Collector::start).transpose()?;
        let (listen, admin) = proxy::free_addresses()?;
        let setup = Setup {
            upstream: listener.local_addr()?,
            listen,
            admin,
            streams: traffic.streams,
            tokenizer: traffic.tokenizer.map(|model| options.tokenizer(model)),
            collector,
            window: options.window(),
            folder: folder.to_owned(),
        };
        let proxy = (entrant.program.as_ref()).map(|program| Proxy::start(program, entrant, &setup)).transpose()?;
        let target = if matches!(self.kind, Kind::None | Kind::Tap) { setup.upstream } else { listen };
        let family = proxy.as_ref().map(Proxy::family).unwrap_or_default();
        self.figures.start_ms = proxy.as_ref().map(|proxy| milliseconds(proxy.start_time));
        self.figures.idle_rss_mib = family.resident_mib();
        self.figures.idle_pss_mib = family.proportional_mib();

        if self.kind == Kind::Litellm {
            // It falls ever further behind, so its streams are abandoned, not wound down.
            let mut load = Generator::new(&traffic, listener, target, Fidelity::Text, self.round)?;
            load.run_for(LITELLM_WARM_UP)?;
            return self.measure(&mut load, &family, &cpus, options.window(), &traffic);
        }
        let mut load = Generator::new(&traffic, listener, target, Fidelity::Bytes, self.round)?;
        // The accuracy study covers every request, so these two cover the warm-up and the wind-down too.
        let began = Instant::now();
        let stolen_before = process::steal_time(&entrant.cpus);
        let sleeper = (self.kind == Kind::None).then(|| Sleeper::start(options.proxy_cpu));
        load.run_for(load.warm_up())?;
        if self.is_scraped(&traffic) {
            load.start_scraping(admin)?;
        }
        self.measure(&mut load, &family, &cpus, options.window(), &traffic)?;
        let truths = load.finish()?;
        let stolen = process::steal_time(&entrant.cpus).saturating_sub(stolen_before);
        self.figures.steal_percent = Some(100.0 * stolen.div_duration_f64(began.elapsed()));
        if let Some(sleeper) = sleeper {
            self.lateness_ms = sleeper.finish()?;
        }

        if self.kind.measures() {
            let mut faults = audit::metrics(admin, &traffic, &truths)?;
            let dropped = audit::dropped(admin)?;
            // The log is only sure to be whole once the proxy has stopped.
            drop((load, proxy));
            let (accuracy, log_faults) = audit::request_log(&setup.request_log(), &traffic, &truths)?;
            faults.extend(log_faults);
            // An overloaded tap may miss requests, if it says so and gets none wrong.
            if self.load == Load::TenfoldRate && dropped > 0 && accuracy.wrong == 0 {
                faults.clear();
            }
            self.accuracy = Some(Accuracy { dropped, ..accuracy });
            self.faults.extend(faults);
            if setup.collector.is_some_and(|collector| !collector.has_had_spans()) {
                self.faults.push("no span reached the collector".into());
            }
        }
        Ok(())
    }

    fn is_scraped(&self, traffic: &Traffic) -> bool {
        traffic.scraped && self.kind == Kind::Streamgauge
    }

    fn measure(
        &mut self,
        load: &mut Generator,
        proxy: &Family,
        cpus: &[usize],
        window: Duration,
        traffic: &Traffic,
    ) -> Result<()> {
        let own = Family::alone(std::process::id());
        let (began, proxy_before, own_before) = (Instant::now(), proxy.cpu_time(), own.cpu_time());
        let idle_before = process::idle_time(cpus);
        let tally = load.run_for(window)?;
        let idle = process::idle_time(cpus).saturating_sub(idle_before);
        let proxy_cpu = proxy.cpu_time().since(proxy_before);
        let own_cpu = own.cpu_time().since(own_before);
        let elapsed = began.elapsed();
        if tally.delays.is_empty() {
            return Err("no event arrived".into());
        }
        let scrapes_due = window.div_duration_f64(SCRAPE_PERIOD) as usize;
        if self.is_scraped(traffic) && tally.scrapes.len() < scrapes_due {
            let fault = format!("{} of {scrapes_due} scrapes ended", tally.scrapes.len());
            self.faults.push(fault);
        }

        let events = tally.delays.len() as f64;
        let figures = &mut self.figures;
        figures.add_tally(&tally);
        figures.events_per_second = Some(events / elapsed.as_secs_f64());
        figures.socket_us_per_event = Some(1e3 * milliseconds(tally.in_sockets) / events);
        figures.load_cpu_percent = Some(100.0 * own_cpu.div_duration_f64(elapsed));
        let other_cpu = (elapsed * cpus.len() as u32).saturating_sub(idle + own_cpu + proxy_cpu);
        figures.other_cpu_percent = Some(100.0 * other_cpu.div_duration_f64(elapsed));
        if self.kind != Kind::None {
            if proxy_cpu.is_zero() {
                return Err("/proc shows no CPU time for the proxy".into());
            }
            figures.cpu_us_per_event = Some(1e3 * milliseconds(proxy_cpu) / events);
            let reply = f64::from(traffic.tokens.start().midpoint(*traffic.tokens.end()));
            figures.cpu_ms_per_request = Some(reply * milliseconds(proxy_cpu) / events);
            figures.proxy_cpu_percent = Some(100.0 * proxy_cpu.div_duration_f64(elapsed));
        }
        figures.loaded_rss_mib = proxy.resident_mib();
        figures.peak_rss_mib = proxy.peak_mib();
        figures.kib_per_stream = (figures.peak_rss_mib.zip(figures.idle_rss_mib))
            .map(|(peak, idle)| (peak - idle) * 1024.0 / traffic.streams as f64);
        Ok(())
    }
}

impl Figures {
    fn add_tally(&mut self, tally: &Tally) {
        let delay = |quantile| Some(tally.delays.value_at_quantile(quantile) as f64 / 1e3);
        self.delay_p50_us = delay(0.5);
        self.delay_p99_us = delay(0.99);
        self.delay_p999_us = delay(0.999);
        let transits = tally.first_token_transits.iter();
        self.first_token_transit_us = median(transits.map(|&time| 1e3 * milliseconds(time)));
        let scrapes = || tally.scrapes.iter();
        self.scrape_kib = median(scrapes().map(|scrape| scrape.bytes as f64 / 1024.0));
        self.scrape_ms = median(scrapes().map(|scrape| milliseconds(scrape.took)));
    }
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    stats::median(&values.collect::<Vec<_>>())
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
