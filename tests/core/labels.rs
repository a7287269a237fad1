//! `--label`: what may be named, and the value that each request gets.

use streamgauge::observe::{Api, Endpoint, LabelError, LabelRules, RequestScan};

use crate::support::CHAT;

fn rules(flags: &[&str]) -> Result<LabelRules, LabelError> {
    LabelRules::new(flags.iter().map(|flag| flag.parse()).collect::<Result<_, _>>()?)
}

fn scan(api: Api, flags: &[&str], headers: &[(&str, &str)], query: Option<&str>) -> RequestScan {
    let header = |name: &str| headers.iter().find(|(found, _)| *found == name).map(|&(_, value)| value);
    RequestScan::with_labels(Endpoint::new(api, CHAT), rules(flags).unwrap(), &header, query)
}

fn from_head(source: &str, headers: &[(&str, &str)], query: Option<&str>) -> String {
    scan(Api::Chat, &[&format!("x={source}")], headers, query).description().labels["x"].clone()
}

/// The value must be the same wherever the body is cut.
fn from_body(api: Api, path: &str, body: &str) -> String {
    let [whole, bytewise] = [body.len(), 1].map(|size| {
        let mut scan = scan(api, &[&format!("x=body:{path}")], &[], None);
        body.as_bytes().chunks(size).for_each(|piece| scan.feed(piece));
        scan.description().labels["x"].clone()
    });
    assert_eq!(whole, bytewise);
    whole
}

#[test]
fn a_header_or_a_baggage_entry_gives_its_value_and_a_missing_one_is_unknown() {
    assert_eq!(from_head("header:X-Team", &[("x-team", "Search")], None), "Search");
    assert_eq!(from_head("header:X-Team", &[("x-team", " ")], None), "unknown");
    assert_eq!(from_head("header:X-Team", &[], None), "unknown");
    let baggage = [("baggage", "subteam=a;team=no,broken, team = caf%C3%A9%2C=1 ;ttl=3,team=later")];
    assert_eq!(from_head("baggage:team", &baggage, None), "café,=1");
    assert_eq!(from_head("baggage:Team", &baggage, None), "unknown");
}

#[test]
fn a_key_has_one_fingerprint_in_every_form() {
    // SHA-256's own test vector for "abc".
    const ABC: &str = "ba7816bf8f01";
    for header in [
        ("authorization", "Bearer abc"),
        ("authorization", "bearer   abc"),
        ("x-api-key", "abc"),
        ("x-goog-api-key", "abc"),
        ("api-key", "abc"),
    ] {
        assert_eq!(from_head("api-key", &[header], None), ABC, "{header:?}");
    }
    assert_eq!(from_head("api-key", &[("x-api-key", "")], Some("alt=sse&monkey=1&key=a%62c")), ABC);
    assert_eq!(from_head("api-key", &[("authorization", "Bearer gateway"), ("x-api-key", "abc")], None), ABC);
    for authorization in ["Basic YTpi", "Bearer ", "Bearer"] {
        assert_eq!(from_head("api-key", &[("authorization", authorization)], Some("key=")), "unknown");
    }
}

#[test]
fn a_body_path_gives_only_the_plain_value_at_that_very_path() {
    let team = |value: &str| {
        let body =
            format!(r#"{{"team":"no","messages":[{{"metadata":{{"team":"no"}}}}],"metadata":{{"team":{value}}}}}"#);
        from_body(Api::Chat, "metadata.team", &body)
    };
    assert_eq!([r#""caf\u00e9 \"a\"""#, "1234567", "true"].map(team), ["café \"a\"", "1234567", "true"]);
    for value in ["null", r#""""#, r#"["a"]"#, r#"{"team":"a"}"#, "9007199254740993"] {
        assert_eq!(team(value), "unknown", "{value}");
    }
    assert_eq!(from_body(Api::Chat, "user", r#"{"user":"cut of"#), "unknown");
    let form = "--b\r\nContent-Disposition: form-data; name=\"user\"\r\n\r\nann\r\n--b--\r\n";
    assert_eq!(from_body(Api::Transcription, "user", form), "ann");
}

#[test]
fn labels_and_the_model_do_not_mix() {
    let mut scan = scan(Api::Chat, &["a=body:user", "b=body:parameters.team"], &[], None);
    scan.feed(br#"{"user":"ann","model":"m","parameters":{"team":"t","return_full_text":true}}"#);
    let found = scan.description();
    assert_eq!((found.model.as_deref(), found.echo), (Some("m"), true));
    assert_eq!(Vec::from_iter(found.labels.values()), ["ann", "t"]);
}

#[test]
fn a_value_is_short_and_has_no_control_characters() {
    assert_eq!(from_body(Api::Chat, "user", r#"{"user":"a\n\u001b[2J\u202eb"}"#), "a\u{fffd}\u{fffd}[2J\u{fffd}b");
    assert_eq!(from_head("baggage:x", &[("baggage", "x=%00%ff")], None), "\u{fffd}\u{fffd}");
    let long = "€".repeat(10_000);
    assert_eq!(from_body(Api::Chat, "user", &format!(r#"{{"user":"{long}"}}"#)), "€".repeat(42));
    assert_eq!(from_head("header:x", &[("x", &long)], None), "€".repeat(42));
}

#[test]
fn sources_that_hold_credentials_or_prompts_are_refused() {
    let refusal = |source: &str| rules(&[&format!("x={source}")]).err();
    let headers = "Authorization Proxy-Authorization Cookie X-API-Key api-key apikey x-goog-api-key X-Auth-Token \
        Ocp-Apim-Subscription-Key CF-Access-Client-Secret X-Goog-IAP-JWT-Assertion x-amzn-oidc-accesstoken Helicone-Auth";
    let others =
        ["body:api_key", "body:metadata.accessToken", "header:X-Passwd", "baggage:session.token"].map(String::from);
    for source in headers.split(' ').map(|name| format!("header:{name}")).chain(others) {
        assert!(matches!(refusal(&source), Some(LabelError::Credential(_))), "{source}");
    }
    for path in
        "prompt input inputs messages[].content system instructions contents query prompt.variables.a".split(' ')
    {
        assert!(matches!(refusal(&format!("body:{path}")), Some(LabelError::Prompt(_))), "{path}");
    }
    for source in ["header:X-Auth-Request-User", "header:X-Api-Key-Id", "body:max_tokens", "body:metadata.user_id"] {
        assert_eq!(refusal(source), None, "{source}");
    }
}

#[test]
fn a_flag_that_could_not_work_is_refused() {
    let long_key = format!("x=body:{}", "k".repeat(41));
    for (flags, error) in [
        (&["team"][..], LabelError::Syntax),
        (&["team=X-Team"], LabelError::Syntax),
        (&["cost-center=api-key"], LabelError::Name),
        (&["__name__=api-key"], LabelError::Name),
        (&["=api-key"], LabelError::Name),
        (&["le=api-key"], LabelError::TakenName("le".into())),
        (&["input=api-key"], LabelError::TakenName("input".into())),
        (&["x=header:X Team"], LabelError::Token("X Team".into())),
        (&["x=body:a..b"], LabelError::Path),
        (&["x=body:tags[0]"], LabelError::Path),
        (&[&long_key], LabelError::Path),
        (&["x=body:model"], LabelError::Measured("model".into())),
        (&["x=body:user", "x=api-key"], LabelError::Repeated("x".into())),
        (&["x=body:user", "y=body:user"], LabelError::Repeated("y".into())),
    ] {
        assert_eq!(rules(flags).err(), Some(error), "{flags:?}");
    }
}
