//! Which API a request belongs to, and an example of each.

use serde_json::Value;

use super::api::{Call, OTHER_TWINS, Routed, TWINS};
use super::form;

pub(super) fn find<'a>(method: &str, path_and_query: &'a str, body: &'a Value) -> Option<Routed<'a>> {
    let (path, query) = path_and_query.split_once('?').unwrap_or((path_and_query, ""));
    let call = Call { path: path.trim_end_matches('/'), query, body };
    TWINS.iter().chain(OTHER_TWINS).find_map(|twin| {
        let routed = (twin.route)(&call)?;
        let takes_get = || (twin.example)(true).1.is_null();
        (method == "POST" || (method == "GET" && takes_get())).then_some(routed)
    })
}

/// The APIs that generate text.
pub fn api_names() -> Vec<&'static str> {
    TWINS.iter().map(|twin| twin.name).collect()
}

/// The rest: pooling and audio.
pub fn other_api_names() -> Vec<&'static str> {
    OTHER_TWINS.iter().map(|twin| twin.name).collect()
}

/// The method, path with query, and body of a small request that asks for usage where it can.
///
/// # Panics
/// If `api_name` is not among `api_names` or `other_api_names`.
pub fn example_request(api_name: &str, stream: bool) -> (&'static str, String, String) {
    let twin = TWINS.iter().chain(OTHER_TWINS).find(|twin| twin.name == api_name).expect("a twin's name");
    match (twin.example)(stream) {
        (path, Value::Null) => ("GET", path, String::new()),
        (path, fields) if fields.get("file").is_some() => ("POST", path, form::write(&fields)),
        (path, body) => ("POST", path, body.to_string()),
    }
}
