//! The settings of one end of a connection.

use longhaul_cc::Algorithm;
use longhaul_stack::{Config, Keepalive, LossDetection};

use super::field::{Field, Result};

type Switch = fn(&mut Config) -> &mut bool;

const SWITCHES: [(&str, Switch); 14] = [
    ("ecn", |config| &mut config.ecn),
    ("accurate_ecn", |config| &mut config.accurate_ecn),
    ("pacing", |config| &mut config.pacing),
    ("tso_deferral", |config| &mut config.tso_deferral),
    ("sack", |config| &mut config.sack),
    ("timestamps", |config| &mut config.timestamps),
    ("window_scaling", |config| &mut config.window_scaling),
    ("proportional_rate_reduction", |config| &mut config.proportional_rate_reduction),
    ("limited_transmit", |config| &mut config.limited_transmit),
    ("undo", |config| &mut config.undo),
    ("restart_after_idle", |config| &mut config.restart_after_idle),
    ("nodelay", |config| &mut config.nodelay),
    ("mptcp", |config| &mut config.mptcp),
    ("mptcp_checksums", |config| &mut config.mptcp_checksums),
];
const SENDING: &[&str] =
    &["cc", "loss_detection", "initial_window", "max_burst", "max_rate", "max_segment_size"];
const BUFFERS: &[&str] = &["receive_buffer", "send_buffer"];
const TIMERS: &[&str] =
    &["ack_delay", "min_rto", "connect_timeout", "user_timeout", "time_wait", "keepalive"];

pub(super) fn adjust(field: &Field<'_>, config: &mut Config) -> Result<()> {
    let table = field.table(&[SENDING, &SWITCHES.map(|(key, _)| key), BUFFERS, TIMERS])?;
    for (key, switch) in SWITCHES {
        table.set(key, switch(config), Field::flag)?;
    }
    table.set("cc", &mut config.algorithm, algorithm)?;
    table.set("loss_detection", &mut config.loss_detection, loss_detection)?;
    table.set("initial_window", &mut config.initial_window, Field::count)?;
    table.set("max_burst", &mut config.max_burst, Field::count)?;
    table.set("max_rate", &mut config.max_rate, max_rate)?;
    table.set("max_segment_size", &mut config.max_segment_size, max_segment_size)?;
    table.set("receive_buffer", &mut config.receive_buffer, buffer)?;
    table.set("send_buffer", &mut config.send_buffer, buffer)?;
    table.set("ack_delay", &mut config.ack_delay, Field::time)?;
    table.set("min_rto", &mut config.min_rto, Field::time)?;
    table.set("connect_timeout", &mut config.connect_timeout, Field::time)?;
    table.set("user_timeout", &mut config.user_timeout, Field::time)?;
    table.set("time_wait", &mut config.time_wait, Field::time)?;
    table.set("keepalive", &mut config.keepalive, keepalive)
}

pub(super) fn algorithm(field: &Field<'_>) -> Result<Algorithm> {
    field.text()?.parse().map_err(|error| field.error(error))
}

fn loss_detection(field: &Field<'_>) -> Result<LossDetection> {
    field.choice(&[
        ("rack-tlp", LossDetection::RackTlp),
        ("sack", LossDetection::Sack),
        ("newreno", LossDetection::NewReno),
        ("reno", LossDetection::Reno),
    ])
}

fn max_rate(field: &Field<'_>) -> Result<Option<u64>> {
    if field.says("none") { Ok(None) } else { Ok(Some(field.rate()?.round() as u64)) }
}

fn max_segment_size(field: &Field<'_>) -> Result<Option<u16>> {
    if field.says("auto") {
        return Ok(None);
    }
    let too_large = |_| field.error("is too large; expected at most 65535 bytes, or \"auto\"");
    field.packet_size()?.try_into().map(Some).map_err(too_large)
}

fn buffer(field: &Field<'_>) -> Result<Option<u64>> {
    if field.says("auto") {
        return Ok(None);
    }
    match field.size()? {
        0 => Err(field.error("is zero; expected a size such as \"4MB\", or \"auto\"")),
        bytes => Ok(Some(bytes)),
    }
}

fn keepalive(field: &Field<'_>) -> Result<Keepalive> {
    let table = field.table(&[&["idle", "interval", "probes"]])?;
    let mut keepalive = Keepalive::default();
    table.set("idle", &mut keepalive.idle, Field::time)?;
    table.set("interval", &mut keepalive.interval, Field::time)?;
    table.set("probes", &mut keepalive.probes, Field::count)?;
    Ok(keepalive)
}
