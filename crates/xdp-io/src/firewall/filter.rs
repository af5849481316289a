//! Classic BPF programs for the firewall's sockets.

use libc::{
    BPF_ALU, BPF_AND, BPF_B, BPF_H, BPF_IMM, BPF_IND, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_LDX,
    BPF_MSH, BPF_RET, sock_filter,
};

/// With more ports than this all SYNs pass, because a filter counts against `optmem_max`.
const MOST_PORTS: usize = 256;
const SYN: u32 = 0x02;
const ACK: u32 = 0x10;

pub(super) const DROP: sock_filter = statement(BPF_RET | BPF_K, 0);
const ACCEPT: sock_filter = statement(BPF_RET | BPF_K, u32::MAX);

const fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

/// Skips the next statement if the accumulator's being `k` is as `equal` says.
const fn skip_if(equal: bool, k: u32) -> sock_filter {
    sock_filter { jt: equal as u8, jf: !equal as u8, ..statement(BPF_JMP | BPF_JEQ | BPF_K, k) }
}

/// Passes the SYNs to `ports`. A raw socket's packets begin at the IP header in IPv4, and at the
/// TCP header in IPv6.
pub(super) fn syns(ipv6: bool, ports: impl ExactSizeIterator<Item = u16>) -> Vec<sock_filter> {
    let mut program = vec![
        statement(BPF_LDX | if ipv6 { BPF_IMM } else { BPF_B | BPF_MSH }, 0),
        statement(BPF_LD | BPF_B | BPF_IND, 13),
        statement(BPF_ALU | BPF_AND | BPF_K, SYN | ACK),
        skip_if(true, SYN),
        DROP,
        statement(BPF_LD | BPF_H | BPF_IND, 2),
    ];
    if ports.len() > MOST_PORTS {
        program.push(ACCEPT);
    } else {
        program.extend(ports.flat_map(|port| [skip_if(false, port.into()), ACCEPT]));
        program.push(DROP);
    }
    program
}
