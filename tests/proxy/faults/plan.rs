//! All that happens to one request. The client, the server and the books each work it out from its number.

use streamgauge::tools::sim::{Scenario, Script, api_names, example_request};

use super::route::Route;

/// More than the sockets on both sides hold, so that a slow reader really holds the server back.
pub const BALLAST: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    SlowReader,
    /// The reply's head comes before the second half of the upload.
    EarlyHead,
    /// The whole reply does.
    EarlyReply,
    NoAnswer,
    Closed,
    Reset,
    ClientLeaves,
    Hang,
}

impl Fault {
    pub fn is_early(self) -> bool {
        matches!(self, Self::EarlyHead | Self::EarlyReply)
    }

    /// Whether the reply's body ends as HTTP says it should.
    pub fn ends_whole(self) -> bool {
        self.is_early() || matches!(self, Self::None | Self::SlowReader)
    }

    fn draw(route: Route, number: u64, random: &mut fastrand::Rng) -> Self {
        use Fault::*;
        // A hang lasts until the deadline, so it is rare, and short runs have none.
        if number % 1000 == 1 && route.requests >= 1000 {
            return Hang;
        }
        let faults = [None, None, None, None, SlowReader, EarlyHead, EarlyReply, NoAnswer, Closed, Reset, ClientLeaves];
        let fault = faults[random.usize(..faults.len())];
        // nginx stops an upload once its reply begins.
        if route.has_front && fault.is_early() { None } else { fault }
    }
}

pub struct Plan {
    pub number: u64,
    pub method: &'static str,
    pub target: String,
    pub upload: Vec<u8>,
    pub script: Script,
    /// What the server sends before the end or the fault.
    pub body: Vec<u8>,
    pub fault: Fault,
    pub outcome: &'static str,
    pub random: fastrand::Rng,
}

impl Plan {
    pub fn new(route: Route, number: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(route.seed << 32 | number);
        let api = api_names()[random.usize(..api_names().len())];
        let stream = api == "delta" || random.u8(..4) > 0;
        let fault = Fault::draw(route, number, &mut random);
        let is_heavy = fault == Fault::SlowReader && random.u8(..64) == 0;
        let cut = if api == "triton" && stream { "completed" } else { "incomplete" };
        let endings = [
            ("normal", "completed"),
            ("empty", "empty"),
            ("eof", cut),
            ("unterminated", cut),
            ("error", "stream_error"),
            ("malformed", "malformed"),
            ("http-error", "http_error"),
            ("normal", "unmeasured"),
        ];
        let (scenario, outcome) = match fault {
            Fault::None | Fault::SlowReader | Fault::EarlyHead | Fault::EarlyReply => {
                endings[random.usize(..endings.len())]
            }
            Fault::NoAnswer | Fault::Closed | Fault::Reset => ("normal", "upstream_error"),
            Fault::ClientLeaves => ("normal", "cancelled"),
            Fault::Hang => ("normal", "timeout"),
        };

        let (method, target, prompt) = example_request(api, stream);
        let scenario = Scenario::ALL.into_iter().find(|known| known.name() == scenario).unwrap();
        let mut script = scenario.script(method, &target, prompt.as_bytes()).unwrap();
        if outcome == "unmeasured" {
            script.content_type = "audio/wav";
        }
        let mut body = script.body();
        if !fault.ends_whole() {
            body.truncate(random.usize(..body.len() / 2));
        }
        if is_heavy {
            // A line of spaces means nothing in any framing.
            body = [&vec![b' '; BALLAST][..], b"\n", &body].concat();
        }
        if fault == Fault::None && random.u8(..8) == 0 {
            script.headers.push(("Content-Encoding", "zstd".into()));
            body = zstd::encode_all(&body[..], 1).unwrap();
        }
        let mut upload = prompt.into_bytes();
        if fault.is_early() {
            // JSON may end in any white space. A mix of it shows a piece that is lost or out of order.
            let length = 2 << random.u8(..17);
            upload.extend((0..length).map(|_| b" \t\n"[random.usize(..3)]));
        }
        Self { number, method, target, upload, script, body, fault, outcome, random }
    }

    /// The header that carries the number to the server, and to the record as its trace id.
    pub fn traceparent(&self) -> String {
        format!("00-{:032x}-0000000000000001-01", self.number)
    }

    pub fn from_trace_id(route: Route, trace_id: &str) -> Self {
        Self::new(route, u64::from_str_radix(&trace_id[..32], 16).unwrap())
    }

    /// What the client sends at once, and what it holds back until the answer.
    pub fn upload_parts(&self) -> (&[u8], &[u8]) {
        self.upload.split_at(if self.fault.is_early() { self.upload.len() / 2 } else { self.upload.len() })
    }
}
