//! Multipath TCP against the kernel's.

use std::net::IpAddr;
use std::time::Duration;

use longhaul::{Config, Engine, Fallback, Info, MptcpStatus, State, TcpListener, TcpStream};
use longhaul_testbed::{INTERFACE, Namespace, Network};
use socket2::{Domain, Protocol, Socket, Type};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net as kernel;

use crate::pattern::transfer;
use crate::{MIB, dial, own_address, scenario, shared_address};

fn config(algorithm: &str) -> Config {
    let mut config = Config::default();
    (config.algorithm, config.mptcp) = (algorithm.parse().unwrap(), true);
    config
}

fn kernel_socket(namespace: &Namespace, address: IpAddr) -> kernel::TcpSocket {
    let domain = Domain::for_address((address, 0).into());
    let socket =
        namespace.run(|| Socket::new(domain, Type::STREAM, Some(Protocol::MPTCP))).unwrap();
    socket.set_nonblocking(true).unwrap();
    kernel::TcpSocket::from_std_stream(socket.into())
}

/// A connection that Longhaul opens to the kernel, whose listener must stay open for joins.
async fn dial_multipath(
    engine: &Engine,
    network: &Network,
    (address, extra_subflows): (IpAddr, u32),
    config: Config,
) -> (TcpStream, kernel::TcpStream, kernel::TcpListener) {
    network.right.shell(&format!("ip mptcp limits set subflows {extra_subflows}"));
    let socket = kernel_socket(&network.right, address);
    socket.bind((address, 0).into()).unwrap();
    let listener = socket.listen(16).unwrap();
    let ours =
        TcpStream::connect_with(engine, listener.local_addr().unwrap(), config).await.unwrap();
    (ours, listener.accept().await.unwrap().0, listener)
}

fn counter(namespace: &Namespace, name: &str) -> u64 {
    let script = format!("nstat -asz MPTcpExt{name} | awk '/MPTcp/ {{ print $2 }}'");
    namespace.shell(&script).trim().parse().unwrap_or_else(|_| panic!("no counter {name}"))
}

#[track_caller]
fn assert_kernel_saw_no_fault(namespace: &Namespace) {
    let faults = namespace.shell(
        "nstat -as | grep -Ei '^MPTcpExt.*(fallback|failure|nomatch|notmatch|mismatch|csumerr|infinite|NoToken|MPFail)' || true",
    );
    assert_eq!(faults, "");
}

/// How many subflows have delivered at least `bytes`.
fn senders(info: &Info, bytes: u64) -> usize {
    assert_eq!(info.mptcp, MptcpStatus::Active);
    info.subflows.iter().filter(|subflow| subflow.bytes_acknowledged >= bytes).count()
}

#[test]
fn five_gibibytes_over_five_subflows() {
    scenario(Network::pair, async |network @ Network { right, .. }| {
        let engine = shared_address().spawn().unwrap();
        let (mut ours, mut theirs, _listener) =
            dial_multipath(&engine, network, (right.v4(), 4), config("cubic(subflows=5)")).await;
        transfer(&mut ours, &mut theirs, 5 << 30).await;
        assert_eq!(senders(&ours.info().await.unwrap(), 100 * MIB), 5);
        assert_eq!(counter(right, "MPJoinAckRx"), 4);
        assert_kernel_saw_no_fault(right);
    });
}

#[test]
fn dmctcp_opens_five_channels_under_loss_and_closes_cleanly() {
    scenario(
        || Network::routed(1),
        async |network @ Network { right, .. }| {
            let engine = shared_address().spawn().unwrap();
            for (round, address) in [(1, right.v4()), (2, right.v6())] {
                let (mut ours, mut theirs, _listener) =
                    dial_multipath(&engine, network, (address, 4), config("dmctcp")).await;
                // A join whose SYN is lost takes a second longer.
                while senders(&ours.info().await.unwrap(), 1) < 5 {
                    let (data, mut copy) = (crate::pattern::at(0, 1_000_000), vec![0; 1_000_000]);
                    tokio::try_join!(ours.write_all(data), theirs.read_exact(&mut copy)).unwrap();
                    assert!(copy == data);
                }
                transfer(&mut ours, &mut theirs, 32 * MIB).await;
                transfer(&mut theirs, &mut ours, 4 * MIB).await;
                ours.finish().await.unwrap();
                assert!(ours.info().await.unwrap().counters.retransmits > 100);
                assert_eq!(counter(right, "MPJoinAckRx"), 4 * round);
            }
            assert_kernel_saw_no_fault(right);
        },
    );
}

#[test]
fn joins_beyond_the_kernels_limit_are_done_without() {
    scenario(Network::pair, async |network @ Network { left, right, .. }| {
        let engine = own_address(left.spare_v4()).spawn().unwrap();
        let (mut ours, mut theirs, _listener) =
            dial_multipath(&engine, network, (right.v4(), 2), config("lia(subflows=5)")).await;
        transfer(&mut ours, &mut theirs, 128 * MIB).await;
        let info = ours.info().await.unwrap();
        assert_eq!((senders(&info, 1), info.joins_failed), (3, 2));
    });
}

#[test]
fn checksums_are_used_if_either_side_asks() {
    for (we_ask, kernel_asks) in [(true, 0), (false, 1)] {
        scenario(
            || Network::routed(1),
            async |network @ Network { right, .. }| {
                right.shell(&format!("echo {kernel_asks} > /proc/sys/net/mptcp/checksum_enabled"));
                let engine = shared_address().spawn().unwrap();
                let mut config = config("olia(subflows=3)");
                config.mptcp_checksums = we_ask;
                let (mut ours, mut theirs, _listener) =
                    dial_multipath(&engine, network, (right.v4(), 4), config).await;
                transfer(&mut ours, &mut theirs, 4 * MIB + 1).await;
                transfer(&mut theirs, &mut ours, 4 * MIB + 1).await;
                let info = ours.info().await.unwrap();
                assert_eq!(info.mptcp, MptcpStatus::Active);
                // Every byte is copied once it is verified, and may be packed again.
                assert!(info.bytes_received_by_copy > 4 * MIB, "{info:?}");
                assert_kernel_saw_no_fault(right);
            },
        );
    }
}

#[test]
fn the_kernel_reaches_our_listener_and_joins_from_a_second_address() {
    scenario(Network::pair, async |network @ Network { right, .. }| {
        let second = right.spare_v4();
        right.shell(&format!(
            "ip address add {second}/24 dev {INTERFACE}
             ip mptcp endpoint add {second} subflow"
        ));
        let engine = shared_address().spawn().unwrap();
        let (mut ours, mut theirs) = answer_multipath(&engine, network).await;
        transfer(&mut theirs, &mut ours, 256 * MIB).await;
        transfer(&mut ours, &mut theirs, 64 * MIB).await;
        let info = ours.info().await.unwrap();
        assert_eq!(senders(&info, MIB), 2);
        assert_eq!(counter(right, "MPJoinSynAckRx"), 1);
        assert_kernel_saw_no_fault(right);
    });
}

#[test]
fn an_announced_address_is_echoed_and_does_no_harm() {
    scenario(Network::pair, async |network @ Network { right, .. }| {
        let second = right.spare_v4();
        right.shell(&format!(
            "ip address add {second}/24 dev {INTERFACE}
             ip mptcp endpoint add {second} id 7 signal"
        ));
        let engine = shared_address().spawn().unwrap();
        let (mut ours, mut theirs, _listener) =
            dial_multipath(&engine, network, (right.v4(), 4), config("lia")).await;
        transfer(&mut ours, &mut theirs, 32 * MIB).await;
        assert_eq!(counter(right, "EchoAdd"), 1);
        right.shell("ip mptcp endpoint delete id 7");
        transfer(&mut theirs, &mut ours, 32 * MIB).await;
        assert_kernel_saw_no_fault(right);
    });
}

#[test]
fn the_kernels_fast_close_resets_the_stream() {
    scenario(Network::pair, async |network @ Network { right, .. }| {
        let engine = shared_address().spawn().unwrap();
        let (mut ours, theirs, _listener) =
            dial_multipath(&engine, network, (right.v4(), 4), config("lia")).await;
        ours.write_all(b"never read").await.unwrap();
        theirs.readable().await.unwrap();
        tokio::time::sleep(Duration::from_millis(100)).await;
        drop(theirs);
        crate::assert_fails(
            ours.read(&mut [0]).await,
            std::io::ErrorKind::ConnectionReset,
            "reset",
        );
        assert!(counter(right, "MPFastcloseTx") > 0);
    });
}

#[test]
fn a_plain_listener_makes_dmctcp_fall_back_and_say_so() {
    scenario(Network::pair, async |network| {
        let engine = shared_address().spawn().unwrap();
        let (mut ours, mut theirs) =
            dial(&engine, network, network.right.v4(), config("dmctcp")).await;
        transfer(&mut ours, &mut theirs, 16 * MIB).await;
        assert_eq!(ours.info().await.unwrap().mptcp, MptcpStatus::FellBack(Fallback::PeerDeclined));
    });
}

/// Applies an nftables rule to the TCP segments that pass `hook`.
fn mangle(namespace: &Namespace, hook: &str, rule: &str) {
    namespace.shell(&format!(
        "nft 'add table inet mangle
              add chain inet mangle {hook} {{ type filter hook {hook} priority 0; }}
              add rule inet mangle {hook} {rule}'"
    ));
}

/// A connection that the kernel opens to Longhaul.
async fn answer_multipath(engine: &Engine, network: &Network) -> (TcpStream, kernel::TcpStream) {
    let Network { left, right, .. } = network;
    let listener = TcpListener::bind_with(engine, (left.v4(), 0), config("cubic")).await.unwrap();
    let address = listener.local_addr().unwrap();
    let theirs = kernel_socket(right, right.v4()).connect(address).await.unwrap();
    (listener.accept().await.unwrap().0, theirs)
}

/// A little data each way, so that both ends have seen a DSS.
async fn exchange(ours: &mut TcpStream, theirs: &mut kernel::TcpStream) {
    ours.write_all(b"ping").await.unwrap();
    theirs.read_exact(&mut [0; 4]).await.unwrap();
    theirs.write_all(b"pong").await.unwrap();
    ours.read_exact(&mut [0; 4]).await.unwrap();
}

#[test]
fn the_kernel_is_followed_into_plain_tcp_when_our_options_stop_after_the_syn_ack() {
    scenario(Network::pair, async |network @ Network { right, .. }| {
        mangle(right, "input", "tcp flags & syn == 0 reset tcp option mptcp");
        let engine = shared_address().spawn().unwrap();
        let (mut ours, mut theirs) = answer_multipath(&engine, network).await;
        // The engine shares this thread, so the second write has a DSS before any ACK is back.
        theirs.set_nodelay(true).unwrap();
        for word in [b"one", b"two"] {
            theirs.try_write(word).unwrap();
        }
        ours.read_exact(&mut [0; 6]).await.unwrap();
        transfer(&mut theirs, &mut ours, MIB).await;
        transfer(&mut ours, &mut theirs, MIB).await;
        assert_eq!(ours.info().await.unwrap().mptcp, MptcpStatus::FellBack(Fallback::Interference));
    });
}

#[test]
fn the_kernel_joins_again_after_its_only_subflow_is_reset() {
    scenario(Network::pair, async |network @ Network { right, .. }| {
        let engine = shared_address().spawn().unwrap();
        let (mut ours, mut theirs) = answer_multipath(&engine, network).await;
        exchange(&mut ours, &mut theirs).await;
        right.shell("ss --tcp --kill state established");
        while ours.info().await.unwrap().subflows[0].state != State::Closed {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let second = right.spare_v4();
        right.shell(&format!(
            "ip address add {second}/24 dev {INTERFACE}
             ip mptcp endpoint add {second} subflow"
        ));
        transfer(&mut ours, &mut theirs, MIB).await;
        transfer(&mut theirs, &mut ours, MIB).await;
        assert_eq!(counter(right, "MPJoinSynAckRx"), 1);
    });
}

#[test]
fn we_join_again_when_a_middlebox_resets_the_only_subflow() {
    scenario(Network::pair, async |network @ Network { right, .. }| {
        let engine = shared_address().spawn().unwrap();
        let (mut ours, mut theirs, _listener) =
            dial_multipath(&engine, network, (right.v4(), 4), config("cubic")).await;
        exchange(&mut ours, &mut theirs).await;
        let port = ours.local_addr().unwrap().port();
        mangle(right, "input", &format!("tcp sport {port} reject with tcp reset"));
        transfer(&mut ours, &mut theirs, MIB).await;
        assert_eq!(counter(right, "MPJoinAckRx"), 1);
    });
}

#[test]
fn a_failed_checksum_on_the_only_subflow_ends_in_plain_tcp() {
    for hook in ["input", "output"] {
        scenario(Network::pair, async |network @ Network { right, .. }| {
            // Linux adds its infinite mapping to a full segment, which must still fit the MTU.
            mangle(right, "input", "tcp flags & syn == syn tcp option maxseg size set 1400");
            let engine = shared_address().spawn().unwrap();
            let mut config = config("cubic");
            config.mptcp_checksums = true;
            let (mut ours, mut theirs, _listener) =
                dial_multipath(&engine, network, (right.v4(), 4), config).await;
            exchange(&mut ours, &mut theirs).await;
            // The checksum is altered in place of the data, so that the data can be checked.
            mangle(right, hook, "tcp option @30,208,16 set 0x1234");
            if hook == "input" {
                transfer(&mut ours, &mut theirs, 16 * MIB).await;
                transfer(&mut theirs, &mut ours, MIB).await;
            } else {
                transfer(&mut theirs, &mut ours, 16 * MIB).await;
                transfer(&mut ours, &mut theirs, MIB).await;
            }
            let status = ours.info().await.unwrap().mptcp;
            assert_eq!(status, MptcpStatus::FellBack(Fallback::DataAltered));
            assert!(counter(right, "MPFailRx") > 0 && counter(right, "MPFailTx") > 0);
        });
    }
}

#[test]
fn a_subflow_from_an_address_that_the_kernel_removes_is_given_up() {
    scenario(Network::pair, async |network @ Network { right, .. }| {
        let second = right.spare_v4();
        right.shell(&format!(
            "ip address add {second}/24 dev {INTERFACE}
             ip mptcp endpoint add {second} id 7 subflow"
        ));
        let engine = shared_address().spawn().unwrap();
        let (mut ours, mut theirs) = answer_multipath(&engine, network).await;
        let join_state = async |ours: &TcpStream| {
            tokio::time::sleep(Duration::from_millis(10)).await;
            ours.info().await.unwrap().subflows.get(1).map(|subflow| subflow.state)
        };
        exchange(&mut ours, &mut theirs).await;
        while join_state(&ours).await != Some(State::Established) {}
        // Its FIN is lost, so only REMOVE_ADDR tells us.
        mangle(right, "output", &format!("ip saddr {second} drop"));
        right.shell("ip mptcp endpoint delete id 7");
        while join_state(&ours).await != Some(State::Closed) {}
        transfer(&mut ours, &mut theirs, MIB).await;
    });
}
