//! The forwarding threads. The first also accepts connections, and deals them out in turn.

use std::io;
use std::net::{TcpListener, TcpStream};
use std::rc::Rc;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use rustix::event::PollFlags;
use tokio::runtime::{Builder, Handle, LocalOptions};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::spawn_local;

use super::context::ThreadContext;
use super::downstream;
use super::drain::{ConnectionGuard, Drain};
use super::limit::{Admission, Ticket};
use super::settings::ProxySettings;
use super::socket::{is_ready, pause_watch, timestamps};
use super::upstream::{Dialer, Upstream};
use crate::exchange::Recorder;
use crate::support::net;

/// As many as a listener's queue usually holds. Clients that keep coming must not keep it open.
const MAX_LAST_ACCEPTS: usize = 4096;
/// After a stall every socket is ready, and `pause_watch` needs them all to be queued before its next beat.
const MAX_READY_SOCKETS: usize = 1 << 14;

struct Accepted {
    stream: TcpStream,
    /// It was not yet in the kernel's queue at this time.
    queued_after: Instant,
    ticket: Ticket,
    guard: ConnectionGuard,
}

/// Dropping this cuts every open connection, and returns once each request has been recorded.
pub struct Workers {
    threads: Vec<(oneshot::Sender<()>, JoinHandle<()>)>,
    runtimes: Vec<Handle>,
    burst_passed: Arc<Notify>,
}

impl Workers {
    /// Starts to serve `listener`.
    pub fn start(
        listener: TcpListener,
        settings: ProxySettings,
        recorder: Arc<Recorder>,
        drain: Arc<Drain>,
    ) -> io::Result<Self> {
        let settings = Arc::new(ProxySettings { listen: listener.local_addr()?, ..settings });
        let dialer = Dialer::new(settings.clone()).map_err(io::Error::other)?;
        let mut workers = Self { threads: Vec::new(), runtimes: Vec::new(), burst_passed: Arc::default() };
        let admission = Admission::new(settings.max_connections, &workers.burst_passed);

        let mut inboxes = Vec::new();
        for number in 0..settings.threads {
            let (settings, recorder, drain) = (settings.clone(), recorder.clone(), drain.clone());
            let (admission, dialer) = (admission.clone(), dialer.clone());
            let context = || ThreadContext { settings, recorder, drain, admission, upstream: Upstream::new(dialer) };
            inboxes.push(workers.add_thread(number, context)?);
        }

        // A request can arrive before its connection is accepted, and is stamped only if the listener asks for it.
        timestamps::enable(&listener);
        let first = &workers.runtimes[0];
        let listener = {
            let _context = first.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        first.spawn(Acceptor { inboxes, admission, recorder, drain }.run(listener));
        Ok(workers)
    }

    pub fn runtimes(&self) -> Vec<Handle> {
        self.runtimes.clone()
    }

    /// Notified whenever many connections or streams have ended.
    pub fn burst_passed(&self) -> Arc<Notify> {
        self.burst_passed.clone()
    }

    /// What a thread's connections share never leaves it, so the thread itself makes that, by calling `context`.
    fn add_thread(
        &mut self,
        number: usize,
        context: impl FnOnce() -> ThreadContext + Send + 'static,
    ) -> io::Result<mpsc::UnboundedSender<Accepted>> {
        let (inbox, accepted) = mpsc::unbounded_channel();
        let (stop, stopped) = oneshot::channel();
        let (started, start) = std::sync::mpsc::channel();
        let thread = thread::Builder::new().name(format!("forward-{number}")).spawn(move || {
            let mut builder = Builder::new_current_thread();
            builder.enable_all().max_io_events_per_tick(MAX_READY_SOCKETS);
            match builder.build_local(LocalOptions::default()) {
                Ok(runtime) => {
                    runtime.block_on(async { pause_watch::start() });
                    let _ = started.send(Ok(runtime.handle().clone()));
                    runtime.spawn_local(serve(Rc::new(context()), accepted));
                    let _ = runtime.block_on(stopped);
                    // This drops every task, but does not wait for a name lookup that hangs.
                    runtime.shutdown_background();
                }
                Err(error) => drop(started.send(Err(error))),
            }
        })?;
        self.threads.push((stop, thread));
        self.runtimes.push(start.recv().map_err(io::Error::other)??);
        Ok(inbox)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        for (stop, thread) in self.threads.drain(..) {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn serve(context: Rc<ThreadContext>, mut inbox: mpsc::UnboundedReceiver<Accepted>) {
    let sweeping = context.clone();
    spawn_local(async move { sweeping.upstream.sweep_idle_connections().await });
    while let Some(Accepted { stream, queued_after, ticket, guard }) = inbox.recv().await {
        let context = context.clone();
        spawn_local(async move {
            let _watching = pause_watch::KeepWatching::new();
            downstream::serve(&context, stream, queued_after, ticket.is_admitted, &guard).await;
            drop(ticket);
        });
    }
}

struct Acceptor {
    inboxes: Vec<mpsc::UnboundedSender<Accepted>>,
    admission: Admission,
    recorder: Arc<Recorder>,
    drain: Arc<Drain>,
}

impl Acceptor {
    async fn run(self, listener: tokio::net::TcpListener) {
        let _listening = self.drain.listener();
        let mut inboxes = self.inboxes.iter().cycle();
        let caught_up_at = || pause_watch::presence(Instant::now()).caught_up_at;
        // After a stall, the thread may catch up with all else before it has accepted the whole queue.
        let mut queue_began_after = None;
        while let Some(stream) = self.drain.listener_closed.run_until_cancelled(net::accept(&listener)).await {
            let queued_after = queue_began_after.unwrap_or_else(caught_up_at);
            queue_began_after = is_ready(&listener, PollFlags::IN).then_some(queued_after);
            if let (Ok(stream), Some(inbox)) = (stream.into_std(), inboxes.next()) {
                self.admit(stream, queued_after, inbox);
            }
        }
        // The clients in the kernel's queue have connected, and closing the listener would reset them.
        let Ok(listener) = listener.into_std() else { return };
        for (stream, inbox) in listener.incoming().map_while(Result::ok).zip(inboxes).take(MAX_LAST_ACCEPTS) {
            if stream.set_nonblocking(true).is_ok() {
                self.admit(stream, queue_began_after.unwrap_or_else(caught_up_at), inbox);
            }
        }
    }

    fn admit(&self, stream: TcpStream, queued_after: Instant, inbox: &mpsc::UnboundedSender<Accepted>) {
        match self.admission.ticket() {
            Some(ticket) => drop(inbox.send(Accepted { stream, queued_after, ticket, guard: self.drain.connection() })),
            None => self.recorder.refused(None, 503),
        }
    }
}
