//! The example programs, as a user runs them.

mod files;
mod reports;
mod signals;
mod unprivileged;

use std::io::{BufReader, ErrorKind, Read};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use longhaul::Datapath;
use longhaul_testbed::{INTERFACE, Namespace, Network, on_offload_path, require_root};
use longhaul_trace::TraceReader;
use rustix::event::{PollFd, PollFlags, poll};
use serde_json::Value;

use crate::pattern;

pub(crate) fn example(name: &str, arguments: &str) -> Command {
    let path = env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples").join(name);
    assert!(path.exists(), "build the examples first: cargo build --examples");
    let mut command = Command::new(path);
    command.env(Datapath::VARIABLE, crate::datapath().name());
    command.args(arguments.split_whitespace()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// A directory that is removed when dropped.
pub(crate) struct Scratch(PathBuf);

impl Scratch {
    pub(crate) fn new(name: &str) -> Self {
        let path = env::temp_dir().join(format!("longhaul-{name}-{}", std::process::id()));
        fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    pub(crate) fn paths<const N: usize>(&self, names: [&str; N]) -> [String; N] {
        names.map(|name| self.0.join(name).display().to_string())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// Killed when dropped, so that a failed test leaves nothing running.
pub(crate) struct Running(Child);

impl Running {
    fn sender(namespace: &Namespace, arguments: &str) -> Self {
        Self(
            namespace.start(&mut example(
                "bulk_sender",
                &format!("--iface {INTERFACE} --json {arguments}"),
            )),
        )
    }

    fn receiver(namespace: &Namespace, arguments: &str) -> Self {
        let arguments = format!("--iface {INTERFACE} --json --port 5001 {arguments}");
        Self::listener(namespace, example("bulk_receiver", &arguments))
    }

    /// Returns once the program listens.
    pub(crate) fn listener(namespace: &Namespace, mut command: Command) -> Self {
        let mut receiver = Self(namespace.start(&mut command));
        assert_eq!(receiver.next_message(), "listening on port 5001");
        receiver
    }

    /// Waits for a line on standard error, and reads no further.
    fn next_message(&mut self) -> String {
        let stderr = self.0.stderr.as_mut().unwrap();
        let patience = crate::PATIENCE.try_into().unwrap();
        let ready = poll(&mut [PollFd::new(stderr, PollFlags::IN)], Some(&patience));
        assert_eq!(ready, Ok(1), "it says nothing");
        #[allow(clippy::unbuffered_bytes, reason = "a buffer would swallow the next lines")]
        let bytes = stderr.bytes().map(Result::unwrap);
        String::from_utf8(bytes.take_while(|byte| *byte != b'\n').collect()).unwrap()
    }

    /// What it said before it exited with status 1, so neither by a panic nor by a signal.
    fn failure(mut self) -> String {
        let stderr = std::io::read_to_string(self.0.stderr.take().unwrap()).unwrap();
        assert_eq!(self.0.wait().unwrap().code(), Some(1), "{stderr}");
        stderr
    }

    /// Its report, or else its error message.
    fn outcome(mut self) -> Result<Value, String> {
        let succeeded = self.0.wait().unwrap().success();
        let stdout = std::io::read_to_string(self.0.stdout.take().unwrap()).unwrap();
        let stderr = std::io::read_to_string(self.0.stderr.take().unwrap()).unwrap();
        if succeeded { Ok(serde_json::from_str(&stdout).unwrap()) } else { Err(stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "no `{words}` in: {text}");
}

/// A kernel's connection from the left to a program that listens on the right.
fn connect(network: &Network) -> TcpStream {
    let stream = network.left.run(|| TcpStream::connect((network.right.v4(), 5001))).unwrap();
    stream.set_read_timeout(Some(crate::PATIENCE)).unwrap();
    stream
}

/// `bulk_sender` on the left, and its connection to the kernel on the right.
fn send_to_kernel(network: &Network, arguments: &str) -> (Running, TcpStream) {
    let listener = network.right.run(|| TcpListener::bind((network.right.v4(), 0))).unwrap();
    let arguments = format!("--to {} {arguments}", listener.local_addr().unwrap());
    let sender = Running::sender(&network.left, &arguments);
    let stream = listener.accept().unwrap().0;
    stream.set_read_timeout(Some(crate::PATIENCE)).unwrap();
    (sender, stream)
}

/// Reads to the end, and closes.
fn drain(mut stream: TcpStream) -> Result<u64, ErrorKind> {
    std::io::copy(&mut stream, &mut std::io::sink()).map_err(|error| error.kind())
}

#[test]
fn a_file_goes_from_sender_to_receiver_with_a_report_a_trace_and_a_capture() {
    require_root!();
    let Network { left, right, .. } = Network::pair();
    let scratch = Scratch::new("file");
    let [input, output, trace, pcap] = scratch.paths(["in", "out", "trace", "pcap"]);
    let data = pattern::at(0, 999_999).repeat(5);
    fs::write(&input, &data).unwrap();
    fs::write(&output, vec![0; 6_000_000]).unwrap();

    let address = right.spare_v6();
    let receiver = Running::receiver(&right, &format!("--addr {address}/64 --ecn --out {output}"));
    let options = format!("--cc reno --ecn --trace {trace} --pcap {pcap}");
    let sender = Running::sender(&left, &format!("--to [{address}]:5001 --file {input} {options}"));
    for (report, algorithm) in [(sender.outcome(), "reno"), (receiver.outcome(), "cubic")] {
        let report = report.unwrap();
        let number = |key: &str| report[key].as_f64().unwrap();
        assert_eq!(report["bytes"], data.len());
        assert_eq!(report["datapath"], crate::datapath().name());
        assert!((number("goodput_bps") * number("seconds") / 8.0 - number("bytes")).abs() < 1.0);
        assert!(report["retransmits"].is_u64() && report["rtt_us"]["p99"].as_f64() > Some(0.0));
        assert!(report["zero_copy"] == false && report["ecn"] == true && report["cc"] == algorithm);
    }
    assert!(fs::read(&output).unwrap() == data);
    let records = TraceReader::new(BufReader::new(fs::File::open(&trace).unwrap())).unwrap();
    assert!(records.map(Result::unwrap).count() > 10);
    let packets = data.len() / if on_offload_path() { 65_535 } else { 1428 };
    assert!(fs::metadata(&pcap).unwrap().len() > (packets * (16 + 14 + 40 + 32)) as u64);
}

#[test]
fn the_sender_fails_if_the_peer_does_not_take_everything() {
    require_root!();
    let Network { left, right, .. } = Network::pair();
    let listener = right.run(|| TcpListener::bind((right.v4(), 5001))).unwrap();
    let sender = Running::sender(&left, &format!("--to {}:5001 --bytes 100000000", right.v4()));
    listener.accept().unwrap().0.read_exact(&mut [0; 1000]).unwrap();
    let message = sender.outcome().unwrap_err();
    assert!(message.contains("reset by the peer"), "{message}");
}

#[test]
fn the_firewall_is_obeyed_unless_it_is_bypassed() {
    require_root!();
    let Network { left, right, .. } = Network::pair();
    for (host, hook) in [(&left, "output"), (&right, "input")] {
        host.shell(&format!(
            "nft 'add table ip wall; add chain ip wall gate {{ type filter hook {hook} priority 0; policy drop; }}'"
        ));
    }
    let receiver = Running::receiver(&right, "--bypass-firewall");
    let send = |flag| Running::sender(&left, &format!("--to {}:5001 --bytes 9 {flag}", right.v4()));
    assert_says(&send("").failure(), "firewall");
    send("--bypass-firewall").outcome().unwrap();
    assert_eq!(receiver.outcome().unwrap()["bytes"], 9);
}

#[test]
fn after_kill_9_the_interface_is_clean_and_a_restart_works_at_once() {
    require_root!();
    let Network { left, right, .. } = Network::pair();
    let listener = right.run(|| TcpListener::bind((right.v4(), 5001))).unwrap();
    let (traces, sign) = match on_offload_path() {
        true => ("nft list tables".into(), "longhaul"),
        false => (format!("ip link show {INTERFACE}"), "xdp"),
    };
    let is_in_use = || left.shell(&traces).contains(sign);

    let victim = Running::sender(&left, &format!("--to {}:5001 --time 60", right.v4()));
    let (mut stream, _) = listener.accept().unwrap();
    stream.read_exact(&mut vec![0; 1 << 20]).unwrap();
    assert!(is_in_use());
    drop(victim);
    assert!(!is_in_use());

    let restarted = Running::sender(&left, &format!("--to {}:5001 --time 0.1", right.v4()));
    let received = std::io::copy(&mut listener.accept().unwrap().0, &mut std::io::sink()).unwrap();
    assert_eq!(restarted.outcome().unwrap()["bytes"], received);
}

#[test]
fn bad_arguments_are_explained_before_any_interface_is_touched() {
    for (arguments, words) in [
        ("--bytes 1", "no interface named \"nonesuch0\""),
        ("--bytes 1 --cc cubik", "cubic"),
        ("--bytes 1 --time 1", "cannot be used with"),
        ("--bytes 1 --gateway 10.77.0.254", "--addr"),
        ("--bytes 1 --addr 10.77.0.5", "/24"),
        ("--time 0", "above 0"),
        ("--file /nonesuch", "/nonesuch: No such file"),
        ("", "--file"),
    ] {
        let arguments = format!("--iface nonesuch0 --to 10.77.0.2:5001 {arguments}");
        let message =
            Running(example("bulk_sender", &arguments).spawn().unwrap()).outcome().unwrap_err();
        assert!(message.contains(words), "{arguments}: {message}");
    }
}

#[test]
fn a_controller_from_outside_the_library_sends_to_the_kernel() {
    require_root!();
    let Network { left, right, .. } = Network::pair();
    let listener = right.run(|| TcpListener::bind((right.v4(), 0))).unwrap();
    let peer = listener.local_addr().unwrap();
    let reader = std::thread::spawn(move || {
        std::io::copy(&mut listener.accept().unwrap().0, &mut std::io::sink()).unwrap()
    });
    let arguments = format!("--cc drain(boost=4) --iface {INTERFACE} --to {peer} --megabytes 5");
    let output = left.start(&mut example("custom_controller", &arguments)).wait_with_output();
    assert!(output.as_ref().unwrap().status.success(), "{output:?}");
    assert_eq!(reader.join().unwrap(), 5_000_000);
}
