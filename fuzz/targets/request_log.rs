//! A request log gives the same entries however it is read.
#![no_main]

use std::io::Read;

use libfuzzer_sys::fuzz_target;
use streamgauge::tools::input::InputStats;
use streamgauge::tools::report::{Analysis, ReportBuilder, view};
use streamgauge_fuzz::{seed, test_files, trickle};

fuzz_target!(init: seed("request_log", examples()), |bytes: &[u8]| {
    let found = entries(bytes);
    // Compressed and UTF-16 logs are left to the first bytes' chance; how far a damaged one is read varies.
    if bytes.starts_with(b"{\"") {
        assert_eq!(entries(trickle(bytes)), found);
    }

    let slo = "ttft=150ms".parse().ok();
    let analysis = Analysis { slo, slo_target: 0.95, window: None, warm_up: None, cool_down: None };
    let mut builder = ReportBuilder::new(analysis);
    let mut input = InputStats::default();
    if input.read("log", bytes, &mut |entry| builder.add(entry)).is_ok() {
        let report = builder.finish(input);
        assert_eq!(report.all.requests, found.len() as u64);
        assert_eq!(report.models.values().map(|model| model.requests).sum::<u64>(), report.all.requests);
        assert!(view::text(&report).chars().all(|character| character == '\n' || !character.is_control()));
        assert!(!view::html(&report).contains("<script"));
    }
});

fn examples() -> Vec<Vec<u8>> {
    let log = test_files("data", ".jsonl").next().unwrap();
    let mut gzip = Vec::new();
    flate2::read::GzEncoder::new(&log[..], flate2::Compression::fast()).read_to_end(&mut gzip).unwrap();
    let lines: Vec<Vec<u8>> = log.split_inclusive(|&byte| byte == b'\n').map(Vec::from).collect();
    let utf16 = lines[0].iter().flat_map(|&byte| [byte, 0]).collect();
    let markup = String::from_utf8_lossy(&lines[0]).replace("alpha", "<script>\\u001b[2J").into_bytes();
    lines.into_iter().chain([log, gzip, utf16, markup]).collect()
}

fn entries(log: impl Read) -> Vec<String> {
    let mut entries = Vec::new();
    let _ = InputStats::default().read("log", log, &mut |entry| entries.push(format!("{entry:?}")));
    entries
}
