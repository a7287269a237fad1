//! The program by which the kernel chooses the packets that we get. It is classic BPF, on a packet from its IP header on.
//!
//! It passes a TCP packet that comes in to one of the ports at one of this host's addresses, or goes out from there. So it
//! passes nothing of this host's own clients, and nothing that the host only routes. On loopback, where each packet both
//! goes out and comes in, it passes each once.

use std::net::IpAddr;

use libc::{
    BPF_ABS, BPF_ALU, BPF_B, BPF_H, BPF_IMM, BPF_IND, BPF_JA, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_LDX, BPF_MEM,
    BPF_MISC, BPF_MSH, BPF_RET, BPF_ST, BPF_TAX, BPF_W, BPF_X, BPF_XOR, sock_filter,
};
use socket2::SockFilter;

/// A program has at most 4,096 instructions, and each address and port takes two for each direction.
const MAX_ADDRESSES: usize = 500;

const PROTOCOL: u32 = (libc::SKF_AD_OFF + libc::SKF_AD_PROTOCOL) as u32;
const PACKET_TYPE: u32 = (libc::SKF_AD_OFF + libc::SKF_AD_PKTTYPE) as u32;
const DEVICE_TYPE: u32 = (libc::SKF_AD_OFF + libc::SKF_AD_HATYPE) as u32;
const TCP: u32 = libc::IPPROTO_TCP as u32;

type Program = Vec<sock_filter>;

/// Where a header has the fields of the server's end.
struct ServerEnd {
    ipv4_address: u32,
    ipv6_address: u32,
    port: u32,
}

const DESTINATION: ServerEnd = ServerEnd { ipv4_address: 16, ipv6_address: 24, port: 2 };
const SOURCE: ServerEnd = ServerEnd { ipv4_address: 12, ipv6_address: 8, port: 0 };

pub(super) fn program(ports: &[u16], addresses: &[IpAddr]) -> Vec<SockFilter> {
    let program = [
        vec![op(BPF_LD | BPF_W | BPF_ABS, PACKET_TYPE)],
        when(libc::PACKET_HOST.into(), server_is(&DESTINATION, ports, addresses)),
        when(libc::PACKET_OUTGOING.into(), server_is(&SOURCE, ports, addresses)),
        vec![refuse()],
    ];
    program.concat().iter().map(|step| SockFilter::new(step.code, step.jt, step.jf, step.k)).collect()
}

/// Each branch for an IP version leaves the address in memory, and the offset of the TCP header in X.
fn server_is(end: &ServerEnd, ports: &[u16], addresses: &[IpAddr]) -> Program {
    let ipv4 = vec![
        op(BPF_LD | BPF_B | BPF_ABS, 9),
        skip_if(BPF_JEQ, TCP),
        refuse(),
        // A fragment after the first has no TCP header.
        op(BPF_LD | BPF_H | BPF_ABS, 6),
        skip_unless(BPF_JSET, 0x1fff),
        refuse(),
        op(BPF_LD | BPF_W | BPF_ABS, end.ipv4_address),
        op(BPF_ST, 0),
        op(BPF_LDX | BPF_B | BPF_MSH, 0),
    ];
    let mut ipv6 = vec![op(BPF_LD | BPF_W | BPF_ABS, end.ipv6_address)];
    for word in 1..4 {
        let load = op(BPF_LD | BPF_W | BPF_ABS, end.ipv6_address + 4 * word);
        ipv6.extend([op(BPF_MISC | BPF_TAX, 0), load, op(BPF_ALU | BPF_XOR | BPF_X, 0)]);
    }
    ipv6.extend([op(BPF_ST, 0), op(BPF_LDX | BPF_IMM, 40), op(BPF_LD | BPF_B | BPF_ABS, 6)]);
    // A packet of over 64 KiB may have its length in 8 bytes of hop-by-hop options.
    ipv6.extend(when(libc::IPPROTO_HOPOPTS as u32, vec![op(BPF_LDX | BPF_IMM, 48), op(BPF_LD | BPF_B | BPF_ABS, 40)]));
    ipv6.extend([skip_if(BPF_JEQ, TCP), refuse()]);

    // All of 127.0.0.0/8 is this host's, though it lists only one address.
    let mut is_own = vec![op(BPF_LD | BPF_W | BPF_ABS, DEVICE_TYPE)];
    is_own.extend([skip_unless(BPF_JEQ, libc::ARPHRD_LOOPBACK.into()), accept(), op(BPF_LD | BPF_MEM, 0)]);
    is_own.extend(
        addresses.iter().take(MAX_ADDRESSES).flat_map(|&address| [skip_unless(BPF_JEQ, fold(address)), accept()]),
    );
    is_own.push(refuse());

    let mut is_port = vec![op(BPF_LD | BPF_H | BPF_IND, end.port)];
    for (index, &port) in ports.iter().enumerate() {
        let to_is_own = 2 * (ports.len() - index) - 1;
        is_port.extend([skip_unless(BPF_JEQ, port.into()), op(BPF_JMP | BPF_JA, to_is_own as u32)]);
    }
    is_port.push(refuse());

    let is_ipv6 = [vec![skip_if(BPF_JEQ, libc::ETH_P_IPV6 as u32), refuse()], ipv6].concat();
    let ipv4 = [ipv4, vec![op(BPF_JMP | BPF_JA, is_ipv6.len() as u32)]].concat();
    [vec![op(BPF_LD | BPF_W | BPF_ABS, PROTOCOL)], when(libc::ETH_P_IP as u32, ipv4), is_ipv6, is_port, is_own].concat()
}

/// An address as the program has it: the words of an IPv6 one are folded into one.
fn fold(address: IpAddr) -> u32 {
    match address {
        IpAddr::V4(address) => address.to_bits(),
        IpAddr::V6(address) => (0..4).fold(0, |folded, word| folded ^ (address.to_bits() >> (32 * word)) as u32),
    }
}

/// Runs `then` only if the accumulator has this value.
fn when(value: u32, then: Program) -> Program {
    [vec![skip_if(BPF_JEQ, value), op(BPF_JMP | BPF_JA, then.len() as u32)], then].concat()
}

fn op(code: u32, operand: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k: operand }
}

fn skip_if(test: u32, operand: u32) -> sock_filter {
    sock_filter { jt: 1, ..op(BPF_JMP | test, operand) }
}

fn skip_unless(test: u32, operand: u32) -> sock_filter {
    sock_filter { jf: 1, ..op(BPF_JMP | test, operand) }
}

fn accept() -> sock_filter {
    op(BPF_RET, u32::MAX)
}

fn refuse() -> sock_filter {
    op(BPF_RET, 0)
}
