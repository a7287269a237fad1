//! A reply gives the same record from its packets as from an exchange that is handed its bytes, as the proxy's is.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, UNIX_EPOCH};

use serde_json::Value;
use streamgauge::exchange::*;
use streamgauge::record::{Outcome, Record};
use streamgauge::tap::{Link, Stamp, Tap};
use streamgauge::tools::sim::{Scenario, api_names, example_request, other_api_names};

use super::packets::{Connection, Flag, PORT};
use crate::support::{cuts, for_all, split};

/// The request and the reply's head pass at 0 ms.
struct Call {
    method: String,
    target: String,
    request: String,
    status: u16,
    headers: Vec<(&'static str, String)>,
    pieces: Vec<(u64, Vec<u8>)>,
    /// When the reply ends, or its client leaves.
    end: (u64, Ending),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Framing {
    Chunks,
    Length,
    Close,
}

#[derive(Default)]
struct Records(Mutex<Vec<Record>>);

impl Sink for Records {
    fn finished(&self, finished: &Finished<'_>) {
        self.0.lock().unwrap().push(Record { id: None, ..finished.record.clone() });
    }
}

/// The one record of what `drive` does, without its random id.
fn recorded(drive: impl FnOnce(Arc<Recorder>, &dyn Fn(u64) -> Stamp)) -> Record {
    let (records, start) = (Arc::new(Records::default()), Instant::now());
    let stamp =
        |ms| Stamp { at: start + Duration::from_millis(ms), wall_clock: UNIX_EPOCH + Duration::from_millis(ms) };
    // This API has no path of its own.
    let route = format!("{}=delta", example_request("delta", true).1).parse().unwrap();
    let settings = ExchangeSettings { routes: vec![route], ..Default::default() };
    let ledger = Ledger::new(Duration::MAX);
    drive(Arc::new(Recorder { settings, ledger, token_counter: None, sinks: vec![records.clone()] }), &stamp);
    let [record] = &records.0.lock().unwrap()[..] else { panic!("one record") };
    record.clone()
}

impl Call {
    fn directly(&self) -> Record {
        recorded(|recorder, stamp| {
            let Stamp { at, wall_clock } = stamp(0);
            let (path, query) = (self.target.split('?').next().unwrap(), self.target.split('?').nth(1));
            let start = RequestStart { method: &self.method, path, query, header: &|_| None, at, wall_clock };
            let mut exchange = Exchange::begin(&recorder, &start);
            exchange.request_body(self.request.as_bytes());
            exchange.request_body_ended(at);
            let header = |name: &str| self.headers.iter().find(|header| header.0 == name).map(|header| &*header.1);
            exchange.response_head(self.status, &header, at);
            for (ms, piece) in &self.pieces {
                exchange.response_body(piece, stamp(*ms).at);
            }
            exchange.finish(self.end.1, stamp(self.end.0).at);
        })
    }

    fn through_the_tap(&self, framing: Framing) -> Record {
        let Self { method, target, request, status, .. } = self;
        let mut head = format!("HTTP/1.1 {status} Any\r\n");
        head.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        let length: usize = self.pieces.iter().map(|(_, piece)| piece.len()).sum();
        match framing {
            Framing::Chunks => head += "transfer-encoding: chunked\r\n",
            Framing::Length => head += &format!("content-length: {length}\r\n"),
            Framing::Close => {}
        }
        let mut connection = Connection::new();
        connection.client(0, format!("{method} {target} HTTP/1.1\r\ncontent-length: {}\r\n\r\n", request.len()));
        connection.client(0, request).server(0, head + "\r\n");
        for (ms, piece) in &self.pieces {
            let chunk = [format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat();
            connection.server(*ms, if framing == Framing::Chunks { &chunk } else { piece });
        }
        match (self.end, framing) {
            ((ms, Ending::ClientLeft), _) => connection.send(ms, true, Flag::Fin, ""),
            ((ms, _), Framing::Chunks) => connection.server(ms, "0\r\n\r\n"),
            ((ms, _), _) => connection.send(ms, false, Flag::Fin, ""),
        };
        recorded(|recorder, stamp| {
            let mut tap = Tap::new([(PORT, recorder)].into());
            connection.packets.iter().for_each(|packet| tap.packet(Link::Ip, &packet.bytes(), stamp(packet.ms)));
            tap.finish();
        })
    }
}

#[test]
fn every_recorded_reply_gives_the_same_record() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let index: Vec<Value> = serde_json::from_slice(&fs::read(folder.join("index.json")).unwrap()).unwrap();
    assert!(index.len() > 30);
    for_all(2, cuts(), |cuts| {
        for fixture in &index {
            let text = |key: &str| fixture[key].as_str().unwrap();
            let body = fs::read(folder.join(text("file"))).unwrap();
            let pieces: Vec<_> = (1..).zip(split(&body, &cuts).into_iter().map(Vec::from)).collect();
            let call = Call {
                method: "POST".into(),
                target: text("path").into(),
                request: fixture["request"].to_string(),
                status: 200,
                headers: vec![("content-type", text("content_type").into())],
                end: (pieces.len() as u64, Ending::Clean),
                pieces,
            };
            let expected = call.directly();
            assert_eq!(expected.outcome, Outcome::Completed, "{}", text("file"));
            for framing in [Framing::Chunks, Framing::Length, Framing::Close] {
                assert_eq!(call.through_the_tap(framing), expected, "{} {framing:?}", text("file"));
            }
        }
    });
}

#[test]
fn every_scenario_of_every_api_gives_the_same_record() {
    for (name, stream) in
        api_names().into_iter().chain(other_api_names()).flat_map(|name| [(name, true), (name, false)])
    {
        for scenario in Scenario::ALL {
            let (method, target, request) = example_request(name, stream);
            let script = scenario.script(method, &target, request.as_bytes()).unwrap();
            // A tap sets no deadline, so it is the client that gives up.
            let (end, ending) = match scenario.name() {
                "timeout" => (Scenario::DEADLINE, Ending::ClientLeft),
                _ => (script.close, Ending::Clean),
            };
            let pieces = script.pieces.iter().filter(|(at, piece)| *at <= end && !piece.is_empty());
            let call = Call {
                method: method.to_string(),
                target,
                request,
                status: script.status,
                pieces: pieces.map(|(at, piece)| (at.as_millis() as u64, piece.to_vec())).collect(),
                headers: [script.headers, vec![("content-type", script.content_type.into())]].concat(),
                end: (end.as_millis() as u64, ending),
            };
            for framing in [Framing::Chunks, Framing::Close] {
                assert_eq!(call.through_the_tap(framing), call.directly(), "{name} {} {framing:?}", scenario.name());
            }
        }
    }
}
