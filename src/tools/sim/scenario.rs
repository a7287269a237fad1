//! Eight fixed replies with known timings. Scripts are plain data, so tests can play them on any clock.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use strum::{Display, IntoStaticStr};

use super::api::SimApi;
use super::reply::Generation;
use super::request::SimRequest;
use super::wire::{JSON, WireEvent, WireWriter};

const TOKENS: [&str; 3] = ["Hello", ", ", "世界!"];
const NOT_JSON: &str = "{not json}";
const FAILURE: &str = "simulated failure";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Display, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Scenario {
    /// Output at 350, 450 and 570 ms, and the done signal at 670 ms
    Normal,
    /// The done signal at 100 ms, with no output
    Empty,
    /// Output at 350 ms, then a clean end with no done signal
    Eof,
    /// Silence for 1 s
    Timeout,
    /// An error event at 350 ms
    Error,
    /// Data that is not JSON at 350 ms
    Malformed,
    /// Status 503
    HttpError,
    /// As normal, but the done signal lacks its terminator
    Unterminated,
}

/// A response. Its head is sent at once, and times count from the arrival of the request's head.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Script {
    pub status: u16,
    pub content_type: &'static str,
    /// Headers besides `Content-Type`.
    pub headers: Vec<(&'static str, String)>,
    pub pieces: Vec<(Duration, Bytes)>,
    /// When the body ends, cleanly.
    pub close: Duration,
}

impl Script {
    /// All the pieces, joined.
    pub fn body(&self) -> Vec<u8> {
        self.pieces.iter().flat_map(|(_, bytes)| bytes.iter().copied()).collect()
    }
}

/// Bytes at so many milliseconds. The body ends with the last, which may be empty.
type Pieces = Vec<(u64, Bytes)>;

impl Scenario {
    pub const ALL: [Self; 8] = [
        Self::Normal,
        Self::Empty,
        Self::Eof,
        Self::Timeout,
        Self::Error,
        Self::Malformed,
        Self::HttpError,
        Self::Unterminated,
    ];

    /// The client's deadline under which [`Scenario::Timeout`] times out.
    pub const DEADLINE: Duration = Duration::from_millis(250);

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The answer to a request, or `None` if that is not an inference request.
    pub fn script(self, method: &str, path_and_query: &str, body: &[u8]) -> Option<Script> {
        Some(self.answer(SimRequest::parse(method, path_and_query, body).ok()?))
    }

    pub(super) fn answer(self, request: SimRequest) -> Script {
        let api = request.api;
        let stream = request.stream;
        let mut reply = Generation::new(request.generation, 1, SystemTime::UNIX_EPOCH);
        let (status, content_type, pieces) = match (self, stream) {
            (Self::HttpError, _) => (503, JSON, self.whole(api, &mut reply)),
            (_, true) => (200, api.framing().content_type(), self.streamed(api, &mut reply)),
            (_, false) => (200, JSON, self.whole(api, &mut reply)),
        };
        let close = Duration::from_millis(pieces.last().map_or(0, |&(at, _)| at));
        let pieces = pieces.into_iter().filter(|(_, bytes)| !bytes.is_empty());
        let pieces = pieces.map(|(at, bytes)| (Duration::from_millis(at), bytes)).collect();
        let headers = if stream { api.stream_headers() } else { api.whole_headers(&reply) };
        Script { status, content_type, headers, pieces, close }
    }

    fn streamed(self, api: &dyn SimApi, reply: &mut Generation) -> Pieces {
        let mut writer = WireWriter::new(api.framing());
        let mut pieces: Pieces = vec![(0, (writer.comment("open") + &writer.write(api.opening(reply))).into())];
        let mut token = |text| {
            reply.push(text);
            api.token(reply, text)
        };
        match self {
            Self::Normal | Self::Unterminated => {
                let [mut first, second, third] = TOKENS.map(token);
                // A line break between a key and its value, which SSE sends as two `data:` lines.
                first.data = first.data.replacen(':', ":\n", 1);
                pieces.push((350, writer.write([first]).into()));
                pieces.push((450, writer.write([second]).into()));
                let (start, rest) = cut_inside_a_character(writer.write([third]));
                let done = self.unterminate(writer.finish(api.closing(reply)), api.framing().terminator());
                pieces.extend([(550, start), (570, rest), (670, done.into())]);
                if !api.is_done_by_closing() {
                    pieces.push((820, Bytes::new()));
                }
            }
            Self::Eof => pieces.push((350, writer.write([token(TOKENS[0])]).into())),
            Self::Empty => pieces.push((100, writer.finish(api.closing(reply)).into())),
            Self::Timeout => pieces.push((1000, Bytes::new())),
            Self::Error | Self::HttpError => pieces.push((350, writer.finish(api.failure(FAILURE)).into())),
            Self::Malformed => pieces.push((350, writer.finish([WireEvent::text(NOT_JSON)]).into())),
        }
        pieces
    }

    fn whole(self, api: &dyn SimApi, reply: &mut Generation) -> Pieces {
        match self {
            Self::Normal | Self::Unterminated => {
                for token in TOKENS {
                    reply.push(token);
                }
                let (start, rest) = cut_inside_a_character(self.unterminate(api.whole(reply).to_string(), "}"));
                vec![(550, start), (670, rest)]
            }
            Self::Eof => {
                reply.push(TOKENS[0]);
                let whole = api.whole(reply).to_string();
                // A pooling reply has no text to cut after.
                let cut = whole.find(TOKENS[0]).map_or(whole.len() / 2, |start| start + TOKENS[0].len());
                vec![(350, Bytes::from(whole).slice(..cut))]
            }
            Self::Empty => vec![(100, api.whole(reply).to_string().into())],
            Self::Timeout => vec![(1000, Bytes::new())],
            Self::Error => vec![(350, api.error(FAILURE).to_string().into())],
            Self::HttpError => vec![(0, api.error(FAILURE).to_string().into())],
            Self::Malformed => vec![(350, NOT_JSON.into())],
        }
    }

    fn unterminate(self, text: String, terminator: &str) -> String {
        if self == Self::Unterminated { text.strip_suffix(terminator).unwrap_or(&text).into() } else { text }
    }
}

fn cut_inside_a_character(text: String) -> (Bytes, Bytes) {
    let cut = text.find(TOKENS[2]).map_or(0, |start| start + 1);
    let mut rest = Bytes::from(text);
    (rest.split_to(cut), rest)
}
