//! The filter of the firewall's sockets.

use libc::{BPF_AND, BPF_B, BPF_H, BPF_IMM, BPF_JEQ, BPF_LDX, BPF_MSH};

use crate::cbpf::{ACCEPT, Block, DROP, alu, load_indexed, require, statement, when};

/// With more ports than this all SYNs pass, because a filter counts against `optmem_max`.
const MOST_PORTS: usize = 256;
const SYN: u32 = 0x02;
const ACK: u32 = 0x10;

/// Passes the SYNs to `ports`. A raw socket's packets begin at the IP header in IPv4, and at the
/// TCP header in IPv6.
pub(super) fn syns(ipv6: bool, ports: impl ExactSizeIterator<Item = u16>) -> Block {
    let mut program = vec![
        statement(BPF_LDX | if ipv6 { BPF_IMM } else { BPF_B | BPF_MSH }, 0),
        load_indexed(BPF_B, 13),
        alu(BPF_AND, SYN | ACK),
    ];
    program.extend(require(BPF_JEQ, SYN));
    program.push(load_indexed(BPF_H, 2));
    if ports.len() > MOST_PORTS {
        program.push(ACCEPT);
    } else {
        program.extend(ports.flat_map(|port| when(BPF_JEQ, port.into(), ACCEPT)));
        program.push(DROP);
    }
    program
}
