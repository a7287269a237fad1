//! Composes the packets of a connection, on a made-up clock.

#![allow(dead_code, reason = "two test binaries share it")]

use etherparse::PacketBuilder;

pub const PORT: u16 = 8000;
pub const SSE_HEAD: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
pub const TOKEN: &str = "data: {\"choices\":[{\"index\":0,\"delta\":{\"content\":\"a\"}}]}\n\n";
pub const END: &str =
    "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":5,\"completion_tokens\":5}}\n\ndata: [DONE]\n\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    None,
    Syn,
    Fin,
    Rst,
    NoWindow,
}

#[derive(Clone, Debug)]
pub struct Packet {
    pub ms: u64,
    pub from_client: bool,
    pub ports: (u16, u16),
    pub is_ipv6: bool,
    pub sequence: u32,
    pub acknowledges: Option<u32>,
    pub flag: Flag,
    pub payload: Vec<u8>,
}

impl Packet {
    /// From its IP header on. One that is too large for IP's length has 0 there, as Linux gives it.
    pub fn bytes(&self) -> Vec<u8> {
        let (hosts, ports) =
            if self.from_client { ([1, 2], self.ports) } else { ([2, 1], (self.ports.1, self.ports.0)) };
        let ip = match self.is_ipv6 {
            true => PacketBuilder::ipv6([hosts[0]; 16], [hosts[1]; 16], 64),
            false => PacketBuilder::ipv4([192, 0, 2, hosts[0]], [192, 0, 2, hosts[1]], 64),
        };
        let mut tcp = ip.tcp(ports.0, ports.1, self.sequence, if self.flag == Flag::NoWindow { 0 } else { 1000 });
        if let Some(number) = self.acknowledges {
            tcp = tcp.ack(number);
        }
        let tcp = match self.flag {
            Flag::Syn => tcp.syn(),
            Flag::Fin => tcp.fin(),
            Flag::Rst => tcp.rst(),
            Flag::None | Flag::NoWindow => tcp,
        };
        let mut bytes = Vec::new();
        if self.payload.len() < 65_000 {
            tcp.write(&mut bytes, &self.payload).unwrap();
        } else {
            tcp.write(&mut bytes, &[]).unwrap();
            bytes[if self.is_ipv6 { 4..6 } else { 2..4 }].fill(0);
            bytes.extend(&self.payload);
        }
        bytes
    }

    pub fn split(&self, at: usize) -> [Self; 2] {
        let (first, rest) = self.payload.split_at(at);
        let sequence = self.sequence.wrapping_add(at as u32);
        [
            Self { payload: first.into(), flag: Flag::None, ..self.clone() },
            Self { payload: rest.into(), sequence, ..self.clone() },
        ]
    }
}

pub struct Connection {
    pub packets: Vec<Packet>,
    pub ports: (u16, u16),
    pub is_ipv6: bool,
    /// The server's and the client's.
    next: [u32; 2],
}

impl Connection {
    /// Its sequence numbers soon wrap around.
    pub fn already_open(client_port: u16) -> Self {
        Self { packets: Vec::new(), ports: (client_port, PORT), is_ipv6: false, next: [u32::MAX - 150, u32::MAX - 50] }
    }

    pub fn new() -> Self {
        Self::already_open(40_000).opened(0)
    }

    pub fn opened(mut self, ms: u64) -> Self {
        self.send(ms, true, Flag::Syn, "").packets.last_mut().unwrap().acknowledges = None;
        self.send(ms, false, Flag::Syn, "").client(ms, "");
        self
    }

    pub fn send(&mut self, ms: u64, from_client: bool, flag: Flag, payload: impl AsRef<[u8]>) -> &mut Self {
        let (own, payload) = (usize::from(from_client), payload.as_ref().to_vec());
        let (sequence, acknowledges) = (self.next[own], Some(self.next[1 - own]));
        self.next[own] = sequence.wrapping_add(payload.len() as u32 + u32::from(matches!(flag, Flag::Syn | Flag::Fin)));
        self.packets.push(Packet {
            ms,
            from_client,
            ports: self.ports,
            is_ipv6: self.is_ipv6,
            sequence,
            acknowledges,
            flag,
            payload,
        });
        self
    }

    pub fn client(&mut self, ms: u64, payload: impl AsRef<[u8]>) -> &mut Self {
        self.send(ms, true, Flag::None, payload)
    }

    pub fn server(&mut self, ms: u64, payload: impl AsRef<[u8]>) -> &mut Self {
        self.send(ms, false, Flag::None, payload)
    }

    /// A request at `ms`, and this many tokens: the first after 100 ms, and the others 20 ms apart.
    pub fn begin(&mut self, ms: u64, tokens: u64) -> &mut Self {
        self.client(ms, request("hi")).server(ms + 5, SSE_HEAD);
        (0..tokens).fold(self, |connection, n| connection.server(ms + 100 + 20 * n, chunk(TOKEN)))
    }

    /// A whole stream of five tokens, which the client acknowledges.
    pub fn stream(&mut self, ms: u64) -> &mut Self {
        self.begin(ms, 5).server(ms + 200, chunk(END) + "0\r\n\r\n").client(ms + 201, "")
    }
}

pub fn post(path: &str, body: &str) -> String {
    format!("POST {path} HTTP/1.1\r\nhost: x\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

pub fn request(prompt: &str) -> String {
    post("/v1/chat/completions", &format!(r#"{{"messages":[{{"content":"{prompt}"}}],"stream":true,"model":"m"}}"#))
}

pub fn chunk(data: &str) -> String {
    format!("{:x}\r\n{data}\r\n", data.len())
}
