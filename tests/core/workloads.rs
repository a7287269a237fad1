//! Pooling, transcription and speech.

use serde_json::json;
use streamgauge::observe::{Ending, Endpoint, RequestScan};
use streamgauge::record::Outcome::*;

use crate::support::*;

const TRANSCRIPTIONS: &str = "/v1/audio/transcriptions";

#[test]
fn each_servers_pooling_reply_has_e2el_and_input_and_nothing_of_generation() {
    for (path, api, reply) in [
        ("/v1/embeddings", "embeddings", json!({"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 9}})),
        ("/api/embed", "embeddings", json!({"embeddings": [[0.5]], "prompt_eval_count": 9})),
        (
            "/v2/embed",
            "embeddings",
            json!({"embeddings": {"float": [[1]]}, "meta": {"billed_units": {"input_tokens": 9}}}),
        ),
        ("/encode", "embeddings", json!(vec![json!({"embedding": [1], "meta_info": {"prompt_tokens": 3}}); 3])),
        (
            "/models/m:embedContent",
            "embeddings",
            json!({"embedding": {"values": [1]}, "usageMetadata": {"promptTokenCount": 9}}),
        ),
        ("/v1/rerank", "rerank", json!({"results": [{"index": 0}], "usage": {"total_tokens": 9}})),
        ("/v1/score", "classify", json!({"scores": [[0.5]], "usage": {"prompt_tokens": 9, "completion_tokens": 0}})),
    ] {
        let record = Run::new(path, JSON).at(20, reply.to_string()).finish(30, Ending::Clean).into_record(Some(0));
        let found = (&*record.api, record.outcome, record.e2el_ms, record.input_tokens);
        assert_eq!(found, (api, Completed, Some(30.0), Some(9)), "{path}");
        assert_eq!((record.ttft_ms, record.output_tokens, record.tokens_per_second), (None, None, None), "{path}");
    }
}

#[test]
fn a_bare_array_or_bytes_has_its_count_in_a_header() {
    for headers in [
        [("content-type", JSON), ("x-compute-tokens", "9")],
        [("content-type", "application/octet-stream"), ("metadata", r#"{"usage":{"prompt_tokens":9}}"#)],
    ] {
        let run =
            Run::request("/embed", "{}", false).head(10, 200, &headers).at(20, json!(vec![[0.5]; 3000]).to_string());
        assert!(run.heard.losses.is_empty());
        let record = run.end();
        assert_eq!((record.outcome, record.input_tokens), (Completed, Some(9)));
    }
}

#[test]
fn a_forms_fields_are_found_after_the_file_and_not_inside_it() {
    let part = |name, value| format!("--x\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n");
    let decoy = format!("{}\r\n--xy\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nno", "\0".repeat(2000));
    let form = part("model", "whisper") + &part("file", &decoy) + &part("stream", "True") + "--x--\r\n";
    for_all(20, cuts(), |cuts| {
        let mut scan = RequestScan::new(Endpoint::recognise(TRANSCRIPTIONS).unwrap());
        split(form.as_bytes(), &cuts).into_iter().for_each(|piece| scan.feed(piece));
        assert_eq!((scan.description().model.as_deref(), scan.description().stream), (Some("whisper"), true));
    });
}

#[test]
fn a_transcript_may_be_streamed_or_plain_text() {
    let done = json!({"type": "transcript.text.done", "text": "a", "usage": {"input_tokens": 9, "output_tokens": 2}});
    let record =
        Run::new(TRANSCRIPTIONS, SSE).events(&[json!({"type": "transcript.text.delta", "delta": "a"}), done]).end();
    assert_eq!((record.ttft_ms, record.e2el_ms, record.output_tokens), (Some(100.0), Some(100.0), Some(2)));
    assert_eq!(Run::new(TRANSCRIPTIONS, "text/plain").at(100, "Hello.\n").end().outcome, Completed);
}

#[test]
fn a_wav_header_is_not_the_first_audio() {
    let header = || Run::new("/v1/audio/speech", "audio/wav").at(20, "RI").at(30, "FF....WAVEfmt ....data....");
    let record = header().at(100, [0; 8]).at(300, [0; 8]).end();
    assert_eq!((record.ttft_ms, record.e2el_ms, record.itl_ms), (Some(100.0), Some(300.0), None));
    assert_eq!(header().end().outcome, Empty);
}

#[test]
fn inputs_alone_may_be_for_tgi_or_tei_and_so_is_taken_for_neither() {
    for path in ["/", "/invocations"] {
        let mut scan = RequestScan::new(Endpoint::recognise(path).unwrap());
        scan.feed(br#"{"inputs":"a"}"#);
        assert!(!scan.is_inference(), "{path}");
    }
}

#[test]
fn another_workloads_reply_is_unmeasured_though_its_usage_looks_alike() {
    let usage = json!({"prompt_tokens": 9, "total_tokens": 9, "completion_tokens": 0});
    for (path, key) in [(CHAT, "data"), ("/v1/embeddings", "choices"), ("/v1/embeddings", "output")] {
        let record = Run::new(path, JSON).at(20, json!({key: [{"index": 0}], "usage": usage}).to_string()).end();
        assert_eq!((record.outcome, record.input_tokens, record.output_tokens), (Unmeasured, None, None), "{key}");
    }
}
