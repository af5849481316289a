//! An example that is told to stop resets its connections.

use std::io::Write;

use rustix::process::{Pid, Signal, kill_process};

use super::*;

impl Running {
    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }
}

/// An example that is run by `env` with a setting for signals.
fn through_env(setting: &str, name: &str, arguments: &str) -> Command {
    let (inner, mut command) = (example(name, arguments), Command::new("env"));
    command.arg(setting).arg(inner.get_program()).args(inner.get_args());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[test]
fn a_sender_resets_its_peer_even_while_it_waits_for_input() {
    require_root!();
    let Network { left, right, .. } = Network::pair();
    let listener = right.run(|| TcpListener::bind((right.v4(), 5001))).unwrap();
    for (signal, name, source) in [
        (Signal::TERM, "bulk_sender", "--time 600"),
        (Signal::INT, "bulk_sender", "--file /dev/stdin"),
        (Signal::HUP, "bulk_sender", "--file /dev/stdin"),
        (Signal::TERM, "custom_controller", "--megabytes 1000000"),
    ] {
        let arguments = format!("--iface {INTERFACE} --to {}:5001 {source}", right.v4());
        let mut sender =
            Running(left.start(&mut through_env("--default-signal", name, &arguments)));
        let mut input = sender.0.stdin.take().unwrap();
        input.write_all(b"part").unwrap();
        let mut stream = listener.accept().unwrap().0;
        stream.set_read_timeout(Some(crate::PATIENCE)).unwrap();
        stream.read_exact(&mut [0; 4]).unwrap();
        sender.signal(signal);
        assert_eq!(drain(stream), Err(ErrorKind::ConnectionReset), "{name} {source}");
        assert_says(&sender.failure(), "interrupted");
    }
}

#[test]
fn a_receiver_resets_its_peer_and_leaves_the_old_file_alone() {
    require_root!();
    let (network, scratch) = (Network::pair(), Scratch::new("signal"));
    let old = scratch.old_file();
    let receiver = Running::receiver(&network.right, &format!("--out {old}"));
    let mut stream = connect(&network);
    stream.write_all(&vec![0; 20_000_000]).unwrap();
    receiver.signal(Signal::TERM);
    assert_eq!(drain(stream), Err(ErrorKind::ConnectionReset));
    assert_says(&receiver.failure(), "interrupted");
    scratch.assert_only_old_file();
}

#[test]
fn the_http_server_outlives_a_hangup_under_nohup_and_resets_its_clients_when_stopped() {
    require_root!();
    let network = Network::pair();
    let command = through_env("--ignore-signal=HUP", "http_server", "--iface eth0 --port 5001");
    let mut server = Running::listener(&network.right, command);
    server.signal(Signal::HUP);
    let mut stream = connect(&network);
    stream.write_all(b"GET / HTTP/1.1\r\nHost: test\r\n\r\n").unwrap();
    stream.read_exact(&mut [0; 12]).unwrap();
    server.signal(Signal::TERM);
    assert_eq!(drain(stream), Err(ErrorKind::ConnectionReset));
    assert!(server.0.wait().unwrap().success());
}
