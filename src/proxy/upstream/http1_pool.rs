//! The idle HTTP/1 connections to the upstream that belong to one client's connection, and end with it.
//!
//! On HTTP/1, only their order says which reply answers which request. If an odd request puts the server's parser out
//! of step with ours, each later reply goes to the wrong request. We can't know every such request, so no two clients
//! ever use the same connection.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Instant;

use tokio::task::spawn_local;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::http1_connection::Http1Connection;
use crate::support::client::POOL_IDLE_TIMEOUT;

struct IdleConnection {
    connection: Rc<Http1Connection>,
    since: Instant,
    _closer: AbortOnDropHandle<()>,
}

impl IdleConnection {
    fn has_expired(&self) -> bool {
        self.since.elapsed() >= POOL_IDLE_TIMEOUT
    }
}

/// Newest last. An HTTP/1 client has at most one, and an HTTP/2 client one for each stream that it had open at once.
#[derive(Clone, Default)]
pub(in crate::proxy) struct Http1Pool(Rc<RefCell<VecDeque<IdleConnection>>>);

impl Http1Pool {
    pub(super) fn put(&self, connection: Rc<Http1Connection>) {
        let pool = Rc::downgrade(&self.0);
        let closer = spawn_local(async move {
            sleep(POOL_IDLE_TIMEOUT).await;
            let Some(pool) = pool.upgrade() else { return };
            while pool.borrow_mut().pop_front_if(|idle| idle.has_expired()).is_some() {}
        });
        let idle = IdleConnection { connection, since: Instant::now(), _closer: AbortOnDropHandle::new(closer) };
        self.0.borrow_mut().push_back(idle);
    }

    pub(super) fn take(&self) -> Option<Rc<Http1Connection>> {
        while let Some(idle) = self.0.borrow_mut().pop_back() {
            if !idle.has_expired() && idle.connection.is_silent() {
                return Some(idle.connection);
            }
        }
        None
    }
}
