//! A request's body on its way to the upstream, shown to the exchange as it passes.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Instant;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::coop::consume_budget;

use super::client::{ClientGone, RequestBody};
use super::socket::pause_watch;
use super::upstream::RequestSender;
use super::wait::PeerWait;
use crate::exchange::Exchange;
use crate::http::{HopByHop, Part};

/// What keeping a part takes besides its data.
const PART_OVERHEAD: usize = 128;
/// Enough to reach the end of a small body. A part is about as large as all those before it.
const PARTS_READ_AHEAD: u64 = 3;

/// The upload runs beside the response, and each needs to know how far the other is. So this is shared, and
/// the client's `RequestBody` is passed to whichever method is to read it.
pub(super) struct Upload<'a> {
    exchange: &'a RefCell<Exchange>,
    hop_by_hop: HopByHop,
    /// The parts that the present attempt has sent, for as long as the request may have to be sent again.
    sent: RefCell<Option<Vec<(Part, SemaphorePermit<'a>)>>>,
    /// The parts that were read ahead, or that an earlier attempt had sent, and this one has not sent yet.
    unsent: RefCell<VecDeque<Part>>,
    /// Bounds the bytes in `sent`, over all requests.
    resend_budget: Option<&'a Semaphore>,
    parts_read: Cell<u64>,
    pub wait: PeerWait,
    is_read: Cell<bool>,
    is_broken: Cell<bool>,
}

impl<'a> Upload<'a> {
    /// Without a budget, the request can be sent only once.
    pub fn new(exchange: &'a RefCell<Exchange>, hop_by_hop: HopByHop, resend_budget: Option<&'a Semaphore>) -> Self {
        Self {
            exchange,
            hop_by_hop,
            sent: RefCell::new(resend_budget.map(|_| Vec::new())),
            unsent: RefCell::default(),
            resend_budget,
            parts_read: Cell::new(0),
            wait: PeerWait::new(),
            is_read: Cell::new(false),
            is_broken: Cell::new(false),
        }
    }

    /// Whether the client has sent all of it.
    pub fn is_read(&self) -> bool {
        self.is_read.get()
    }

    /// Whether the client broke off, or framed the body wrongly.
    pub fn is_broken(&self) -> bool {
        self.is_broken.get()
    }

    pub fn parts_read(&self) -> u64 {
        self.parts_read.get()
    }

    /// Reads the start of the body while there is no connection to send it on, so that a small request is known
    /// to be waiting for the engine. Returns only if the body breaks off.
    pub async fn read_ahead(&self, body: &mut impl RequestBody) -> ClientGone {
        while !self.is_read() && self.parts_read() < PARTS_READ_AHEAD {
            match self.read(body).await {
                Ok(part) => self.unsent.borrow_mut().push_back(part),
                Err(gone) => return gone,
            }
        }
        match self.wait_for_upstream(body).await {}
    }

    /// Returns once all is sent, or the upstream takes no more. A server may answer and close without reading a
    /// request, so the latter is no error: reading the response will find the answer or the failure.
    pub async fn send(&self, body: &mut impl RequestBody, sender: &mut RequestSender) -> Result<(), ClientGone> {
        loop {
            let earlier = self.unsent.borrow_mut().pop_front();
            let part = match earlier {
                Some(part) => part,
                None => self.read_more(body).await?,
            };
            self.keep(&part);
            let is_last = matches!(part, Part::End(_));
            let sent = tokio::select! {
                biased;
                sent = sender.send(part) => sent,
                never = self.wait_for_upstream(body) => match never {},
            };
            self.exchange.borrow_mut().upload_resumed(Instant::now());
            if sent.is_err() || is_last {
                return Ok(());
            }
        }
    }

    async fn wait_for_upstream(&self, body: &mut impl RequestBody) -> Infallible {
        self.exchange.borrow_mut().upload_blocked(Instant::now());
        body.hold().await
    }

    /// Reads the rest, which no upstream wants. It may still name the model, and many clients read no answer
    /// until they have sent it all.
    pub async fn discard(&self, body: &mut impl RequestBody) -> Result<(), ClientGone> {
        while !self.is_read() && !self.is_broken() {
            self.read_more(body).await?;
            // One read may hold thousands of tiny chunks, and nothing else here lets the thread's other streams run.
            consume_budget().await;
        }
        Ok(())
    }

    /// Makes the next `send` start from the beginning. Returns false if that is no longer there.
    pub fn rewind(&self) -> bool {
        let Some(sent) = &mut *self.sent.borrow_mut() else { return false };
        for (part, _) in sent.drain(..).rev() {
            self.unsent.borrow_mut().push_front(part);
        }
        true
    }

    pub fn stop_keeping(&self) {
        self.sent.take();
    }

    /// Reads the next part, once we are rid of those before it.
    async fn read_more(&self, body: &mut impl RequestBody) -> Result<Part, ClientGone> {
        body.make_room();
        self.read(body).await
    }

    async fn read(&self, body: &mut impl RequestBody) -> Result<Part, ClientGone> {
        // If we are just out of a pause, we would have asked when that began.
        let now = Instant::now();
        let asked_at = pause_watch::presence(now).away_since.unwrap_or(now);
        let mut part = self.wait.during(body.next()).await.inspect_err(|_| self.is_broken.set(true))?;
        self.parts_read.set(self.parts_read.get() + 1);
        match &mut part {
            Part::Data(data) => {
                let mut exchange = self.exchange.borrow_mut();
                // Until we asked for these bytes, they were waiting for the upstream and not for us.
                let waited = body.receipt().arrival.map(|arrival| arrival.newest.max(asked_at).elapsed());
                exchange.request_body(data);
                if let Some(waited) = waited {
                    exchange.request_delayed(waited, Instant::now());
                }
            }
            Part::End(trailers) => {
                self.hop_by_hop.remove_from_trailers(trailers);
                self.is_read.set(true);
                self.exchange.borrow_mut().request_body_ended(Instant::now());
            }
        }
        Ok(part)
    }

    fn keep(&self, part: &Part) {
        let mut sent = self.sent.borrow_mut();
        let (Some(parts), Some(budget)) = (&mut *sent, self.resend_budget) else { return };
        let size = PART_OVERHEAD + if let Part::Data(data) = part { data.len() } else { 0 };
        let Ok(permit) = budget.try_acquire_many(u32::try_from(size).unwrap_or(u32::MAX)) else {
            *sent = None;
            return;
        };
        // The data points into a read buffer, all of which a clone would keep.
        let copy = if let Part::Data(data) = part { Part::Data(data.to_vec().into()) } else { part.clone() };
        parts.push((copy, permit));
    }
}
