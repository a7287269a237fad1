use serde_json::json;
use streamgauge::observe::{Api, Api::*, Endpoint, RequestScan, Route, TraceContext};

use crate::support::*;

#[test]
fn apis_are_recognised_by_suffix() {
    for (path, api, model, stream) in [
        ("/v1/chat/completions", Chat, None, false),
        ("/team/a/v1/chat/completions/", Chat, None, false),
        ("/openai/deployments/big/chat/completions", Chat, Some("big"), false),
        ("/v1/completions", Completions, None, false),
        ("/v1/responses", Responses, None, false),
        ("/anthropic/v1/messages", Messages, None, false),
        ("/v1beta/models/g-2:streamGenerateContent", Gemini, Some("g-2"), true),
        ("/v1/projects/p/publishers/google/models/g:generateContent", Gemini, Some("g"), false),
        ("/v1/publishers/anthropic/models/c@1:streamRawPredict", Messages, Some("c@1"), false),
        ("/inference/v1/generate", Tokens, None, false),
        ("/api/chat", Ollama, None, true),
        ("/api/generate", Ollama, None, true),
        ("/generate_stream", Tgi, None, true),
        ("/generate", Sglang, None, false),
        ("/completion", Llamacpp, None, false),
        ("/infill", Llamacpp, None, false),
        ("/v2/models/t/versions/3/generate_stream", Triton, Some("t"), true),
        ("/v2/models/t/generate", Triton, Some("t"), false),
    ] {
        let asked = asked(path, "{}");
        assert_eq!((asked.api, asked.model.as_deref(), asked.stream), (api, model, stream), "{path}");
    }
    assert_eq!(asked("/generate", r#"{"inputs":"hi"}"#).api, Tgi);
    assert_eq!(asked(CHAT, r#"{"inputs":"hi"}"#).api, Chat);
    for path in [
        "/v1/models",
        "/v1/messages/count_tokens",
        "/v1/threads/t/messages",
        "/v1/responses/r1",
        "/regenerate",
        "/stream",
        "/v1/publishers/anthropic/models/count-tokens:rawPredict",
    ] {
        assert_eq!(Endpoint::recognise(path), None, "{path}");
    }
}

#[test]
fn routes_come_first_and_only_posts_generate() {
    let routes: Vec<Route> =
        ["/stream=delta", "/private/*=none", "/a*/b*/go=chat"].map(|route| route.parse().unwrap()).into();
    let find =
        |method, prefix, path| Endpoint::find(&routes, method, prefix, path, None).ok().map(|endpoint| endpoint.api);
    assert_eq!(find("GET", "", "/stream"), Some(Delta));
    assert_eq!(find("POST", "", "/a1/2/b/go"), Some(Chat));
    assert_eq!(find("POST", "/v1", "/messages"), Some(Messages));
    for (method, path) in [
        ("POST", "/private/v1/completions"),
        ("GET", CHAT),
        ("OPTIONS", CHAT),
        ("HEAD", "/stream"),
        ("GET", "/streams"),
        ("POST", "/a/go"),
    ] {
        assert_eq!(find(method, "", path), None, "{method} {path}");
    }
}

#[test]
fn a_routes_pattern_is_a_path_without_a_query() {
    assert!(["stream=delta", "/stream?a=delta"].iter().all(|route| route.parse::<Route>().is_err()));
}

#[test]
fn an_apis_name_is_the_same_in_flags_labels_and_records() {
    for &api in Api::ALL {
        assert_eq!((api.name().parse(), json!(api)), (Ok(api), json!(api.name())));
    }
}

#[test]
fn model_and_stream_are_found_after_anything_and_only_at_the_top() {
    let decoy =
        json!([{"model": "inner", "stream": false, "content": format!("\"model\":\"text\\{}", "A".repeat(100_000))}]);
    let body = format!(r#"{{"messages":{decoy},"m\u006fdel":"org\/m\u00e9","stream":true}}"#);
    for_all(8, cuts(), |cuts| {
        let mut scan = RequestScan::new(Endpoint::new(Chat, CHAT));
        split(body.as_bytes(), &cuts).into_iter().for_each(|piece| scan.feed(piece));
        assert_eq!((scan.description().model.as_deref(), scan.description().stream), (Some("org/mé"), true));
    });
}

#[test]
fn a_model_that_is_not_a_whole_name_is_unknown() {
    for body in [r#"{"model":null}"#, r#"{"model":""}"#, r#"{"model":["a"]}"#, r#"{"model":"cut"#, "model=a"] {
        assert_eq!(asked(CHAT, body).model, None, "{body}");
    }
    assert_eq!(asked(CHAT, &json!({"model": "m".repeat(9000)}).to_string()).model.unwrap().len(), 256);
}

#[test]
fn only_a_well_formed_traceparent_has_a_trace_id() {
    let id = "0af7651916cd43dd8448eb211c80319c";
    let state = format!("a=1,b={}", "x".repeat(600));
    let read = |parent: &str| TraceContext::read(&|name| Some(if name == "traceparent" { parent } else { &state }));
    let expected = TraceContext { trace_id: id.into(), span_id: 0xb7ad6b7169203331, flags: 3, state: "a=1".into() };
    assert_eq!(read(&format!("00-{id}-b7ad6b7169203331-03")), Some(expected));
    for bad in [
        format!("ff-{id}-b7ad6b7169203331-01"),
        format!("00-{}-b7ad6b7169203331-01", "0".repeat(32)),
        format!("00-{}\"-b7ad6b7169203331-01", &id[1..]),
        id.into(),
    ] {
        assert_eq!(read(&bad), None, "{bad}");
    }
}

#[test]
fn on_a_path_that_apis_share_the_body_decides() {
    for (path, body, api) in [
        ("/invocations", r#"{"prompt":null,"messages":[]}"#, Chat),
        ("/invocations", r#"{"prompt":"a"}"#, Completions),
        ("/invocations", r#"{"input":["a"]}"#, Embeddings),
        ("/invocations", r#"{"documents":["a"],"query":"b"}"#, Rerank),
        ("/v1/publishers/mistralai/models/m:rawPredict", r#"{"messages":[]}"#, Chat),
        ("/", r#"{"inputs":"a","parameters":{}}"#, Tgi),
        ("/", r#"{"query":"a","texts":["b"]}"#, Rerank),
        ("/invocations", r#"{"messages":[],"encoding_format":"float"}"#, Embeddings),
        ("/invocations", r#"{"input":[{"role":"user"}]}"#, Responses),
        ("/invocations", r#"{"input":"a","instructions":"b"}"#, Responses),
    ] {
        assert_eq!(asked(path, body).api, api, "{path} {body}");
    }
}

#[test]
fn sequences_are_prompts_times_choices() {
    for (path, body, counts) in [
        (CHAT, r#"{"messages":[{},{}],"n":3}"#, Some((1, 3))),
        ("/v1/completions", r#"{"prompt":["a","b"],"n":2}"#, Some((2, 4))),
        ("/v1/completions", r#"{"prompt":[1,2,3]}"#, Some((1, 1))),
        ("/v1/completions", r#"{"prompt":[[1,2],[3],[4]]}"#, Some((3, 3))),
        ("/generate", r#"{"text":"a","sampling_params":{"n":2}}"#, Some((1, 2))),
        ("/v1/responses", r#"{"input":[{},{}]}"#, Some((1, 1))),
        ("/v1/embeddings", r#"{"input":["a","b"]}"#, Some((2, 2))),
        ("/v1/rerank", r#"{"query":"q","documents":["a","b"]}"#, Some((2, 2))),
        (CHAT, r#"{"messages":["#, None),
    ] {
        let asked = asked(path, body);
        assert_eq!(asked.prompts.zip(asked.sequences), counts, "{body}");
    }
}

#[test]
fn no_file_in_a_form_gives_the_model() {
    let model_of = |disposition: &str| {
        let mut scan = RequestScan::new(Endpoint::recognise("/v1/audio/transcriptions").unwrap());
        scan.feed(format!("--b\r\nContent-Disposition: form-data; {disposition}\r\n\r\ntext\r\n--b--\r\n").as_bytes());
        scan.description().model.clone()
    };
    for field in ["name=\"model\"", "name=model", "name=model;", "name=model\r\nContent-Type: text/plain"] {
        assert_eq!(model_of(field).as_deref(), Some("text"), "{field}");
    }
    for file in [
        r#"filename="a; name=model; b"; name="file""#,
        r#"filename="a\"; name=model; b"; name="file""#,
        r#"name="model"; filename="a""#,
        "name=model; filename*=UTF-8''a",
        "name=model;\r\n filename=a",
        "name=file; filename=\"a\r\nContent-Disposition: form-data; name=model",
        &format!("name=model{}; filename=a", " ".repeat(600)),
    ] {
        assert_eq!(model_of(file), None, "{file}");
    }
}

#[test]
fn a_batch_of_chats_has_a_prompt_for_each_conversation() {
    let body = r#"{"messages":[[{"role":"user"},{"role":"user"}],[{"role":"user"}]]}"#;
    let batch = asked("/v1/chat/completions/batch", body);
    assert_eq!((batch.api, batch.prompts), (Chat, Some(2)));
    assert_eq!(asked(CHAT, r#"{"messages":[{"role":"user"},{"role":"user"}]}"#).prompts, Some(1));
}

#[test]
fn triton_repeats_the_prompt_unless_told_not_to() {
    let echoes = |body| asked("/v2/models/m/generate", body).echo;
    assert!(echoes(r#"{"stream":false}"#));
    assert!(!echoes(r#"{"exclude_input_in_output":true}"#) && !echoes(r#"{"parameters":{"stream":true}}"#));
}

#[test]
fn a_label_may_share_its_source_with_the_token_limit() {
    let rules = streamgauge::observe::LabelRules::new(vec!["limit=body:max_tokens".parse().unwrap()]).unwrap();
    let mut scan = RequestScan::with_labels(Endpoint::recognise(CHAT).unwrap(), rules, &|_| None, None);
    scan.feed(br#"{"max_tokens":1}"#);
    assert_eq!((&*scan.description().labels["limit"], scan.description().wants_one_token), ("1", true));
}
