//! Where an event ends, and decompression. The first byte picks one.
#![no_main]

#[path = "../../tests/core/sse_standard.rs"]
mod sse_standard;

use std::io::Read;

use libfuzzer_sys::fuzz_target;
use sse_standard::{by_our_parser, by_the_standard};
use streamgauge::observe::framing::decompress::{DecodeError, Decompressor};
use streamgauge_fuzz::{seed, split};

const ENCODINGS: [&str; 4] = ["gzip", "deflate", "br", "zstd"];

fuzz_target!(init: seed("framing", examples()), |data: &[u8]| {
    let Some((which, bytes)) = data.split_first() else { return };
    match which % 5 {
        0 => events(bytes),
        other => decompression(ENCODINGS[usize::from(other - 1)], bytes),
    }
});

fn examples() -> Vec<Vec<u8>> {
    let events: &[u8] = b"event: a\r\ndata: {}\ndata\n\n: comment\rdata:x\r\r{\"error\":1}\n\n";
    let level = flate2::Compression::fast();
    let sources: [Box<dyn Read>; 5] = [
        Box::new(events),
        Box::new(flate2::read::GzEncoder::new(events, level)),
        Box::new(flate2::read::ZlibEncoder::new(events, level)),
        Box::new(brotli::CompressorReader::new(events, 4096, 5, 16)),
        Box::new(zstd::stream::read::Encoder::new(events, 1).unwrap()),
    ];
    let example = |(mut source, which): (Box<dyn Read>, u8)| {
        let mut bytes = vec![which];
        source.read_to_end(&mut bytes).unwrap();
        bytes
    };
    sources.into_iter().zip(0..).map(example).collect()
}

fn events(bytes: &[u8]) {
    let latin1 = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect::<String>();
    let ours: Vec<String> = by_our_parser(&split(bytes)).iter().map(|data| latin1(data)).collect();
    assert_eq!(ours, by_the_standard(&latin1(bytes)));
}

/// How far a damaged body gets before the damage is noticed depends on the cuts, but not what it says.
fn decompression(encoding: &str, bytes: &[u8]) {
    let decode = |pieces: &[&[u8]]| {
        let (mut decompressor, mut text) = (Decompressor::new(encoding).unwrap(), Vec::<u8>::new());
        let result = pieces.iter().try_for_each(|piece| {
            decompressor.feed(piece, &mut |more| text.extend(more))?;
            while decompressor.has_more() {
                decompressor.feed(&[], &mut |more| text.extend(more))?;
            }
            Ok::<_, DecodeError>(())
        });
        assert!(text.len() <= (8 << 20) + 500 * bytes.len());
        result.ok().map(|()| text)
    };
    if let (Some(whole), Some(cut)) = (decode(&[bytes]), decode(&split(bytes))) {
        assert!(whole == cut);
    }
}
