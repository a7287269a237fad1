//! Tells whether an error that came under status 200 is the caller's mistake. A server that has already sent its head
//! can only say so in the error's own code or type.
//!
//! A caller's mistake raises no alert, so an error that we don't know is the server's.

use super::json::Value;
use super::short_text;
use crate::record::is_callers_status;

/// What a field of an error holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorDetail {
    /// An HTTP status, or a name for the kind of error.
    Code,
    /// TGI's status, which is 422 for its own failures too.
    TgiStatus,
    Message,
}

/// The status that a name stands for, if it is one that servers give only to a caller's mistake.
fn status_of_name(name: &str) -> Option<u16> {
    Some(match name {
        "invalid_request_error" | "BadRequestError" | "INVALID_ARGUMENT" => 400,
        "context_length_exceeded" | "ContextWindowExceededError" | "exceed_context_size_error" => 400,
        "invalid_prompt" | "invalid_value" | "invalid_image" | "invalid_image_format" | "invalid_image_url" => 400,
        "invalid_base64_image" | "image_too_large" | "image_too_small" | "image_parse_error" => 400,
        "image_content_policy_violation" | "content_policy_violation" | "ContentPolicyViolationError" => 400,
        "authentication_error" | "invalid_api_key" | "UNAUTHENTICATED" => 401,
        "permission_error" | "PERMISSION_DENIED" => 403,
        "not_found_error" | "model_not_found" | "NOT_FOUND" => 404,
        "request_too_large" => 413,
        "validation" | "template_error" | "missing_template_variable" | "tool_error" => 422,
        _ => return None,
    })
}

/// How TGI begins the message of each error to which it would give 422 before a stream.
const TGI_REFUSALS: [&str; 4] = ["Input validation error", "Template error", "Missing template", "Tool error"];

/// What one event's error says of itself.
#[derive(Debug, Default)]
pub struct ErrorDetails {
    /// The start of the string that is being read.
    text: Vec<u8>,
    status: Option<u16>,
    tgi_status: Option<u16>,
    is_tgi_refusal: bool,
    named_status: Option<u16>,
    /// A general name may come with a more exact one, as `invalid_request_error` does with `rate_limit_exceeded`.
    has_other_name: bool,
}

impl ErrorDetails {
    pub fn set(&mut self, detail: ErrorDetail, value: Value<'_>) {
        match (detail, value) {
            (ErrorDetail::Code, Value::Number(number)) => self.status = self.status.or(error_status(number)),
            (ErrorDetail::TgiStatus, Value::Number(number)) => self.tgi_status = error_status(number),
            (ErrorDetail::Code, Value::StringEnd) => self.read_code(),
            (ErrorDetail::Message, Value::StringEnd) => {
                self.is_tgi_refusal = TGI_REFUSALS.iter().any(|start| self.text.starts_with(start.as_bytes()));
            }
            _ => short_text::collect(&mut self.text, value),
        }
    }

    fn read_code(&mut self) {
        let code = String::from_utf8_lossy(&self.text);
        self.status = self.status.or(code.parse().ok().and_then(error_status));
        match status_of_name(&code) {
            Some(status) => self.named_status = self.named_status.max(Some(status)),
            None => self.has_other_name |= !code.is_empty(),
        }
    }

    /// The status that the error stands for, if that puts it down to the caller. A number goes before a name.
    pub fn refusal_status(&self) -> Option<u16> {
        let tgi_status = self.tgi_status.filter(|&status| status != 422 || self.is_tgi_refusal);
        let status = self.status.or(tgi_status).or(self.named_status.filter(|_| !self.has_other_name))?;
        is_callers_status(status).then_some(status)
    }
}

fn error_status(number: f64) -> Option<u16> {
    (400.0..600.0).contains(&number).then_some(number as u16)
}
