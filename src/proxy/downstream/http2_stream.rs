//! One request on an HTTP/2 connection.

use std::cell::Cell;
use std::convert::Infallible;
use std::future::poll_fn;
use std::rc::Rc;

use h2::RecvStream;
use h2::server::SendResponse;
use hyper::{Method, Request, Version};
use tokio::sync::Mutex;
use tokio_util::task::TaskTracker;

use super::http2_writer::{Http2Writer, QueuedData};
use crate::http::{Fields, Part, RequestHead, copy_of};
use crate::proxy::client::{ClientGone, ClientRequest, RequestBody};
use crate::proxy::context::ThreadContext;
use crate::proxy::drain::tracker;
use crate::proxy::http2::Http2Body;
use crate::proxy::limit::Ticket;
use crate::proxy::socket::{Receipt, Socket};
use crate::proxy::supervisor::{Served, refuse_at_once, supervise};
use crate::proxy::upstream::Http1Pool;

/// What the streams of one connection share.
pub(super) struct ConnectionState {
    /// The connection's own task reads and writes it. Streams only ask when bytes came.
    pub socket: Rc<Socket>,
    pub streams: TaskTracker,
    pool: Http1Pool,
    has_lent_its_place: Cell<bool>,
    /// Whether a stream has met `--client-timeout` since the client last began one.
    pub has_stalled: Cell<bool>,
}

impl ConnectionState {
    pub fn new(socket: Rc<Socket>) -> Rc<Self> {
        Rc::new(Self {
            socket,
            streams: tracker(),
            pool: Http1Pool::default(),
            has_lent_its_place: Cell::new(false),
            has_stalled: Cell::new(false),
        })
    }
}

/// Starts the stream's task. If its connection `is_admitted`, so is the stream, provided that it finds a place.
pub(super) fn spawn_stream(
    context: &Rc<ThreadContext>,
    connection: &Rc<ConnectionState>,
    request: Request<RecvStream>,
    respond: SendResponse<QueuedData>,
    is_admitted: bool,
) {
    let (head, body) = request.into_parts();
    let (fields, body) = (Fields::from_map(&head.headers), Http2Body::new(body));
    let (length, is_head_request) = (body.length(&fields), head.method == Method::HEAD);
    let uri = copy_of(&head.uri);
    let head = Box::new(RequestHead { method: head.method, uri, version: Version::HTTP_2, fields, length });
    let mut writer = Http2Writer::new(respond, is_head_request);
    let Some(place) = Place::find(context, connection, is_admitted) else {
        return refuse_at_once(context, &head, &mut writer);
    };

    // These are taken now, as the stream's task may have to wait its turn.
    let (arrival, open) = (connection.socket.receipt().arrival, context.drain.request());
    let (context, streams, connection) = (context.clone(), &connection.streams, connection.clone());
    streams.spawn_local(async move {
        // Beside other streams, the read's stamp may be of one of theirs.
        let is_alone = connection.streams.len() == 1;
        let received_at = arrival.map(|arrival| if is_alone { arrival.newest } else { arrival.oldest });
        let body = Http2Upload { body, socket: &connection.socket };
        let request =
            ClientRequest { head, body, received_at, is_admitted: place.is_admitted(), pool: &connection.pool };

        let stream = writer.stream.clone();
        let departure = poll_fn(|cx| stream.borrow_mut().poll_reset(cx));
        let writer = Rc::new(Mutex::new(writer));
        if matches!(supervise(&context, request, &writer, departure, &open).await, Served::ClientStalled) {
            connection.has_stalled.set(true);
        }
        if matches!(place, Place::Lent) {
            connection.has_lent_its_place.set(false);
        }
    });
}

enum Place {
    /// By its connection, which has one anyway.
    Lent,
    Own(Ticket),
}

impl Place {
    fn find(context: &ThreadContext, connection: &ConnectionState, is_admitted: bool) -> Option<Self> {
        if !is_admitted {
            context.admission.refusal().map(Self::Own)
        } else if connection.has_lent_its_place.replace(true) {
            context.admission.ticket().map(Self::Own)
        } else {
            Some(Self::Lent)
        }
    }

    fn is_admitted(&self) -> bool {
        match self {
            Self::Lent => true,
            Self::Own(ticket) => ticket.is_admitted,
        }
    }
}

struct Http2Upload<'s> {
    body: Http2Body,
    socket: &'s Socket,
}

impl RequestBody for Http2Upload<'_> {
    async fn next(&mut self) -> Result<Part, ClientGone> {
        self.body.next().await.map_err(|_| ClientGone)
    }

    fn receipt(&self) -> Receipt {
        self.socket.receipt()
    }

    fn make_room(&mut self) {
        self.body.make_room();
    }

    async fn hold(&mut self) -> Infallible {
        self.body.hold().await
    }
}
