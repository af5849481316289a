//! iperf3's lines, column for column.

use std::net::SocketAddr;

use longhaul::{Datapath, Mode};

use super::record::{Amount, Record, Role, Row};

const HEADER: &str = "[ ID] Interval           Transfer     Bitrate";
const RULE: &str = "- - - - - - - - - - - - - - - - - - - - - - - - -\n";

/// iperf3 names a stream by its descriptor, and a client's run 5, 7, 9 and so on.
pub(super) fn socket_number(index: usize) -> usize {
    5 + 2 * index
}

/// The peer's words, made short and safe for a terminal.
pub(super) fn printable(text: &str) -> String {
    text.chars().take(240).map(|letter| if letter.is_control() { '?' } else { letter }).collect()
}

pub(super) fn listening(port: u16, test: u64) -> String {
    let rule = "-".repeat(59);
    format!("{rule}\nServer listening on {port} (test #{test})\n{rule}\n")
}

pub(super) fn introduction(record: &Record, peer: SocketAddr) -> String {
    let Role::Client { host, port } = &record.role else {
        return format!("Accepted connection from {}, port {}\n", peer.ip(), peer.port());
    };
    let mut text = format!("Connecting to host {host}, port {port}\n");
    if record.parameters.reverse {
        text += &format!("Reverse mode, remote host {host} is sending\n");
    }
    text
}

pub(super) fn connected(index: usize, addresses: [SocketAddr; 2]) -> String {
    let [local, peer] =
        addresses.map(|address| format!("{} port {}", address.ip(), address.port()));
    format!("[{:3}] local {local} connected to {peer}\n", socket_number(index))
}

pub(super) fn interval(record: &Record, rows: &[Row]) -> String {
    let mut text = match (record.interval_count, rows.len()) {
        (1, _) if record.is_sender() => format!("{HEADER}         Retr  Cwnd\n"),
        (1, _) => format!("{HEADER}\n"),
        (_, 1) => String::new(),
        _ => RULE.to_owned(),
    };
    for (index, (amount, gauges)) in rows.iter().enumerate() {
        text += &line(Some(index), amount, gauges.map(|gauges| gauges.window), "");
    }
    if rows.len() > 1 {
        text += &line(None, &Amount::sum(rows.iter().map(|row| row.0)), None, "");
    }
    text
}

pub(super) fn summary(record: &Record, succeeded: bool) -> String {
    if record.interval_count == 0 {
        return String::new();
    }
    let is_client = record.role != Role::Server;
    let shown = [is_client || record.is_sender(), is_client || !record.is_sender()];
    let lines = |index, totals: [Amount; 2]| -> String {
        let sides =
            totals.iter().zip(["sender", "receiver"]).zip(shown).filter(|(_, shown)| *shown);
        sides.map(|((amount, side), _)| line(index, amount, None, side)).collect()
    };
    let has_retransmits = shown[0] && record.sums()[0].retransmits.is_some();
    // The lines of `iperf3 -V`, but before the totals, which scripts find by their place at the end.
    let algorithms = ["snd", "rcv"].into_iter().zip(record.algorithms());
    let algorithms =
        algorithms.filter_map(|(side, name)| Some(format!("{side}_tcp_congestion {}\n", name?)));
    let mut text: String = record.mode.map(datapath).into_iter().chain(algorithms).collect();
    text += &format!("{RULE}{HEADER}{}\n", if has_retransmits { "         Retr" } else { "" });
    for index in 0..record.streams.len() {
        text += &lines(Some(index), record.totals(index));
    }
    if record.streams.len() > 1 {
        text += &lines(None, record.sums());
    }
    if is_client && succeeded {
        text += "\niperf Done.\n";
    }
    text
}

fn datapath(mode: Mode) -> String {
    match mode.datapath {
        Datapath::Xdp => format!("datapath xdp ({mode})\n"),
        other => format!("datapath {other}\n"),
    }
}

/// A stream's line, or without one the sum's.
fn line(index: Option<usize>, amount: &Amount, window: Option<u64>, side: &str) -> String {
    let id = index.map_or("SUM".into(), |index| socket_number(index).to_string());
    let middle = match (amount.retransmits, window) {
        (Some(count), Some(window)) => format!("  {count:3}   {}       ", bytes(window)),
        (Some(count), None) => format!("  {count:3}{:13}", ""),
        (None, _) => " ".repeat(18),
    };
    let (Amount { start, end, .. }, transfer) = (amount, bytes(amount.bytes));
    let rate = scaled(amount.bits_per_second(), 1000.0);
    format!("[{id:>3}] {start:6.2}-{end:<6.2} sec  {transfer}  {rate}bits/sec{middle}{side}\n")
}

fn bytes(count: u64) -> String {
    scaled(count as f64, 1024.0) + "Bytes"
}

/// Four characters of number, and a prefix.
fn scaled(mut value: f64, step: f64) -> String {
    let mut prefix = "";
    for larger in ["K", "M", "G", "T"] {
        if value >= step {
            (value, prefix) = (value / step, larger);
        }
    }
    let decimals = usize::from(value < 9.995) + usize::from(value < 99.95);
    format!("{value:4.decimals$} {prefix}")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected lines are as iperf 3.12 printed them.
    #[test]
    fn lines_have_iperf3s_columns() {
        let sent = Amount { start: 0.0, end: 0.5022, bytes: 425 << 20, retransmits: Some(1) };
        assert_eq!(
            line(Some(0), &sent, Some(1023 << 10), ""),
            "[  5]   0.00-0.50   sec   425 MBytes  7.10 Gbits/sec    1   1023 KBytes       \n"
        );
        let sum = Amount { start: 0.0, end: 1.004, bytes: 889 << 20, retransmits: Some(2) };
        assert_eq!(
            line(None, &sum, None, "sender"),
            "[SUM]   0.00-1.00   sec   889 MBytes  7.43 Gbits/sec    2             sender\n"
        );
        assert_eq!(
            line(None, &Amount { retransmits: None, ..sum }, None, "receiver"),
            "[SUM]   0.00-1.00   sec   889 MBytes  7.43 Gbits/sec                  receiver\n"
        );
        assert_eq!([0, 11 << 20].map(bytes), ["0.00 Bytes", "11.0 MBytes"]);
    }
}
