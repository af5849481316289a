//! The examples, run by an ordinary user.

use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{io, thread};

use longhaul_testbed::{INTERFACE, Namespace, Network, on_offload_path, require_root};

use super::{Running, Scratch, example};

const NOBODY: u32 = 65_534;

/// A copy of an example where any user may run it.
fn install(name: &str, scratch: &Scratch, namespace: &Namespace) -> String {
    let ([program], built) = (scratch.paths([name]), example(name, ""));
    let built = built.get_program();
    namespace.shell(&format!("chmod 755 {:?}; install {built:?} {program}", scratch.0));
    program
}

fn as_nobody(program: &str, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command.arg("--json").args(arguments.split_whitespace()).env_remove("LONGHAUL_DATAPATH");
    command.uid(NOBODY).gid(NOBODY).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn sink(network: &Network, port: u16) -> thread::JoinHandle<io::Result<u64>> {
    let listener = network.right.run(|| TcpListener::bind((network.right.v4(), port))).unwrap();
    thread::spawn(move || io::copy(&mut listener.accept()?.0, &mut io::sink()))
}

#[test]
fn an_ordinary_user_needs_just_the_documented_capabilities() {
    require_root!();
    let (network, scratch) = (Network::pair(), Scratch::new("user"));
    let (program, datapath) = (install("bulk_sender", &scratch, &network.left), crate::datapath());
    let to = network.right.v4();
    let arguments =
        format!("--iface {INTERFACE} --datapath {datapath} --bytes 5000000 --to {to}:1");
    let start = || Running(network.left.start(&mut as_nobody(&program, &arguments)));

    // The cure is taken from the message, so that it is the one tried.
    let message = start().outcome().unwrap_err();
    let cure = message.split('`').nth(1).expect(&message);
    assert!(on_offload_path() || include_str!("../../../docs/af-xdp.md").contains(cure), "{cure}");
    assert_eq!(cure.contains("cap_net_admin"), !on_offload_path(), "{cure}");
    network.left.shell(&cure.replace("PROGRAM", &program));
    sink(&network, 1);
    assert_eq!(start().outcome().unwrap()["bytes"], 5_000_000);
}

#[test]
fn processes_share_a_bridge_with_gro_and_keep_to_the_rate_of_its_qdisc() {
    require_root!();
    let (network, scratch) = (Network::pair(), Scratch::new("bridge"));
    let Network { left, right, .. } = &network;
    let [sender, receiver] =
        ["bulk_sender", "bulk_receiver"].map(|name| install(name, &scratch, left));
    // veth merges only what its peer has segmented.
    right.shell(&format!("ethtool -K {INTERFACE} tx on tso off"));
    left.shell(&format!(
        "setcap cap_net_raw+ep {sender} cap_net_raw+ep {receiver}
         ethtool -K {INTERFACE} tx on gro on
         ip address flush dev {INTERFACE}
         ip link add br0 up type bridge
         ip link set {INTERFACE} master br0
         ip address add {}/24 dev br0
         tc qdisc add dev br0 root tbf rate 80mbit burst 128k latency 50ms",
        left.v4()
    ));
    network.await_links();

    let listening = Running::listener(left, as_nobody(&receiver, "--iface br0 --port 5001"));
    let (sinks, start) = ([1, 2].map(|port| sink(&network, port)), Instant::now());
    let senders = [1, 2].map(|port| {
        let arguments = format!("--iface br0 --bytes 5000000 --to {}:{port}", right.v4());
        Running(left.start(&mut as_nobody(&sender, &arguments)))
    });
    let mut inbound = right.run(|| std::net::TcpStream::connect((left.v4(), 5001))).unwrap();
    io::copy(&mut io::Read::take(io::repeat(7), 5_000_000), &mut inbound).unwrap();
    drop(inbound);
    for report in senders.into_iter().chain([listening]).map(|process| process.outcome().unwrap()) {
        assert!(report["bytes"] == 5_000_000 && report["datapath"] == "offload", "{report}");
    }
    assert_eq!(sinks.map(|sink| sink.join().unwrap().unwrap()), [5_000_000; 2]);
    assert!(start.elapsed() > Duration::from_secs(1));
    assert_eq!(left.shell("nstat -asz TcpOutRsts | awk '/Tcp/ { print $2 }'"), "0\n");
}
