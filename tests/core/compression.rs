use std::io::Write;
use std::sync::mpsc;

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};
use streamgauge::observe::Loss;
use streamgauge::record::Outcome;

use crate::support::*;

const CODINGS: [&str; 5] = ["gzip", "deflate", "Deflate", "br", "zstd"];

struct Wire(mpsc::Sender<Vec<u8>>);

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.send(bytes.into()).unwrap();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// What a server writes for each piece, and last for the end. `Deflate` stands for the raw form.
fn compress(coding: &str, pieces: &[String]) -> Vec<Vec<u8>> {
    let (wire, written) = mpsc::channel();
    let mut encoder: Box<dyn Write> = match coding {
        "gzip" => Box::new(GzEncoder::new(Wire(wire), Compression::fast())),
        "deflate" => Box::new(ZlibEncoder::new(Wire(wire), Compression::fast())),
        "Deflate" => Box::new(DeflateEncoder::new(Wire(wire), Compression::fast())),
        "br" => Box::new(brotli::CompressorWriter::new(Wire(wire), 4096, 1, 20)),
        _ => Box::new(zstd::Encoder::new(Wire(wire), 1).unwrap().auto_finish()),
    };
    let mut compressed = vec![];
    for piece in pieces {
        encoder.write_all(piece.as_bytes()).and_then(|()| encoder.flush()).unwrap();
        compressed.push(written.try_iter().flatten().collect());
    }
    drop(encoder);
    compressed.push(written.try_iter().flatten().collect());
    compressed
}

fn reply_in(coding: &str) -> Run {
    Run::request(CHAT, "{}", false).head(10, 200, &[("content-type", SSE), ("content-encoding", coding)])
}

#[test]
fn each_flushed_event_is_timed_as_it_arrives_however_it_is_cut() {
    let long = "many words ".repeat(9000);
    let events = [sse(&content("a")), sse(&content(&long)), sse(&usage(3)), DONE.into()];
    for_all(20, (proptest::sample::select(CODINGS.to_vec()), cuts()), |(coding, cuts)| {
        let mut run = reply_in(coding);
        for (ms, bytes) in [100, 200, 300, 400, 500].into_iter().zip(compress(coding, &events)) {
            run = split(&bytes, &cuts).into_iter().fold(run, |run, piece| run.at(ms, piece));
        }
        assert!(run.text() == format!("a{long}"), "{coding}");
        let record = run.end();
        assert_eq!([record.ttft_ms, record.e2el_ms, record.completion_ms], [100.0, 200.0, 400.0].map(Some), "{coding}");
    });
}

#[test]
fn an_empty_piece_before_the_first_byte_does_no_harm() {
    for coding in CODINGS {
        let run = reply_in(coding).at(50, "").at(100, compress(coding, &[DONE.into()]).concat());
        assert_eq!(run.end().outcome, Outcome::Empty, "{coding}");
    }
}

#[test]
fn corrupt_data_is_unmeasured() {
    for coding in CODINGS {
        assert_eq!(reply_in(coding).at(100, [0xff; 64]).end().outcome, Outcome::Unmeasured, "{coding}");
    }
}

#[test]
fn a_bomb_is_given_up() {
    let run = reply_in("zstd").at(100, compress("zstd", &[":".repeat(32 << 20)]).concat());
    assert_eq!(run.heard.losses, [Loss::DecompressionLimit]);
    assert_eq!(run.end().outcome, Outcome::Unmeasured);
}

#[test]
fn a_long_reply_that_compresses_a_hundredfold_is_no_bomb() {
    let mut random = fastrand::Rng::with_seed(6);
    let comments: String = (0..6000).map(|_| format!(":{:x}{}\n", random.u128(..), "-".repeat(2000))).collect();
    assert_eq!(reply_in("zstd").at(100, compress("zstd", &[comments + DONE]).concat()).end().outcome, Outcome::Empty);
}
