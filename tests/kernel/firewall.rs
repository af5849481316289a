//! The host's firewall decides who connects.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use longhaul::{Config, Engine, TcpListener, TcpStream};
use longhaul_testbed::{INTERFACE, Namespace, Network};
use tokio::net as kernel;
use tokio::time::{sleep, timeout};

use crate::pattern::transfer;
use crate::{
    MIB, answer, assert_fails, dial, kernel_connect, kernel_listener, own_address, scenario,
    shared_address,
};

const OURS: u16 = 80;
const ALLOWED: u16 = 5001;
const FORBIDDEN: u16 = 5002;

/// Stateful and default-deny both ways, in the manner of ufw with `drop` and of firewalld with
/// `reject`. Only the right host's first addresses may reach port [`OURS`].
fn deny_by_default(Network { left, right, .. }: &Network, last_rule: &str) {
    let (v4, v6) = (right.v4(), right.v6());
    left.shell(&format!(
        "nft -f - <<END
         table inet filter {{
             chain common {{
                 ct state established,related accept
                 meta l4proto ipv6-icmp accept
                 ct state invalid drop
             }}
             chain input {{
                 type filter hook input priority 0; policy drop;
                 iif lo accept
                 jump common
                 ip saddr {v4} tcp dport {OURS} ct state new,untracked accept
                 ip6 saddr {v6} tcp dport {OURS} ct state new,untracked accept
                 {last_rule}
             }}
             chain output {{
                 type filter hook output priority 0; policy drop;
                 oif lo accept
                 jump common
                 tcp dport {ALLOWED} ct state new accept
                 {last_rule}
             }}
         }}
END"
    ));
    right.shell(&format!(
        "ip address add {}/24 dev {INTERFACE}; ip address add {}/64 dev {INTERFACE} nodad",
        right.spare_v4(),
        right.spare_v6()
    ));
}

/// The kernel connects from a given address. No answer in a while counts as `TimedOut`.
async fn connect_from(
    namespace: &Namespace,
    from: SocketAddr,
    to: SocketAddr,
    patience: Duration,
) -> io::Result<kernel::TcpStream> {
    let socket = if to.is_ipv4() { kernel::TcpSocket::new_v4 } else { kernel::TcpSocket::new_v6 };
    let socket = namespace.run(socket)?;
    socket.set_reuseaddr(true)?;
    socket.bind(from)?;
    timeout(patience, socket.connect(to)).await?
}

fn listen_on(namespace: &Namespace, address: SocketAddr) -> kernel::TcpListener {
    let listener = namespace.run(|| std::net::TcpListener::bind(address)).unwrap();
    listener.set_nonblocking(true).unwrap();
    kernel::TcpListener::from_std(listener).unwrap()
}

/// For each IP version: our address, the right host's, and another of its own.
fn addresses(Network { left, right, .. }: &Network) -> [[IpAddr; 3]; 2] {
    [[left.v4(), right.v4(), right.spare_v4()], [left.v6(), right.v6(), right.spare_v6()]]
}

#[test]
fn a_stateful_default_deny_firewall_serves_allowed_peers_and_no_others() {
    for (last_rule, [v4_refusal, v6_refusal]) in [
        ("drop", [ErrorKind::TimedOut; 2]),
        ("meta l4proto tcp reject with tcp reset", [ErrorKind::ConnectionRefused; 2]),
        (
            "reject with icmpx admin-prohibited",
            [ErrorKind::HostUnreachable, ErrorKind::PermissionDenied],
        ),
    ] {
        scenario(Network::pair, async |network| {
            deny_by_default(network, last_rule);
            let (engine, right) = (shared_address().spawn().unwrap(), &network.right);
            let listener = TcpListener::bind(&engine, ([0; 16], OURS)).await.unwrap();
            let patience = Duration::from_millis(if last_rule == "drop" { 300 } else { 60_000 });
            for ([us, friend, stranger], refusal) in
                addresses(network).into_iter().zip([v4_refusal, v6_refusal])
            {
                let to = SocketAddr::new(us, OURS);
                let mut theirs =
                    connect_from(right, (friend, 0).into(), to, crate::PATIENCE).await.unwrap();
                let (mut ours, _) = listener.accept().await.unwrap();
                transfer(&mut theirs, &mut ours, 4 * MIB).await;
                transfer(&mut ours, &mut theirs, 4 * MIB).await;
                let refused = connect_from(right, (stranger, 0).into(), to, patience).await;
                assert_fails(refused, refusal, "");

                let servers =
                    [ALLOWED, FORBIDDEN].map(|port| listen_on(right, (friend, port).into()));
                let mut ours = TcpStream::connect(&engine, (friend, ALLOWED)).await.unwrap();
                let (mut theirs, _) = servers[0].accept().await.unwrap();
                transfer(&mut ours, &mut theirs, 4 * MIB).await;
                transfer(&mut theirs, &mut ours, 4 * MIB).await;
                let refused = TcpStream::connect(&engine, (friend, FORBIDDEN)).await;
                assert_fails(refused, ErrorKind::PermissionDenied, "firewall forbids");
            }
        });
    }
}

/// Connection tracking sees only SYNs, so its entries outlive their connections.
#[test]
fn the_same_ends_connect_again_and_are_judged_anew() {
    scenario(Network::pair, async |network| {
        deny_by_default(network, "meta l4proto tcp reject with tcp reset");
        let (engine, right) = (shared_address().spawn().unwrap(), &network.right);
        let listener = TcpListener::bind(&engine, (network.left.v4(), OURS)).await.unwrap();
        let (from, to) = ((right.v4(), 4000).into(), listener.local_addr().unwrap());
        for _ in 0..20 {
            let theirs = connect_from(right, from, to, crate::PATIENCE).await.unwrap();
            listener.accept().await.unwrap().0.abort();
            theirs.readable().await.unwrap();
        }
        network.left.shell("nft insert rule inet filter input ct state new reject");
        let refused = connect_from(right, from, to, crate::PATIENCE).await;
        assert_fails(refused, ErrorKind::ConnectionRefused, "");
    });
}

#[test]
fn an_own_address_and_a_bypass_are_outside_the_firewall() {
    scenario(Network::pair, async |network| {
        let Network { left, right, .. } = network;
        left.shell(
            "nft 'add table inet filter
                  add chain inet filter input { type filter hook input priority 0; policy drop; }
                  add chain inet filter output { type filter hook output priority 0; policy drop; }'",
        );
        for (builder, address) in [
            (shared_address().bypass_firewall(true), left.v4()),
            (own_address(left.spare_v4()), left.spare_v4()),
        ] {
            let engine = builder.spawn().unwrap();
            answer(&engine, network, address).await;
            dial(&engine, network, right.v4(), Config::default()).await;
            engine.abort().await;
        }
    });
}

/// The subflows that each side has once a connection from left to right has carried some data.
async fn joined(network: &Network, engines: &[Engine; 2], port: u16) -> [usize; 2] {
    let mut config = Config::default();
    config.algorithm = "lia(subflows=3)".parse().unwrap();
    let address = (network.right.v4(), port);
    let listener = TcpListener::bind_with(&engines[1], address, config.clone()).await.unwrap();
    let mut client = TcpStream::connect_with(&engines[0], address, config).await.unwrap();
    let (mut server, _) = listener.accept().await.unwrap();
    transfer(&mut client, &mut server, 4 * MIB).await;
    let mut counts = [0; 2];
    for (count, stream) in counts.iter_mut().zip([client, server]) {
        let subflows = stream.info().await.unwrap().subflows;
        *count = subflows.iter().filter(|subflow| subflow.counters.segments_received > 1).count();
    }
    counts
}

#[test]
fn joins_pass_the_firewall_in_both_directions() {
    scenario(Network::pair, async |network| {
        let start = || shared_address().spawn_thread(None).unwrap();
        let engines = [start(), network.right.run(start)];
        assert_eq!(joined(network, &engines, 1000).await, [3, 3]);
        for (end, hook, port) in [(&network.left, "output", 1001), (&network.right, "input", 1002)]
        {
            end.shell(&format!(
                "nft 'add table inet filter
                      add chain inet filter one {{ type filter hook {hook} priority 0; }}
                      add rule inet filter one tcp dport {port} numgen inc mod 1000 > 0 drop'"
            ));
            assert_eq!(joined(network, &engines, port).await, [1, 1], "{hook}");
        }
    });
}

#[test]
fn nat_fails_at_once_and_a_rule_that_changes_nothing_does_no_harm() {
    scenario(Network::pair, async |network| {
        let Network { left, right, .. } = network;
        left.shell(&format!(
            "nft 'add table inet nat
                  add chain inet nat in {{ type nat hook prerouting priority -100; }}
                  add chain inet nat out {{ type nat hook output priority -100; }}
                  add chain inet nat post {{ type nat hook postrouting priority 100; }}
                  add rule inet nat in tcp dport 8080 redirect to :{OURS}
                  add rule inet nat out tcp dport 1 dnat ip to {}:2
                  add rule inet nat out tcp dport 1 dnat ip6 to [{}]:2
                  add rule inet nat post tcp dport 3 masquerade to :1000-1100
                  add rule inet nat post masquerade'",
            right.v4(),
            right.v6()
        ));
        let engine = shared_address().spawn().unwrap();
        let listener = TcpListener::bind(&engine, ([0; 16], OURS)).await.unwrap();
        for [us, them, _] in addresses(network) {
            let _servers = [2, 3].map(|port| listen_on(right, (them, port).into()));
            for port in [1, 3] {
                let outcome = TcpStream::connect(&engine, (them, port)).await;
                assert_fails(outcome, ErrorKind::Unsupported, "NAT rules");
            }
            let redirected = kernel_connect(right, (us, 8080).into()).await;
            assert_fails(redirected, ErrorKind::ConnectionRefused, "");

            let (mut ours, mut theirs) = dial(&engine, network, them, Config::default()).await;
            transfer(&mut ours, &mut theirs, MIB).await;
            let _client = kernel_connect(right, (us, OURS).into()).await.unwrap();
            assert_eq!(listener.accept().await.unwrap().1.ip(), them);
        }
    });
}

#[test]
fn a_client_that_cannot_be_served_is_refused_and_the_kernels_own_ports_are_left_alone() {
    scenario(Network::pair, async |network| {
        let Network { left, right, .. } = network;
        let engine = shared_address().spawn().unwrap();
        let listener = TcpListener::bind(&engine, ([0; 16], OURS)).await.unwrap();
        let loopback = [IpAddr::from([127, 0, 0, 1]), std::net::Ipv6Addr::LOCALHOST.into()];
        for local in loopback.into_iter().chain([left.v4(), left.v6()]) {
            let outcome = kernel_connect(left, (local, OURS).into()).await;
            assert_fails(outcome, ErrorKind::ConnectionRefused, "");
        }
        let (_server, address) = kernel_listener(left, left.v4());
        kernel_connect(right, address).await.unwrap();

        drop(listener);
        engine.statistics().await.unwrap();
        let address = SocketAddr::new(left.v4(), OURS);
        let successor = listen_on(left, address);
        for namespace in [left, right] {
            let mut client = kernel_connect(namespace, address).await.unwrap();
            sleep(Duration::from_millis(10)).await;
            transfer(&mut client, &mut successor.accept().await.unwrap().0, 1000).await;
        }
    });
}

#[test]
fn more_listeners_than_a_filter_names_all_accept() {
    scenario(Network::pair, async |network| {
        let (engine, mut listeners) = (shared_address().spawn().unwrap(), Vec::new());
        for _ in 0..260 {
            let listener = TcpListener::bind(&engine, (network.left.v4(), 0)).await.unwrap();
            let _client =
                kernel_connect(&network.right, listener.local_addr().unwrap()).await.unwrap();
            listener.accept().await.unwrap();
            listeners.push(listener);
        }
    });
}
