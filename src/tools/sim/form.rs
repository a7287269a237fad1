//! `multipart/form-data`, to and from an object of its fields.

use serde_json::Value;

const BOUNDARY: &str = "--sim";

/// `true` and `false` become booleans, and all else is text. `None` if `body` is no form.
pub(super) fn parse(body: &[u8]) -> Option<Value> {
    let body = String::from_utf8_lossy(body);
    let (boundary, parts) = body.split_once("\r\n")?;
    boundary.strip_prefix("--")?;
    let end_of_part = format!("\r\n{boundary}");
    let fields = parts.split(&end_of_part).filter_map(|part| {
        let (headers, value) = part.split_once("\r\n\r\n")?;
        let name = headers.split_once("; name=\"")?.1.split_once('"')?.0;
        Some((name, value.parse::<bool>().map_or_else(|_| value.into(), Value::Bool)))
    });
    Some(fields.collect())
}

pub(super) fn write(fields: &Value) -> String {
    let mut form = String::new();
    for (name, value) in fields.as_object().into_iter().flatten() {
        let value = value.as_str().map_or_else(|| value.to_string(), String::from);
        form += &format!("{BOUNDARY}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n");
    }
    form + BOUNDARY + "--\r\n"
}
