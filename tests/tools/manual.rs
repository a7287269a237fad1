//! The manual's reference tables say what the program has, no more and no less, and its links lead somewhere.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde_json::json;
use streamgauge::record::Record;

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The cells of each row in those tables of `page` whose first column has this title.
fn rows(page: &str, title: &str) -> Vec<Vec<String>> {
    let text = fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
    let tables = text.split("\n\n").filter(|block| block.starts_with(&format!("| {title} |")));
    let cells = |row: &str| row.trim_matches('|').split(" |").map(|cell| cell.trim().to_owned()).collect();
    tables.flat_map(|table| table.lines().skip(2)).map(cells).collect()
}

/// The parts of a cell that are in backticks.
fn quoted(cell: &str) -> Vec<&str> {
    cell.split('`').skip(1).step_by(2).collect()
}

#[track_caller]
fn assert_same(manual: &BTreeSet<String>, program: &BTreeSet<String>) {
    let (false_rows, missing_rows) = (manual - program, program - manual);
    assert!(!program.is_empty());
    assert!(manual == program, "only in the manual: {false_rows:#?}\nonly in the program: {missing_rows:#?}");
}

/// A flag as both sides give it. A default in words is compared only by its first number, as the words differ.
fn describe_flag(usage: &str, variable: &str, default: &str) -> String {
    let default = match default.replace('`', "") {
        none if ["none", "off", "required", "built in", "the system's"].contains(&none.as_str()) => String::new(),
        value if !value.contains(' ') => value,
        words => format!("in words, {:?}", words.split([' ', ',']).find(|word| word.parse::<u64>().is_ok())),
    };
    format!("{} {variable} {default}", usage.split(' ').next().unwrap())
}

#[test]
fn the_table_of_flags_has_each_flag_with_its_variable_and_default() {
    let documented = rows("docs/flags.md", "Flag").into_iter().map(|row| {
        let usage = quoted(&row[0])[0];
        // The manual gives this rule instead of a column.
        let variable =
            format!("STREAMGAUGE_{}", usage[2..].split(' ').next().unwrap().to_uppercase().replace('-', "_"));
        describe_flag(usage, &variable, &row[1])
    });

    let help = program().arg("--help").run().success();
    let in_help = help.split("\n      --").skip(1).map(|entry| {
        let entry = entry.split_whitespace().collect::<Vec<_>>().join(" ");
        let note = |start| entry.split_once(start).map_or("", |(_, rest)| rest.split([']', '=']).next().unwrap());
        describe_flag(&format!("--{entry}"), note("[env: "), note("[default: "))
    });
    assert_same(&documented.collect(), &in_help.collect());
}

/// A scrape of a proxy with `--label team=...`, after traffic that gives every metric a sample.
fn scrape_with_every_metric() -> String {
    let rig = Rig::new(&["--slo", "ttft=1h", "--label", "team=header:X-Team"]);
    let whole = |path: &str, request: &str, content_type: &str, body: &str| {
        rig.exchange(&post(path, request), &reply("200 OK", content_type, body));
    };
    for path in ["/health", "/other"] {
        rig.pass(&post(path, ""), &reply("200 OK", "text/plain", "ok"));
        rig.pass(&format!("GET {path} HTTP/1.1\r\n\r\n"), &reply("200 OK", "text/plain", "ok"));
    }

    let last = json!({
        "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 7, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 3}},
        "metrics": {"queue_time_ms": 0.001, "time_to_first_token_ms": 0.001, "mean_itl_ms": 1.0},
    });
    rig.paced(&chat_request("m"), &format!("{}{}data: {last}\n\n{DONE}", content("a"), content("b")));

    for (turn, system) in ["noon", "dusk"].into_iter().enumerate() {
        let answer = [content("a"), usage(1), DONE.into()].concat();
        rig.exchange(&chat_turn(system, "word", turn), &reply("200 OK", "text/event-stream", &answer));
    }

    let text = r#"{"choices":[{"text":"a"}],"usage":{"prompt_tokens":2,"completion_tokens":1}}"#;
    whole("/v1/completions", r#"{"prompt":["a","b"],"n":2}"#, "application/json", text);
    let prefill_leg = r#"{"prompt":"a","max_tokens":1,"kv_transfer_params":{"do_remote_decode":true}}"#;
    whole("/v1/completions", prefill_leg, "application/json", text);
    let loaded = r#"{"response":"a","done":true,"load_duration":2000000000,"total_duration":3000000000}"#;
    whole("/api/generate", r#"{"stream":false}"#, "application/json", loaded);
    let embedding = r#"{"data":[{"embedding":[0.5]}],"usage":{"prompt_tokens":3}}"#;
    whole("/v1/embeddings", "{}", "application/json", embedding);
    let transcript =
        "data: {\"type\":\"transcript.text.delta\",\"delta\":\"a\"}\n\ndata: {\"type\":\"transcript.text.done\"}\n\n";
    whole("/v1/audio/transcriptions", "", "text/event-stream", transcript);
    whole("/v1/audio/speech", "{}", "audio/mpeg", "sound");
    rig.gauge.scrape()
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux has every metric")]
fn the_table_of_metrics_has_each_metric_with_its_type_and_labels() {
    let documented = rows("docs/metrics.md", "Name").into_iter().map(|row| {
        let mut labels = BTreeSet::from_iter(quoted(&row[2]));
        if !row[0].contains('*') {
            labels.extend(["model", "api"]);
        }
        if row[0].contains('†') {
            labels.insert("team");
        }
        let name = format!("streamgauge_{}", quoted(&row[0])[0]);
        [&*name, &row[1]].into_iter().chain(labels).collect::<Vec<_>>().join(" ")
    });

    let scrape = scrape_with_every_metric();
    let mut scraped = families(&scrape);
    // A family with no sample is still announced, so a new metric can't be overlooked for want of traffic.
    for announced in scrape.lines().filter_map(|line| line.strip_prefix("# TYPE ")) {
        assert!(scraped.iter().any(|family| family.starts_with(announced)), "no traffic here feeds {announced}");
    }
    scraped.retain(|family| !family.starts_with("process_"));
    assert_same(&documented.collect(), &scraped);
}

#[test]
fn the_table_of_the_record_has_each_key() {
    let documented = rows("docs/record.md", "Key").into_iter().map(|row| quoted(&row[0])[0].to_owned());

    let least = json!({"started_at": "2026-03-02T10:15:00Z", "outcome": "completed", "duration_ms": 1, "server": {}});
    let record = serde_json::to_value(serde_json::from_value::<Record>(least).unwrap()).unwrap();
    let server_keys = record["server"].as_object().unwrap().keys().map(|key| format!("server.{key}"));
    let keys = record.as_object().unwrap().keys().cloned().chain(server_keys);
    assert_same(&documented.collect(), &keys.collect());
}

fn markdown_files(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        let is_ours = name == ".github" || !(name.starts_with('.') || name == "target" || name == "node_modules");
        if is_ours && entry.file_type().unwrap().is_dir() {
            found.extend(markdown_files(&entry.path()));
        } else if name.ends_with(".md") {
            found.push(entry.path());
        }
    }
    found
}

/// The anchors that GitHub gives the headings. A repeated one gets a number.
fn anchors(markdown: &str) -> BTreeSet<String> {
    let (mut anchors, mut heading) = (BTreeSet::new(), String::new());
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading += &text,
            Event::End(TagEnd::Heading(_)) => {
                let mut anchor = heading.to_lowercase().replace(' ', "-");
                anchor.retain(|c| c.is_alphanumeric() || c == '-' || c == '_');
                let numbered = (1..).map(|number| format!("{anchor}-{number}"));
                let free = [anchor.clone()].into_iter().chain(numbered).find(|name| !anchors.contains(name));
                anchors.extend(free);
            }
            _ => {}
        }
    }
    anchors
}

fn broken_links(page: &Path) -> Vec<String> {
    let markdown = fs::read_to_string(page).unwrap();
    let links = Parser::new_ext(&markdown, Options::ENABLE_TABLES).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url.into_string()),
        _ => None,
    });
    let resolves = |link: &str| {
        let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
        let file = if path.is_empty() { page.to_owned() } else { page.with_file_name(path) };
        file.exists() && (anchor.is_empty() || anchors(&fs::read_to_string(file).unwrap()).contains(anchor))
    };
    links.filter(|link| !link.contains(':') && !resolves(link)).collect()
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let pages = markdown_files(Path::new(ROOT));
    assert!(pages.iter().any(|page| page.ends_with("docs/flags.md")));
    let broken = pages.iter().map(|page| (page, broken_links(page))).filter(|(_, links)| !links.is_empty());
    let broken: Vec<_> = broken.collect();
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn a_missing_file_or_anchor_is_a_broken_link() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("a.md");
    let good = "# Why `--slo`?\n## Twice\n## Twice\n[a](#why---slo) [b](a.md#twice-1) [c](https://example.com/#no)\n";
    fs::write(&page, format!("{good}[d](b.md) ![e](e.png) [f](a.md#code)\n```\n# Code\n[g](g.md)\n```")).unwrap();
    assert_eq!(broken_links(&page), ["b.md", "e.png", "a.md#code"]);
}
