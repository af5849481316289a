//! Resets, and segments that may be forged (RFC 9293, 3.5.2; RFC 5961).

use longhaul_stack::{Connection, Failure, Flags, State};

use crate::harness::*;

/// RFC 5961, 3.2.
#[test]
fn only_a_reset_at_the_next_sequence_number_is_believed() {
    let mut tcp = Script::established(plain());
    tcp.exchange("RST seq=-1", "");
    tcp.exchange("RST seq=100000", "");
    tcp.exchange("RST seq=1", "seq=0 ack=0");
    assert_eq!(tcp.connection.state(), State::Established);
    tcp.exchange("RST seq=0", "");
    assert_eq!(tcp.connection.failure(), Some(Failure::Reset));
    tcp.write(1000);
    assert_eq!(tcp.connection.poll_timeout(), None);
}

/// RFC 5961, 4.2.
#[test]
fn a_syn_is_challenged_wherever_it_falls() {
    let mut tcp = Script::established(plain());
    for syn in ["SYN seq=0", "SYN seq=500", "SYN seq=-100000"] {
        tcp.exchange(syn, "seq=0 ack=0");
    }
    assert_eq!(tcp.connection.state(), State::Established);
}

/// RFC 5961, 5.2.
#[test]
fn data_with_an_impossible_acknowledgment_is_dropped() {
    let mut tcp = Script::established_with(plain(), "win=1000");
    for offset in [1000, 2000] {
        tcp.send_flight(1000);
        tcp.receive(&format!("ack={offset}"));
    }
    tcp.exchange("0..100 ack=2001", "ack=0");
    tcp.exchange("0..100 ack=999", "ack=0");
    tcp.exchange("0..100 -ack", "");
    assert_eq!(tcp.connection.received(), 0);
    tcp.exchange("0..100 ack=1000", "ack=100");
    assert_eq!(tcp.connection.received(), 100);
}

/// RFC 5961, 7.
#[test]
fn challenges_are_limited_but_probes_are_always_answered() {
    let mut tcp = Script::established(plain());
    assert_eq!(tcp.answers(["RST seq=1"; 12]), "N N N N N N N N N N . .");
    tcp.exchange("seq=-1", "ack=0");
    tcp.wait(1_000);
    tcp.exchange("RST seq=1", "ack=0");
}

/// RFC 9293, 3.10.5.
#[test]
fn an_abort_sends_one_reset_unless_the_peer_has_not_answered_yet() {
    let mut tcp = Script::established(plain());
    tcp.send_flight(2000);
    tcp.act(Connection::abort);
    tcp.expect("RST seq=2000");
    assert_eq!(tcp.connection.failure(), Some(Failure::Aborted));
    tcp.wait(10_000);

    let mut tcp = Script::connect(setup(plain()));
    tcp.expect("SYN");
    tcp.act(Connection::abort);
    assert_eq!(tcp.connection.state(), State::Closed);
}

/// RFC 9293, 3.10.7.1.
#[test]
fn a_segment_for_no_connection_is_reset_so_that_its_sender_believes_it() {
    let fin = segment("FIN ack=77 win=63").header;
    let reply = fin.reset_reply(0).unwrap();
    assert_eq!((reply.flags, reply.seq), (Flags::RST, fin.ack));

    let syn = segment("SYN").header;
    let reply = syn.reset_reply(10).unwrap();
    assert_eq!((reply.flags, reply.seq, reply.ack), (Flags::RST | Flags::ACK, 0, syn.seq + 11));

    assert_eq!(segment("RST").header.reset_reply(0), None);
}

/// RFC 9293, 3.10.7.4, first step.
#[test]
fn a_stale_fin_does_not_update_the_window_of_a_live_connection() {
    let mut tcp = Script::established(plain());
    tcp.exchange("FIN seq=-5000 win=63", "ack=0");
    tcp.send_flight(3000);
    assert_eq!(tcp.connection.state(), State::Established);
}
