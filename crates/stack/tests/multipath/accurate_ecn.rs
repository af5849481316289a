//! Accurate ECN on subflows, whose own options leave it little room.

use longhaul_stack::{Codepoint, Flags};

use crate::network::*;

/// RFC 9768, 3.2.3.2.1 and 3.2.3.3. The network checks that every header and packet fits.
#[test]
fn every_subflow_counts_its_own_marks_and_the_option_fits_beside_mptcps() {
    let configs = ["dctcp(subflows=3)", "reno"].map(|algorithm| {
        let mut config = config(algorithm);
        config.accurate_ecn = true;
        config
    });
    let mut count = 0;
    let mut network = Network::new(configs, [2_000_000, 200_000], 1).through(|packet| {
        let is_data = packet.from == CLIENT && packet.segment.len > 0;
        count += u32::from(is_data);
        if is_data && packet.port == 1 && packet.segment.header.ecn != Codepoint::NotEct {
            packet.segment.header.ecn = [Codepoint::Ce, Codepoint::Ect0][count as usize % 2];
        }
        !is_data || count % 97 > 0
    });
    network.complete();

    for (port, subflow) in network.info(CLIENT).subflows.iter().enumerate() {
        assert!(subflow.ecn && subflow.accurate_ecn);
        assert_eq!(subflow.counters.ecn_events > 0, port == 1);
    }
    for port in 0..3 {
        let on_port = |side| network.sent(side).filter(move |packet| packet.port == port);
        // Beside MP_JOIN there is room only for an empty option.
        for packet in [on_port(SERVER).next().unwrap(), on_port(CLIENT).nth(1).unwrap()] {
            let fields = packet.segment.header.accecn.unwrap().counters().count();
            assert!(packet.subtype().is_some() && fields == if port == 0 { 2 } else { 0 });
        }
    }
    let acks = || network.sent(SERVER).filter(|it| it.segment.len == 0 && !it.has(Flags::SYN));
    assert!(acks().any(|it| it.subtype() == Some(DSS) && it.segment.header.accecn.is_some()));
    assert!(acks().any(|it| it.segment.header.sack.as_slice().len() == 1));
}
