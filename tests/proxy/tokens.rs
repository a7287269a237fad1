use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;
use streamgauge::tokens::{ChunkedCounter, Vocabulary};

use crate::support::vocabularies::*;
use crate::support::*;

#[test]
fn the_joined_text_is_counted_with_the_models_own_tokenizer() {
    let (general, special) = (
        folder(&byte_level()),
        folder(&json!({"version": "1.0", "model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}})),
    );
    let special = format!("org/special={}/tokenizer.json", special.path().display());
    let rig = Rig::new(&["--tokenizer", general.path().to_str().unwrap(), "--tokenizer", &special]);
    let events = ["Hel", "lo the ri", "ver"].map(content).concat();

    let record = rig.paced(&chat_request("m"), &format!("{events}{DONE}"));
    assert_eq!([&record["output_tokens"], &record["token_source"]], [&json!(3), &json!("tokenizer")]);
    assert!(record["itl_ms"].is_number() && record["tokens_per_second"].is_number());
    assert_eq!(rig.chat("org/special", &format!("{events}{DONE}"))["output_tokens"], 1);

    let both = rig.chat("m", &format!("{events}{}{DONE}", usage(4)));
    assert_eq!([&both["output_tokens"], &both["usage_tokens"], &both["tokenizer_tokens"]], [4, 4, 3]);
    assert_eq!(rig.chat("m", &events)["output_tokens"], 3);
    assert_eq!(rig.chat("m", DONE)["output_tokens"], 0);
    let whole = json!({"choices": [{"message": {"content": "Hello river"}}]}).to_string();
    assert_eq!(rig.exchange(&post(CHAT, "{}"), &reply("200 OK", "application/json", &whole))["output_tokens"], 2);
    rig.gauge.expect("output_tokens_total", &[], 13);
}

#[test]
fn a_long_stream_cut_short_leaves_the_counter_equal_to_its_record() {
    let tokenizer = folder(&byte_level());
    let rig = Rig::new(&["--tokenizer", tokenizer.path().to_str().unwrap()]);
    let event = |step: u64| json!({"choices": [{"delta": {"content": " river".repeat(10)}}], "usage": {"completion_tokens": step * 11}});
    let events: String = (1..=200).map(|step| format!("data: {}\n\n", event(step))).collect();
    let record = rig.chat("m", &events);
    assert_eq!([&record["output_tokens"], &record["tokenizer_tokens"]], [2200, 2000]);
    rig.gauge.expect("requests_total", &[], 1);
    rig.gauge.expect("output_tokens_total", &[], 2200);
}

#[test]
fn without_any_count_the_log_says_once_how_to_get_one() {
    let rig = Rig::new(&[]);
    for _ in 0..3 {
        assert!(rig.chat("m", &format!("{}{DONE}", content("a")))["output_tokens"].is_null());
    }
    assert_eq!(rig.gauge.stop().1.matches("no ITL or tokens per second").count(), 1);
}

fn seeded_runner(cases: u32) -> TestRunner {
    let rng_seed = RngSeed::Fixed(7);
    TestRunner::new(Config { cases, rng_seed, failure_persistence: None, max_shrink_iters: 200, ..Config::default() })
}

fn text_of(parts: &[&'static str], length: impl Into<prop::collection::SizeRange>) -> impl Strategy<Value = String> {
    prop::collection::vec(select(parts.to_vec()), length).prop_map(|parts| parts.concat())
}

#[test]
fn counting_in_pieces_gives_the_count_of_the_whole() {
    let prose = [&WORDS[..], &[" ", " ", " ", " ", "  ", "\n", "世界", "'s", "!"]].concat();
    for design in [byte_level(), space_prefixed(), unigram()] {
        let vocabulary = Vocabulary::parse(design.to_string().as_bytes()).unwrap();
        for (words, length) in [(&prose[..], 3000), (&prose[..], 40), (&["世", "界", ".."], 14_000), (&["a"], 36_000)]
        {
            // Unigram picks the best split of a whole word, which for an endless one no piece can know.
            if design["model"]["type"] == "Unigram" && words == ["a"] {
                continue;
            }
            let piece_sizes = prop::collection::vec(1..1500_usize, 64);
            let result = seeded_runner(1).run(&(text_of(words, length), piece_sizes), |(text, piece_sizes)| {
                let mut count = ChunkedCounter::default();
                let mut rest = text.as_bytes();
                let mut piece_sizes = piece_sizes.into_iter().cycle();
                while rest.len() > 50 {
                    let size = piece_sizes.next().unwrap().min(rest.len() - 1);
                    count.add(&vocabulary, rest.split_off(..size).unwrap()).unwrap();
                    prop_assert!(count.held() <= 16 << 10);
                }
                let whole = vocabulary.count(text.as_bytes()).unwrap();
                prop_assert_eq!(count.finish(&vocabulary, rest), Some(whole), "with {}", design["model"]["type"]);
                Ok(())
            });
            result.unwrap();
        }
    }
}

#[test]
fn the_count_is_the_tokenizers_own_without_padding_or_truncation() {
    let mut spanning = space_prefixed();
    let size = spanning["model"]["vocab"].as_object().unwrap().len();
    spanning["model"]["vocab"]["▁the▁river"] = json!(size);
    spanning["model"]["merges"].as_array_mut().unwrap().push(json!("▁the ▁river"));
    let with_added = |content: &str, rstrip: bool| {
        let mut design = byte_level();
        design["added_tokens"] = json!([{"id": 9999, "content": content, "rstrip": rstrip, "lstrip": false,
            "single_word": false, "normalized": false, "special": true}]);
        design
    };
    let odd_ones = [spanning, with_added("the river", false), with_added("runs", true)];

    let parts = [&WORDS[..], &[" the river", " ", " ", " ", " ", " ", "  ", "\n", "世界", "'s", "!", "x"]].concat();
    for design in [byte_level(), space_prefixed(), unigram()].into_iter().chain(odd_ones) {
        let ours = Vocabulary::parse(design.to_string().as_bytes()).unwrap();
        let mut theirs = tokenizers::Tokenizer::from_bytes(design.to_string()).unwrap();
        theirs.with_padding(None).with_truncation(None).unwrap();
        let result = seeded_runner(100).run(&text_of(&parts, 0..60), |text| {
            let expected = theirs.encode(&*text, false).unwrap().len() as u64;
            prop_assert_eq!(ours.count(text.as_bytes()), Some(expected));
            Ok(())
        });
        result.unwrap();
    }
}

#[test]
fn words_that_no_count_ever_bore_out_are_withdrawn() {
    let rig = Rig::new(&[]);
    let request = post(CHAT, r#"{"model":"m","stream":true,"stream_options":{"include_usage":true}}"#);
    let words = content(&" river".repeat(40));
    let (_client, mut server) = rig.send(&request);
    server.send(SSE_HEAD).chunk(&words);
    rig.gauge.expect("output_tokens_total", &[], 40);
    server.chunk(DONE).chunk("");
    drop(server);
    rig.gauge.expect("requests_total", &[], 1);
    assert_eq!(rig.gauge.metric("output_tokens_total", &[]), None);

    for (requests, events) in [(2, usage(2)), (3, String::new())] {
        rig.chat("m", &format!("{}{events}{DONE}", content("a")));
        rig.gauge.expect("requests_total", &[], requests);
        rig.gauge.expect("output_tokens_total", &[], 42);
    }
}
