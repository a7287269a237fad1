//! Tells whether an error that came under status 200 is the caller's mistake. A server that has already sent its head
//! can only say so in the error's own code or type.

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

/// Parts of the names that servers give to errors, with the status that each stands for. The first that is found
/// decides, so that `invalid_request_error` with the code `rate_limit_exceeded` is not the caller's.
const NAMES: [(&str, u16); 27] = [
    ("ratelimit", 429),
    ("quota", 429),
    ("overloaded", 503),
    ("timeout", 504),
    ("server", 500),
    ("internal", 500),
    ("authentication", 401),
    ("unauthenticated", 401),
    ("permission", 403),
    ("notfound", 404),
    ("toolarge", 413),
    ("unprocessable", 422),
    ("validation", 422),
    ("template", 422),
    ("toolerror", 422),
    ("badrequest", 400),
    ("invalidrequest", 400),
    ("invalidargument", 400),
    ("invalidprompt", 400),
    ("invalidimage", 400),
    ("invalidbase", 400),
    ("imagetoosmall", 400),
    ("imageparse", 400),
    ("emptyimage", 400),
    ("unsupportedimage", 400),
    ("contextlength", 400),
    ("contextsize", 400),
];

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
    /// The earliest position in `NAMES` that a code has matched.
    name: Option<usize>,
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
        let code = String::from_utf8_lossy(&self.text).to_ascii_lowercase();
        self.status = self.status.or(code.parse().ok().and_then(error_status));
        let letters: String = code.chars().filter(char::is_ascii_alphabetic).collect();
        let name = NAMES.iter().position(|(part, _)| letters.contains(part));
        self.name = self.name.into_iter().chain(name).min();
    }

    /// The status that the error stands for, if that puts it down to the caller. A number goes before a name.
    pub fn refusal_status(&self) -> Option<u16> {
        let tgi_status = self.tgi_status.filter(|&status| status != 422 || self.is_tgi_refusal);
        let status = self.status.or(tgi_status).or(self.name.map(|name| NAMES[name].1))?;
        is_callers_status(status).then_some(status)
    }
}

fn error_status(number: f64) -> Option<u16> {
    (400.0..600.0).contains(&number).then_some(number as u16)
}
