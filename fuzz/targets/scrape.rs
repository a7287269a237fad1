//! Prometheus text: any label survives being written and read, and any two scrapes can be compared.
#![no_main]

use libfuzzer_sys::fuzz_target;
use streamgauge::tools::compare::{ByMetrics, COMPARISON_VERSION, Comparison, ParsedScrape, Window, view};
use streamgauge_fuzz::{seed, test_files, trickle};

/// Parts two scrapes in one input.
const BETWEEN: &str = "\n---\n";

fuzz_target!(init: seed("scrape", examples()), |bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let escaped = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let labelled = ParsedScrape::read(format!("a_b{{name=\"{escaped}\"}} 7\n").as_bytes()).unwrap();
    assert!(format!("{labelled:?}").contains(&format!("{{\"name\": {text:?}}}: 7.0")));

    if bytes.starts_with(b"# ") {
        assert_eq!(format!("{:?}", ParsedScrape::read(trickle(bytes))), format!("{:?}", ParsedScrape::read(bytes)));
    }

    let (before, after) = text.split_once(BETWEEN).unwrap_or(("", &text));
    let Ok(after) = ParsedScrape::read(after.as_bytes()) else { return };
    let window = Window::new(ParsedScrape::read(before.as_bytes()).ok(), after);
    if let Ok(metrics) = ByMetrics::new(&window, &window, None) {
        let shown = view::text(&Comparison { v: COMPARISON_VERSION, metrics: Some(metrics), requests: None });
        assert!(shown.chars().all(|character| character == '\n' || !character.is_control()));
    }
});

/// One scrape stands for both the proxy's and the server's.
fn examples() -> Vec<Vec<u8>> {
    let both = |suffix| test_files("data", suffix).flatten().collect::<Vec<u8>>();
    let (before, after) = (both("before.prom"), both("after.prom"));
    let of_engine = |engine| String::from_utf8_lossy(&after).replace("vllm:", engine).into_bytes();
    let mut examples = vec![[&before, BETWEEN.as_bytes(), &after].concat(), of_engine("sglang:"), of_engine("tgi_")];
    examples.extend(test_files("fixtures", "llamacpp-metrics.txt").map(|server| [server, of_engine("x_")].concat()));
    examples
}
