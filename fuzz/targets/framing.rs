//! Everything that finds where a head, a chunk or an event ends, and decompression. The first byte picks one.
#![no_main]

#[path = "../../tests/core/sse_standard.rs"]
mod sse_standard;

use std::io::Read;

use libfuzzer_sys::fuzz_target;
use sse_standard::{by_our_parser, by_the_standard};
use streamgauge::observe::framing::decompress::Decompressor;
use streamgauge::proxy::{Chunked, HeadEnd};
use streamgauge_fuzz::{seed, split};

const ENCODINGS: [&str; 4] = ["gzip", "deflate", "br", "zstd"];

fuzz_target!(init: seed("framing", examples()), |data: &[u8]| {
    let Some((which, bytes)) = data.split_first() else { return };
    match which % 7 {
        0 => events(bytes),
        1 => chunks(bytes),
        2 => head(bytes),
        other => decompression(ENCODINGS[usize::from(other - 3)], bytes),
    }
});

fn examples() -> Vec<Vec<u8>> {
    let events: &[u8] = b"event: a\r\ndata: {}\ndata\n\n: comment\rdata:x\r\r{\"error\":1}\n\n";
    let level = flate2::Compression::fast();
    let sources: [Box<dyn Read>; 7] = [
        Box::new(events),
        Box::new(&b"2;a=b\r\nxy\r\nA\r\n0123456789\r\n0\r\nname: value\r\n\r\nnext"[..]),
        Box::new(&b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nname: value\r\n\r\nbody"[..]),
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

fn chunks(bytes: &[u8]) {
    let decode = |pieces: &[&[u8]]| {
        let (mut state, mut data) = (Chunked::default(), Vec::new());
        let left: usize = pieces.iter().map(|piece| state.decode(piece, &mut data).len()).sum();
        ((state != Chunked::Invalid).then_some(left), state, data)
    };
    assert_eq!(decode(&split(bytes)), decode(&[bytes]));

    let framed = |piece: &[u8]| [format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat();
    let wire: Vec<u8> = split(bytes).into_iter().chain([&[][..]]).flat_map(framed).collect();
    assert_eq!(decode(&split(&wire)), (Some(0), Chunked::Ended(Vec::new()), bytes.into()));
}

/// If we stopped hyper short of where its own parser ends the head, the request would hang.
fn head(bytes: &[u8]) {
    let mut length = 0;
    loop {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut response = httparse::Response::new(&mut headers);
        let Ok(httparse::Status::Complete(more)) = response.parse(&bytes[length..]) else { return };
        length += more;
        if !matches!(response.code, Some(100 | 102..=199)) {
            break;
        }
    }
    let mut end = HeadEnd::default();
    assert_eq!(bytes.iter().position(|&byte| end.is_at(byte)), Some(length - 1));
}

/// How far a damaged body gets before the damage is noticed depends on the cuts, but not what it says.
fn decompression(encoding: &str, bytes: &[u8]) {
    let decode = |pieces: &[&[u8]]| {
        let (mut decompressor, mut text) = (Decompressor::new(encoding).unwrap(), Vec::<u8>::new());
        let result = pieces.iter().try_for_each(|piece| decompressor.feed(piece, &mut |more| text.extend(more)));
        assert!(text.len() <= (8 << 20) + 500 * bytes.len());
        result.ok().map(|()| text)
    };
    if let (Some(whole), Some(cut)) = (decode(&[bytes]), decode(&split(bytes))) {
        assert!(whole == cut);
    }
}
