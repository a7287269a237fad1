//! Reads one HTTP/1 request with hyper, which has the socket only for that long.
//!
//! What clients send is the hostile side, so a well-worn parser decides what is valid and where a body ends. But
//! hyper's response path costs too much for each event, and its buffers too much for each stream. So it gets a
//! connection that serves one request, and whose writes never reach the client. When the body has ended we give
//! it an empty response, which finishes that connection, and take back whatever it had read too far.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body_util::Empty;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1::{Builder, Connection};
use hyper::service::Service;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::oneshot;

use crate::http::{BodyLength, Fields, MAX_HEAD, MAX_HEADERS, Part, RequestHead, copy_of};
use crate::proxy::client::{ClientGone, RequestBody};
use crate::proxy::refusal::Refusal;
use crate::proxy::socket::{Receipt, Socket, SocketIo};

pub(super) enum UnreadRequest {
    Closed,
    Refused(Refusal),
}

impl From<hyper::Error> for UnreadRequest {
    fn from(error: hyper::Error) -> Self {
        if error.is_parse_too_large() {
            Self::Refused(Refusal::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, error.to_string()))
        } else if error.is_parse() {
            Self::Refused(Refusal::new(StatusCode::BAD_REQUEST, error.to_string()))
        } else {
            Self::Closed
        }
    }
}

/// `body_read` is told once the body has been read to its end.
pub(super) async fn read_request(
    socket: &Socket,
    body_read: oneshot::Sender<()>,
) -> Result<(RequestHead, Http1Body<'_>), UnreadRequest> {
    let seen = Rc::new(Seen::default());
    let mut builder = Builder::new();
    builder.keep_alive(false).half_close(true).max_buf_size(MAX_HEAD).max_headers(MAX_HEADERS);
    builder.header_read_timeout(None).auto_date_header(false);
    let mut connection =
        builder.serve_connection(TokioIo::new(ReadOnly { socket, seen: seen.clone() }), Inbox(seen.clone()));

    let mut result = None;
    let request = poll_fn(|cx| {
        if let Poll::Ready(finished) = connection.poll_without_shutdown(cx) {
            result = Some(finished);
        }
        let request = seen.request.take();
        if request.is_some() || result.is_some() { Poll::Ready(request) } else { Poll::Pending }
    });
    let Some((request, respond)) = request.await else {
        result.transpose()?;
        return Err(UnreadRequest::Closed);
    };

    let (head, body) = request.into_parts();
    let length = match body.size_hint().exact() {
        Some(0) => BodyLength::NoBody,
        Some(length) => BodyLength::Exact(length),
        None => BodyLength::Unknown,
    };
    let fields = fields_as_sent(&seen.head.take())
        .ok_or_else(|| UnreadRequest::Refused(Refusal::new(StatusCode::BAD_REQUEST, "invalid HTTP header")))?;
    let head = RequestHead { method: head.method, uri: copy_of(&head.uri), version: head.version, fields, length };
    let parser = Parser {
        connection,
        has_finished: result.is_some(),
        body,
        respond: Some(respond),
        trailers: Fields::default(),
    };
    Ok((head, Http1Body { socket, parser: Some(Box::new(parser)), body_read: Some(body_read) }))
}

/// hyper's own map has lost the fields' order and the case of their names.
fn fields_as_sent(head: &[u8]) -> Option<Fields> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(head).ok()?.is_complete().then(|| Fields::from_parsed(request.headers))
}

pub(super) struct Http1Body<'s> {
    socket: &'s Socket,
    /// `None` once the body has ended.
    parser: Option<Box<Parser<'s>>>,
    body_read: Option<oneshot::Sender<()>>,
}

struct Parser<'s> {
    connection: Connection<TokioIo<ReadOnly<'s>>, Inbox>,
    has_finished: bool,
    body: Incoming,
    /// `None` once the body has ended, and only the connection is left to finish.
    respond: Option<Respond>,
    trailers: Fields,
}

impl RequestBody for Http1Body<'_> {
    async fn next(&mut self) -> Result<Part, ClientGone> {
        let parser = self.parser.as_mut().ok_or(ClientGone)?;
        if let Some(data) = poll_fn(|cx| parser.poll_data(cx)).await? {
            return Ok(Part::Data(data));
        }
        let Parser { connection, trailers, .. } = *self.parser.take().ok_or(ClientGone)?;
        self.socket.put_back(&connection.into_parts().read_buf);
        if let Some(body_read) = self.body_read.take() {
            let _ = body_read.send(());
        }
        Ok(Part::End(trailers))
    }

    fn receipt(&self) -> Receipt {
        self.socket.receipt()
    }
}

impl Parser<'_> {
    /// `None` once the body has ended and the connection is done.
    fn poll_data(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, ClientGone>> {
        loop {
            // An error of the connection shows in the body, if it concerns that.
            self.has_finished = self.has_finished || self.connection.poll_without_shutdown(cx).is_ready();
            if self.respond.is_none() {
                return if self.has_finished { Poll::Ready(Ok(None)) } else { Poll::Pending };
            }
            match Pin::new(&mut self.body).poll_frame(cx) {
                Poll::Pending if !self.has_finished => return Poll::Pending,
                Poll::Pending | Poll::Ready(Some(Err(_))) => return Poll::Ready(Err(ClientGone)),
                Poll::Ready(Some(Ok(frame))) => match frame.into_data() {
                    Ok(data) if data.is_empty() => {}
                    Ok(data) => return Poll::Ready(Ok(Some(data))),
                    Err(frame) => self.trailers = frame.trailers_ref().map(Fields::from_map).unwrap_or_default(),
                },
                Poll::Ready(None) => {
                    if let Some(respond) = self.respond.take() {
                        let _ = respond.send(Response::default());
                    }
                }
            }
        }
    }
}

type Respond = oneshot::Sender<Response<Empty<Bytes>>>;

/// What hyper has read and parsed.
#[derive(Default)]
struct Seen {
    /// All that it read up to the end of the head, and perhaps more.
    head: RefCell<Vec<u8>>,
    has_head: Cell<bool>,
    request: RefCell<Option<(Request<Incoming>, Respond)>>,
}

/// The service, which only hands the request out.
struct Inbox(Rc<Seen>);

impl Service<Request<Incoming>> for Inbox {
    type Response = Response<Empty<Bytes>>;
    type Error = oneshot::error::RecvError;
    type Future = oneshot::Receiver<Self::Response>;

    fn call(&self, request: Request<Incoming>) -> Self::Future {
        let (respond, response) = oneshot::channel();
        self.0.has_head.set(true);
        self.0.request.replace(Some((request, respond)));
        response
    }
}

/// hyper's view of the socket.
struct ReadOnly<'s> {
    socket: &'s Socket,
    seen: Rc<Seen>,
}

impl AsyncRead for ReadOnly<'_> {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut SocketIo(self.socket)).poll_read(cx, buffer))?;
        if !self.seen.has_head.get() {
            self.seen.head.borrow_mut().extend_from_slice(&buffer.filled()[before..]);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ReadOnly<'_> {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
