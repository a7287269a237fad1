//! What `report` shows first: one screen of text, and the plots of its page.

use serde_json::{Value, json};

use super::report::{lines, report, request, text, with};

/// Thirty teams on two replicas. Team 7 is eight times slower and does not stream, and team 3 fails.
fn fleet() -> String {
    lines((0..900).map(|n| {
        let team = n % 30;
        let keys = json!({
            "model": format!("{}-{}", "a-long-name-".repeat(6), n % 2), "instance": format!("r{}", n % 2), "itl_ms": 20,
            "labels": {"team": format!("t{team}")}, "input_tokens": 100, "cached_tokens": 50, "prompt_bytes": 400,
            "reusable_share": 0.5, "interrupted_ms": 1, "interrupted_others_ms": 1,
        });
        let record = with(request(n * 100, if team == 7 { 8000 } else { 1000 }, 10, 1), keys);
        match team {
            7 => with(record, json!({"ttft_ms": null, "itl_ms": null})),
            3 => with(record, json!({"outcome": "http_error", "status": 503, "ttft_ms": null, "e2el_ms": null})),
            _ => record,
        }
    }))
}

#[test]
fn a_large_fleet_fits_one_screen_and_details_has_the_rest() {
    for args in [&[][..], &["--by", "team"], &["--slo", "ttft=1s,e2el=2s"]] {
        let text = text(args, fleet());
        assert!(text.lines().count() <= 40 && text.lines().all(|line| line.chars().count() <= 120), "{text}");
        assert!(text.contains("E2EL p95") && text.contains("more rows") && !text.contains("Capacity"), "{text}");
    }
    let details = text(&["--details"], fleet());
    assert!((0..30).all(|team| details.contains(&format!("  team t{team} "))), "{details}");
}

#[test]
fn the_worst_group_comes_first() {
    let overview = report(&["--by", "team"], fleet())["overview"].clone();
    assert_eq!([&overview[0]["name"], &overview[1]["name"]], ["t3", "t7"]);
    assert_eq!((&overview[0]["failed"], &overview[1]["e2el_ms"]["p50"]), (&json!(30), &json!(8000.0)));
}

#[test]
fn a_column_with_nothing_to_say_is_left_out() {
    let embedding = |n: u64| json!({"api": "embeddings", "model": format!("m{}", n % 2), "ttft_ms": null});
    let text = text(&[], lines((0..4).map(|n| with(request(n, 10 + n, 0, 1), embedding(n)))));
    let table = "  Worst first  requests  E2EL p50  E2EL p95\n  model m1            2     11 ms     13 ms\n";
    assert!(text.contains(table) && !text.contains("unknown"), "{text}");
}

#[test]
fn the_page_opens_with_plots_on_which_each_finding_is_marked() {
    // For a third of the log, TTFT is ten times higher.
    let record = |n: u64| {
        let ttft = if (200..400).contains(&n) { 1000 } else { 100 } + n % 7;
        with(request(n * 2000, ttft + 900, 10, 1), json!({"model": "</title><b>`m`", "ttft_ms": ttft, "itl_ms": 100}))
    };
    let page = tempfile::NamedTempFile::new().unwrap();
    let json: Value = report(&["--html", page.path().to_str().unwrap()], lines((0..600).map(record)));
    let html = std::fs::read_to_string(page).unwrap();
    let opening = &html[..html.find("<h2").unwrap()];
    for title in ["TTFT in ms", "ITL in ms", "E2EL in ms", "Failures in % of requests"] {
        assert!(opening.contains(&format!("<b>{title}</b>")), "{title}");
    }
    let findings = json["findings"].as_array().unwrap().len();
    assert!(findings > 0 && opening.matches("<g class=\"mark\">").count() == findings, "{}", json["findings"]);
    assert!(html.contains("&lt;/title&gt;&lt;b&gt;`m`") && !html.contains("</title><b>"));
}
