//! The bulk examples lose no file, and pass no fragment off as the whole.

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use socket2::SockRef;

use super::*;

impl Scratch {
    pub(super) fn old_file(&self) -> String {
        let [old] = self.paths(["old"]);
        fs::write(&old, "precious").unwrap();
        old
    }

    #[track_caller]
    pub(super) fn assert_only_old_file(&self) {
        assert_eq!(fs::read(self.0.join("old")).unwrap(), b"precious");
        assert_eq!(self.listing(), ["old"]);
    }

    fn listing(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

/// Sends as `nc -N` does, and gives how the receiver ended the connection.
fn upload(network: &Network, data: &[u8]) -> Result<u64, ErrorKind> {
    let mut stream = connect(network);
    stream.write_all(data).unwrap();
    // A reset may have come already.
    let _ = stream.shutdown(Shutdown::Write);
    drain(stream)
}

#[test]
fn a_file_that_changes_while_it_is_sent_ends_in_a_reset() {
    require_root!();
    let (network, scratch) = (Network::pair(), Scratch::new("shrinks"));
    let [input] = scratch.paths(["in"]);
    // Shrunk, and rewritten to its old length.
    for length in [9_000_000, 60_000_000] {
        let file = fs::File::create(&input).unwrap();
        file.set_len(60_000_000).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        let (sender, stream) = send_to_kernel(&network, &format!("--file {input}"));
        file.set_len(1_000_000).and_then(|()| file.set_len(length)).unwrap();
        assert_eq!(drain(stream), Err(ErrorKind::ConnectionReset));
        assert_says(&sender.failure(), "the file changed while it was being sent");
    }
}

#[test]
fn one_file_in_two_roles_is_refused_by_any_name() {
    let scratch = Scratch::new("twice");
    let [file, link, hard, new, dangling] = scratch.paths(["f", "link", "hard", "new", "dangling"]);
    fs::write(&file, "precious").unwrap();
    symlink("f", &link).and(symlink("new", &dangling)).and(fs::hard_link(&file, &hard)).unwrap();
    let (sender, receiver) = (("bulk_sender", "--to 10.77.0.2:1"), ("bulk_receiver", "--port 1"));
    for ((program, peer), files) in [
        (sender, format!("--file {file} --trace {file}")),
        (sender, format!("--file {link} --pcap {hard}")),
        (sender, format!("--bytes 1 --trace ./new --pcap {new}")),
        (receiver, format!("--out {file} --pcap {link}")),
        (receiver, format!("--out {dangling} --trace {new}")),
        (receiver, "--out /dev/stdout --pcap /dev/fd/1".into()),
        (receiver, "--out /dev/stderr".into()),
    ] {
        let mut command = example(program, &format!("--iface nonesuch0 {peer} {files}"));
        let running = Running(command.current_dir(&scratch.0).spawn().unwrap());
        assert_says(&running.failure(), "are the same file");
    }
    assert_eq!(fs::read(&file).unwrap(), b"precious");
    assert_eq!(scratch.listing(), ["dangling", "f", "hard", "link"]);

    let arguments = "--iface nonesuch0 --port 1 --out /dev/null --pcap /dev/null";
    let running = Running(example("bulk_receiver", arguments).spawn().unwrap());
    assert_says(&running.failure(), "no interface named");
}

#[test]
fn the_old_file_survives_a_transfer_that_fails_or_brings_nothing() {
    require_root!();
    let (network, scratch) = (Network::pair(), Scratch::new("survives"));
    let old = scratch.old_file();
    for (options, data, resets, words) in [
        ("", "", false, "brought nothing"),
        ("", "fragment", true, "reset by the peer"),
        ("--bytes 9", "fragment", false, "after 8 of 9 bytes"),
        ("--bytes 7", "too much", false, "more has come"),
    ] {
        let receiver = Running::receiver(&network.right, &format!("--out {old} {options}"));
        if resets {
            let mut stream = connect(&network);
            stream.write_all(data.as_bytes()).unwrap();
            SockRef::from(&stream).set_linger(Some(std::time::Duration::ZERO)).unwrap();
        } else {
            assert_eq!(upload(&network, data.as_bytes()), Err(ErrorKind::ConnectionReset));
        }
        assert_says(&receiver.failure(), words);
        scratch.assert_only_old_file();
    }
}

/// The kernel ends a killed `nc`'s stream with a FIN, as it does a whole one.
#[test]
fn what_an_unverified_transfer_replaces_is_kept() {
    require_root!();
    let (network, scratch) = (Network::pair(), Scratch::new("kept"));
    let [out, first, second] = scratch.paths(["out", "out.~1~", "out.~2~"]);
    for (options, data, files) in [
        ("", "", 1),
        ("", "precious", 1),
        ("", "precious", 1),
        ("", "prec", 2),
        ("", "other", 3),
        ("--bytes 5", "whole", 3),
        ("--bytes 0", "", 3),
    ] {
        let receiver = Running::receiver(&network.right, &format!("--out {out} {options}"));
        assert_eq!(upload(&network, data.as_bytes()), Ok(0));
        receiver.outcome().unwrap();
        assert_eq!((&*fs::read_to_string(&out).unwrap(), scratch.listing().len()), (data, files));
    }
    assert_eq!([first, second].map(|path| fs::read_to_string(path).unwrap()), ["precious", "prec"]);
}

#[test]
fn a_replaced_file_keeps_its_mode_its_owner_and_the_link_to_it() {
    require_root!();
    let (network, scratch) = (Network::pair(), Scratch::new("link"));
    let [file, link] = scratch.paths(["file", "link"]);
    symlink("file", &link).unwrap();
    let receive = |data: &str| {
        let receiver = Running::receiver(&network.right, &format!("--out {link} --bytes 3"));
        assert_eq!(upload(&network, data.as_bytes()), Ok(0));
        receiver.outcome().unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), data);
    };
    receive("old");
    fs::set_permissions(&file, PermissionsExt::from_mode(0o640)).unwrap();
    chown(&file, Some(65_534), Some(65_533)).unwrap();
    receive("new");
    let metadata = fs::metadata(&file).unwrap();
    assert_eq!((metadata.mode() & 0o7777, metadata.uid(), metadata.gid()), (0o640, 65_534, 65_533));
    assert!(fs::symlink_metadata(&link).unwrap().is_symlink());
}

#[test]
fn a_receiver_that_cannot_store_even_the_last_byte_fails_the_sender() {
    require_root!();
    let (network, scratch) = (Network::pair(), Scratch::new("full"));
    let old = scratch.old_file();
    for (out, bytes) in [("/dev/full", 1), ("/dev/full", 50_000_000), (&old, 3_000_001)] {
        let receiver = Running::receiver(&network.right, &format!("--out {out}"));
        network.right.shell(&format!("prlimit --fsize=3000000 --pid {}", receiver.0.id()));
        let arguments = format!("--to {}:5001 --bytes {bytes}", network.right.v4());
        assert_says(&Running::sender(&network.left, &arguments).failure(), "reset by the peer");
        assert_says(&receiver.failure(), &format!("error: {out}: "));
    }
    scratch.assert_only_old_file();
}

#[test]
fn standard_output_carries_only_the_data() {
    require_root!();
    let (network, scratch) = (Network::pair(), Scratch::new("stdout"));
    let [log] = scratch.paths(["log"]);
    fs::write(&log, "earlier ").unwrap();
    let (mut pipe, writer) = std::io::pipe().unwrap();
    for stdout in [Stdio::from(writer), fs::File::options().append(true).open(&log).unwrap().into()]
    {
        let mut command = example("bulk_receiver", "--iface eth0 --port 5001 --out /dev/stdout");
        command.stdout(stdout);
        let mut receiver = Running::listener(&network.right, command);
        assert_eq!(upload(&network, b"data"), Ok(0));
        assert_says(&receiver.next_message(), "4 bytes in");
        assert!(receiver.0.wait().unwrap().success());
    }
    assert_eq!(std::io::read_to_string(&mut pipe).unwrap(), "data");
    assert_eq!(fs::read_to_string(&log).unwrap(), "earlier data");
}

#[test]
fn a_capture_is_private_and_has_payload_only_on_request() {
    require_root!();
    let (network, scratch) = (Network::pair(), Scratch::new("capture"));
    let [input, pcap] = scratch.paths(["in", "pcap"]);
    fs::write(&input, "secret").unwrap();
    for (flag, has_payload) in [("", false), ("--pcap-payload", true)] {
        let (sender, stream) =
            send_to_kernel(&network, &format!("--file {input} --pcap {pcap} {flag}"));
        assert_eq!(drain(stream), Ok(6));
        sender.outcome().unwrap();
        let capture = fs::read(&pcap).unwrap();
        assert_eq!(capture.windows(6).any(|bytes| bytes == b"secret"), has_payload);
        assert_eq!(fs::metadata(&pcap).unwrap().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_descriptor_that_was_opened_to_append_keeps_its_data() {
    require_root!();
    let (network, scratch) = (Network::pair(), Scratch::new("append"));
    let old = scratch.old_file();
    let mut command = example("bulk_receiver", "--iface eth0 --port 5001 --json --out /dev/fd/0");
    command.stdin(fs::File::options().append(true).open(&old).unwrap());
    let receiver = Running::listener(&network.right, command);
    scratch.assert_only_old_file();
    assert_eq!(upload(&network, b" data"), Ok(0));
    receiver.outcome().unwrap();
    assert_eq!(fs::read_to_string(&old).unwrap(), "precious data");
}

#[test]
fn an_old_recording_is_replaced_only_once_there_is_a_connection() {
    require_root!();
    let (network, scratch) = (Network::pair(), Scratch::new("recording"));
    let (old, peer) = (scratch.old_file(), network.right.v4());
    for flag in ["--trace", "--pcap"] {
        scratch.old_file();
        for (program, arguments, words) in [
            ("bulk_sender", format!("--to {peer}:1 --bytes 1"), "refused"),
            ("bulk_receiver", "--port 1 --out /nonesuch/out".into(), "/nonesuch/out"),
        ] {
            let mut command = example(program, &format!("--iface eth0 {arguments} {flag} {old}"));
            assert_says(&Running(network.left.start(&mut command)).failure(), words);
            scratch.assert_only_old_file();
        }
        let (sender, stream) = send_to_kernel(&network, &format!("--bytes 1 {flag} {old}"));
        assert_eq!(drain(stream), Ok(1));
        sender.outcome().unwrap();
        assert!(fs::metadata(&old).unwrap().len() > 100 && scratch.listing() == ["old"]);
    }
}

#[test]
fn the_sender_outwaits_a_slow_store_but_not_a_peer_that_never_closes() {
    require_root!();
    let (slow, open) = (Network::pair(), Network::pair());
    // More than the pipe holds, which nobody reads.
    let mut receiver = Running::receiver(&slow.right, "--out /dev/stdout");
    let arguments = format!("--to {}:5001 --bytes 200000", slow.right.v4());
    let mut waiting = Running::sender(&slow.left, &arguments);

    let (mut sender, stream) = send_to_kernel(&open, "--bytes 1000");
    assert_eq!(drain(stream.try_clone().unwrap()), Ok(1000));
    assert_says(&sender.next_message(), "keeps its side open");
    sender.outcome().unwrap();

    assert_says(&waiting.next_message(), "waiting for it to store");
    drop(receiver.0.stdout.take());
    assert_says(&waiting.failure(), "reset by the peer");
    assert_says(&receiver.failure(), "Broken pipe");
}
