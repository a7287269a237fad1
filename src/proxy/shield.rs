//! Keeps a bug in measuring from breaking a stream.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::observe::Loss;
use crate::sink::prometheus::Metrics;

/// Runs a step of measuring. If that panics, the loss is counted and the result is `None`.
pub(super) fn shield<T>(metrics: &Metrics, step: impl FnOnce() -> T) -> Option<T> {
    let result = catch_unwind(AssertUnwindSafe(|| {
        #[cfg(test)]
        tests::planted_bug();
        step()
    }));
    result.inspect_err(|_| metrics.lost(Loss::InternalError)).ok()
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::net::{TcpListener, TcpStream};
    use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
    use std::time::{Duration, Instant};

    use crate::app::App;
    use crate::app::config::{Config, MetricsConfig};
    use crate::sink::prometheus::Format;
    use crate::tokens::Hub;

    static STEPS_BEFORE_THE_BUG: AtomicI64 = AtomicI64::new(-1);

    pub(super) fn planted_bug() {
        assert_ne!(STEPS_BEFORE_THE_BUG.fetch_sub(1, Relaxed), 0, "a planted bug");
    }

    fn config(upstream: &TcpListener) -> Config {
        let (any_port, long) = ("127.0.0.1:0".parse().unwrap(), Duration::from_secs(60));
        Config {
            upstream: format!("http://{}", upstream.local_addr().unwrap()).parse().unwrap(),
            upstream_ca: None,
            upstream_http2: false,
            keep_host: true,
            listen: any_port,
            admin_listen: any_port,
            threads: 1,
            max_connections: 100,
            routes: vec![],
            accept_missing_done: false,
            request_timeout: None,
            idle_timeout: long,
            drain_delay: long,
            drain_timeout: long,
            tokenizers: vec![],
            tokenizer_key: None,
            request_log: None,
            metrics: MetricsConfig { max_models: 1, stall_after: long, slo: None, buckets: vec![] },
        }
    }

    fn total(app: &App, start: &str) -> i64 {
        let scrape =
            String::from_utf8(app.metrics.scrape(Format::OpenMetrics, Instant::now()).flatten().flatten().collect())
                .unwrap();
        let series = scrape.lines().filter(|line| line.starts_with(&format!("streamgauge_{start}")));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as i64).sum()
    }

    #[tokio::test]
    async fn a_panic_at_any_step_is_counted_and_the_stream_passes() {
        let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
        let app = App::start(config(&upstream), Hub::from_env(|_| None)).await.unwrap();
        let answer = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: 14\r\n\r\ndata: [DONE]\n\n";

        // Scanning the request, the head, the body, the ending and the record; and last, no bug.
        for step in 0..6 {
            STEPS_BEFORE_THE_BUG.store(step, Relaxed);
            let mut client = TcpStream::connect(app.listen).unwrap();
            client.write_all(b"POST /v1/completions HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}").unwrap();
            let mut server = upstream.accept().unwrap().0;
            assert!(BufReader::new(&server).skip_until(b'}').unwrap() > 0);
            server.write_all(answer.replace("OK", "OK\r\nConnection: close").as_bytes()).unwrap();
            let mut received = vec![0; answer.len()];
            client.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
            client.read_exact(&mut received).unwrap();
            assert_eq!(received, answer.as_bytes(), "step {step}");
            assert_eq!(total(&app, "dropped_total{reason=\"internal_error"), (step + 1).min(5));
            assert_eq!(total(&app, "requests_in_flight"), 0);
        }
        // A bug in the last two steps costs the record; one in the two before, its figures.
        assert_eq!(total(&app, "requests_total"), 4);
    }
}
