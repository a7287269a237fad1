//! The load: a simulated server and its clients on one thread, so that one clock times both ends.
//!
//! Under a timed pace the thread never sleeps. Tokens then leave on time, and an event's delay
//! holds no wake-up but the proxy's own. Unpaced, it sleeps when it has nothing to write or read,
//! so its CPU use shows whether it was the limit.

mod client;
mod exchange;
mod poller;
mod scraper;
mod script;
mod server;
mod text;
pub mod wire;

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};
use std::rc::Rc;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use rustix::event::epoll::{Event, EventFlags};

use self::client::Client;
pub use self::exchange::Truth;
use self::exchange::{Exchange, Plan};
use self::poller::{Poller, Source};
pub use self::scraper::PERIOD as SCRAPE_PERIOD;
use self::scraper::{Scrape, Scraper};
use self::server::{Connection, Progress};
use self::text::Passage;
use crate::Result;
use crate::load::{Pace, Traffic};

const READ_BYTES: usize = 64 << 10;
/// A write or read of one event that seems longer than this lost its core meanwhile.
const LONGEST_CALL: Duration = Duration::from_micros(100);

/// What a proxy must pass on unchanged.
#[derive(Clone, Copy, PartialEq)]
pub enum Fidelity {
    /// Every byte of both bodies.
    Bytes,
    /// The generated text, for a proxy that writes requests and events of its own.
    Text,
}

/// What the clients saw over some time.
pub struct Tally {
    /// For each token, nanoseconds from the server's write to the end of the client's read.
    pub delays: Histogram<u64>,
    /// For each request, its time to first token less the time that the server held it.
    pub first_token_transits: Vec<Duration>,
    pub scrapes: Vec<Scrape>,
    /// The time in the server's writes of tokens and the clients' reads. A capture's copies are made within those.
    pub in_sockets: Duration,
}

impl Tally {
    fn new() -> Result<Self> {
        Ok(Self {
            delays: Histogram::new_with_max(600_000_000_000, 3)?,
            first_token_transits: Vec::new(),
            scrapes: Vec::new(),
            in_sockets: Duration::ZERO,
        })
    }

    fn add_socket_call(&mut self, took: Duration) {
        self.in_sockets += took.min(LONGEST_CALL);
    }
}

/// One client and the requests that it makes, one after another.
#[derive(Default)]
struct Stream {
    client: Option<Client>,
    requests: u64,
    exchange: Option<Exchange>,
    /// The server's connection, while it has tokens to write.
    replying_on: Option<usize>,
}

fn request_id(stream: usize, request: u64) -> u64 {
    request << 32 | stream as u64
}

fn stream_of(id: u64) -> usize {
    id as u32 as usize
}

pub struct Generator<'a> {
    traffic: &'a Traffic,
    fidelity: Fidelity,
    target: SocketAddr,
    listener: TcpListener,
    poller: Poller,
    streams: Vec<Stream>,
    connections: Vec<Option<Connection>>,
    scraper: Option<Scraper>,
    prompt: Rc<str>,
    passage: Passage,
    random: fastrand::Rng,
    buffer: Vec<u8>,
    started_at: Instant,
    /// Turns taken so far. They go round the streams, and a lap is one turn for each.
    turns: u64,
    /// The lap in which streams began to stop.
    last_lap: Option<u64>,
    open_requests: usize,
    tally: Tally,
    truths: Vec<Truth>,
}

impl<'a> Generator<'a> {
    /// Serves on `listener` and sends requests to `target`. Equal seeds give equal traffic.
    pub fn new(
        traffic: &'a Traffic,
        listener: TcpListener,
        target: SocketAddr,
        fidelity: Fidelity,
        seed: u64,
    ) -> Result<Self> {
        let poller = Poller::new()?;
        poller.watch(&listener, Source::Listener)?;
        Ok(Self {
            traffic,
            fidelity,
            target,
            listener,
            poller,
            streams: (0..traffic.streams).map(|_| Stream::default()).collect(),
            connections: Vec::new(),
            scraper: None,
            prompt: text::prompt(traffic.prompt_bytes).into(),
            passage: Passage::new(traffic.text),
            random: fastrand::Rng::with_seed(seed),
            buffer: vec![0; READ_BYTES],
            turns: 0,
            last_lap: None,
            open_requests: 0,
            tally: Tally::new()?,
            truths: Vec::new(),
            started_at: Instant::now(),
        })
    }

    /// How long it takes for the load to be steady.
    pub fn warm_up(&self) -> Duration {
        let settle = Duration::from_millis(250);
        match self.traffic.pace {
            // A reply is tokenized as it ends, so the work is steady only once whole replies do.
            Pace::Timed { interval, ramp } if self.traffic.tokenizer.is_some() => {
                ramp + interval * *self.traffic.tokens.end()
            }
            Pace::Timed { interval, ramp } => ramp + interval.max(settle),
            Pace::Unpaced { .. } => settle,
        }
    }

    pub fn start_scraping(&mut self, admin: SocketAddr) -> Result<()> {
        self.scraper = Some(Scraper::connect(admin, &self.poller)?);
        Ok(())
    }

    /// Keeps the load up for `duration`, and returns what the clients saw meanwhile.
    pub fn run_for(&mut self, duration: Duration) -> Result<Tally> {
        let next = Tally::new()?;
        self.run(Instant::now() + duration)?;
        Ok(std::mem::replace(&mut self.tally, next))
    }

    /// Ends every stream properly, and returns the truth about every request since the start.
    pub fn finish(&mut self) -> Result<Vec<Truth>> {
        self.scraper = None;
        self.last_lap = Some(self.turns / self.streams.len() as u64);
        self.run(Instant::now() + self.warm_up() + Duration::from_secs(10))?;
        if self.open_requests > 0 {
            return Err(format!("{} requests never ended", self.open_requests).into());
        }
        Ok(std::mem::take(&mut self.truths))
    }

    fn run(&mut self, deadline: Instant) -> Result<()> {
        let mut events = Vec::with_capacity(256);
        loop {
            let now = Instant::now();
            if now >= deadline || (self.last_lap.is_some() && self.open_requests == 0) {
                return Ok(());
            }
            if let Some(scraper) = &mut self.scraper {
                scraper.tick(now)?;
            }
            let sleep = self.take_due_turns(now)?;
            self.poller.poll(&mut events, sleep)?;
            for event in &events {
                self.handle(event)?;
            }
        }
    }

    /// Says whether the thread may sleep until a socket is ready.
    fn take_due_turns(&mut self, now: Instant) -> Result<bool> {
        let streams = self.streams.len();
        match self.traffic.pace {
            Pace::Timed { interval, ramp } => {
                let due = interval.mul_f64(self.turns as f64 / streams as f64);
                if now >= self.started_at + due {
                    self.take_turn(1, ramp.div_duration_f64(interval).round() as u64)?;
                }
                Ok(false)
            }
            Pace::Unpaced { batch } => {
                for _ in 0..streams {
                    self.take_turn(batch, 1)?;
                }
                let mut streams = self.streams.iter();
                Ok(streams.all(|stream| stream.replying_on.is_none()))
            }
        }
    }

    /// Gives the next stream its turn: to start, or to get `batch` tokens. Starts and stops are
    /// spread over `ramp_laps`.
    fn take_turn(&mut self, batch: u32, ramp_laps: u64) -> Result<()> {
        let streams = self.streams.len() as u64;
        let (lap, index) = (self.turns / streams, (self.turns % streams) as usize);
        self.turns += 1;
        let stagger = index as u64 % ramp_laps;
        let stream = &mut self.streams[index];
        if lap == stagger {
            stream.client = Some(Client::connect(self.target, index, &self.poller)?);
            return self.send_request(index);
        }
        let (Some(exchange), Some(connection)) = (&mut stream.exchange, stream.replying_on) else {
            return Ok(());
        };
        if self.last_lap.is_some_and(|last| lap >= last + stagger) {
            exchange.cut_short();
        }
        let connection = self.connections[connection].as_mut();
        let connection = connection.ok_or("the server's connection was closed in mid-reply")?;
        let began = Instant::now();
        connection.write_tokens(exchange, batch)?;
        self.tally.add_socket_call(began.elapsed());
        if exchange.tokens_left() == 0 {
            stream.replying_on = None;
        }
        Ok(())
    }

    fn send_request(&mut self, index: usize) -> Result<()> {
        let (traffic, stream) = (self.traffic, &mut self.streams[index]);
        let tokens = self.random.u32(traffic.tokens.clone());
        let tokens = match (stream.requests, traffic.scraped) {
            // A finished request gives its model every series, so the first scrape is full size.
            (0, true) => 2,
            // As if joined in mid-reply, so that replies end at a steady rate from the start.
            (0, false) | (1, true) => self.random.u32(2..=tokens),
            _ => tokens,
        };
        let exchange = stream.exchange.insert(Exchange::new(Plan {
            id: request_id(index, stream.requests),
            model: wire::model_name(index % traffic.models),
            prompt: Rc::clone(&self.prompt),
            usage: traffic.tokenizer.is_none(),
            tokens,
            format: traffic.format,
            passage: self.passage.elsewhere(&mut self.random),
        }));
        stream.requests += 1;
        self.open_requests += 1;
        let client = stream.client.as_mut().ok_or("a stream has no client")?;
        client.send(exchange, &self.poller)
    }

    fn handle(&mut self, event: &Event) -> Result<()> {
        match Source::of(event) {
            Source::Listener => self.accept(),
            Source::Server(index) => self.serve(index),
            Source::Client(index) => self.advance_client(index, event.flags),
            Source::Scraper => {
                if let Some(scraper) = &mut self.scraper {
                    self.tally.scrapes.extend(scraper.read(&mut self.buffer)?);
                }
                Ok(())
            }
        }
    }

    fn accept(&mut self) -> Result<()> {
        let socket = match self.listener.accept() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
            accepted => accepted?.0,
        };
        let source = Source::Server(self.connections.len());
        self.poller.adopt(&socket, source)?;
        self.connections.push(Some(Connection::new(socket)));
        Ok(())
    }

    fn serve(&mut self, index: usize) -> Result<()> {
        let Some(connection) = &mut self.connections[index] else {
            return Ok(());
        };
        match connection.read(&mut self.streams, self.fidelity, &mut self.buffer)? {
            Progress::Waiting => {}
            Progress::Request(stream) => self.streams[stream].replying_on = Some(index),
            Progress::Closed => self.connections[index] = None,
        }
        Ok(())
    }

    fn advance_client(&mut self, index: usize, ready: EventFlags) -> Result<()> {
        let stream = &mut self.streams[index];
        let (Some(client), Some(exchange)) = (&mut stream.client, &mut stream.exchange) else {
            return Err("a client's idle connection was closed or written to".into());
        };
        if ready == EventFlags::OUT {
            return client.write(exchange, &self.poller);
        }
        if client.read(exchange, self.fidelity, &mut self.buffer, &mut self.tally)?
            && let Some(exchange) = stream.exchange.take()
        {
            self.truths.push(exchange.finish()?);
            self.open_requests -= 1;
            if self.last_lap.is_none() {
                self.send_request(index)?;
            }
        }
        Ok(())
    }
}
