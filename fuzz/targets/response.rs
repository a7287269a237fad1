//! The codec for the upstream's HTTP/1 responses. The first byte picks the request's method.
#![no_main]

use hyper::{Method, Version};
use libfuzzer_sys::fuzz_target;
use streamgauge::http::{
    BodyLength, ChunkSizeLine, Fields, HeadDecoder, InvalidResponse, MAX_HEADERS, ResponseHead, last_chunk,
    response_head,
};
use streamgauge_fuzz::{seed, split};

const EXAMPLES: [&str; 8] = [
    "\0HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2;a=b\r\nxy\r\nA\r\n0123456789\r\n0\r\nName: value\r\n\r\nnext",
    "\0HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 404 Gone away\r\nContent-Length: 4\r\ncontent-length: 4, 4\r\n\r\nbody",
    "\0HTTP/1.1 200 \r\nContent-Length: 1\r\nTransfer-Encoding: gzip, chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n",
    "\0\r\nHTTP/1.0 200\nConnection: keep-alive\n\nuntil the close",
    "\0HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: gzip\r\n\r\nuntil the close",
    "\0HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\nframes",
    "\0HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n",
    "\x01HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n",
];

fuzz_target!(init: seed("response", EXAMPLES.map(Vec::from)), |data: &[u8]| {
    let Some((which, wire)) = data.split_first() else { return };
    let method = if which % 2 == 0 { Method::POST } else { Method::HEAD };
    let decoded = decode(&method, &[wire]);
    assert_eq!(decoded, decode(&method, &split(wire)));
    agrees_with_httparse(wire, &decoded);
    if let Ok(Some(response)) = decoded {
        survives_encoding(&method, response);
    }
});

/// `Ok(None)` if the head did not end.
type Decoded = Result<Option<Response>, InvalidResponse>;

#[derive(Debug, PartialEq)]
struct Response {
    head: ResponseHead,
    body: Vec<u8>,
    /// `None` if the body did not end.
    trailers: Option<Result<Fields, InvalidResponse>>,
    is_reusable: bool,
}

/// Decodes all that comes on a connection, which then closes.
fn decode(method: &Method, pieces: &[&[u8]]) -> Decoded {
    let mut heads = HeadDecoder::new(method);
    for (index, mut piece) in pieces.iter().copied().enumerate() {
        let Some((head, mut decoder)) = heads.feed(&mut piece)? else {
            assert!(piece.is_empty());
            continue;
        };
        let mut body = Vec::new();
        for piece in [piece].iter().chain(&pieces[index + 1..]) {
            decoder.feed(piece, &mut body);
        }
        decoder.close();
        let trailers = decoder.is_over().then(|| decoder.trailers());
        let is_reusable = matches!(trailers, Some(Ok(_))) && decoder.keeps_alive();
        return Ok(Some(Response { head, body, trailers, is_reusable }));
    }
    Ok(None)
}

/// If we looked for a head's end anywhere else than httparse finds it, the request would hang.
fn agrees_with_httparse(mut wire: &[u8], ours: &Decoded) {
    loop {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut theirs = httparse::Response::new(&mut headers);
        let mut config = httparse::ParserConfig::default();
        config.allow_spaces_after_header_name_in_responses(true);
        let Ok(httparse::Status::Complete(length)) = config.parse_response(&mut theirs, wire) else {
            return assert!(!matches!(ours, Ok(Some(_))), "{ours:?}");
        };
        wire = &wire[length..];
        let status = theirs.code.unwrap();
        if matches!(status, 100 | 102..=199) {
            continue;
        }
        return match ours {
            Ok(Some(ours)) => {
                assert_eq!(ours.head.status, status);
                assert!(ours.head.fields.iter().eq(theirs.headers.iter().map(|header| (header.name, header.value))));
                body_agrees(wire, ours);
            }
            Err(InvalidResponse::Status) => assert!(status < 100),
            Err(InvalidResponse::Framing) => assert!(theirs.headers.iter().any(|header| is_framing(header.name))),
            _ => panic!("httparse reads a {status}, and we read {ours:?}"),
        };
    }
}

fn body_agrees(mut wire: &[u8], ours: &Response) {
    let is_chunked = ours.head.fields.has_token("transfer-encoding", "chunked");
    match ours.head.length {
        BodyLength::NoBody => assert_eq!(ours.body, b""),
        BodyLength::Exact(length) => {
            assert_eq!(ours.body, wire[..(wire.len() as u64).min(length) as usize]);
            assert_eq!(ours.trailers.is_some(), wire.len() as u64 >= length);
            assert!(!ours.is_reusable || wire.len() as u64 == length);
        }
        BodyLength::Unknown if !is_chunked => assert_eq!((&ours.body[..], ours.is_reusable), (wire, false)),
        // We also take a bare line feed, so we agree for as long as httparse finds plain chunks.
        BodyLength::Unknown => {
            let mut body = &ours.body[..];
            while let Ok(httparse::Status::Complete((start, size @ 1..))) = httparse::parse_chunk_size(wire)
                && !wire[..start - 1].contains(&b'\n')
                && let Some((data, rest)) = wire[start..].split_at_checked(size as usize)
                && let Some(rest) = rest.strip_prefix(b"\r\n")
            {
                body = body.strip_prefix(data).expect("the chunk that httparse found");
                wire = rest;
            }
        }
    }
}

/// The client must find the same message, and its end in the same place.
fn survives_encoding(method: &Method, first: Response) {
    let Response { head, body, trailers: Some(Ok(trailers)), .. } = first else { return };
    // The field that frames the body may be one too many.
    if head.fields.iter().count() == MAX_HEADERS {
        return;
    }
    let (status, length, fields) = (head.status, head.length, head.fields.clone());
    let mut wire = response_head(head, Version::HTTP_11);
    let mut expected_trailers = Fields::default();
    if length == BodyLength::Unknown {
        for piece in split(&body) {
            wire.extend(ChunkSizeLine::new(piece.len()).as_bytes());
            wire.extend([piece, b"\r\n"].concat());
        }
        last_chunk(&mut wire, &trailers);
        expected_trailers = trailers;
    } else {
        wire.extend(&body);
    }

    let second = decode(method, &split(&wire)).unwrap().unwrap();
    assert_eq!((second.head.status, second.head.length, second.body), (status, length, body));
    assert_eq!(second.trailers, Some(Ok(expected_trailers)));
    if length != BodyLength::NoBody {
        assert_eq!(second.is_reusable, !fields.has_token("connection", "close"));
    }
    assert_eq!(without_framing(second.head.fields), without_framing(fields));
}

fn is_framing(name: &str) -> bool {
    name.eq_ignore_ascii_case("content-length") || name.eq_ignore_ascii_case("transfer-encoding")
}

fn without_framing(mut fields: Fields) -> Fields {
    fields.retain(|name| !is_framing(name));
    fields
}
