//! `[[flow]]`: one workload.

use super::field::{Field, Result, Table};
use super::{distribution, tcp};
use crate::{Config, Incast, OnOff, Traffic, Udp, Web, Workload};

const GROUP: &[&str] = &["name", "cc", "count", "connections", "enabled", "background"];
const PATH: &[&str] = &["from", "to", "reverse", "rtt", "access_rate"];
const TIMING: &[&str] = &["start", "stagger", "start_spread", "stop", "deadline"];
const TRAFFIC: &[&str] = &["size", "on_off", "incast", "web", "udp"];
const ENDS: &[&str] = &["tcp", "sender", "receiver"];

/// `None` if the flow is switched off. `defaults` has the file's `[tcp]`.
pub(super) fn read(field: &Field<'_>, defaults: &Config) -> Result<Option<Workload>> {
    let table = field.table(&[GROUP, PATH, TIMING, TRAFFIC, ENDS])?;
    let mut workload = Workload { traffic: traffic(&table)?, ..Workload::default() };
    table.set("from", &mut workload.from, Field::name)?;
    table.set("to", &mut workload.to, Field::name)?;
    if table.optional("reverse", Field::flag)? == Some(true) {
        workload = workload.reversed();
    }
    table.set("name", &mut workload.name, Field::name)?;
    table.set("count", &mut workload.count, Field::count)?;
    table.set("connections", &mut workload.connections, Field::count)?;
    table.set("background", &mut workload.background, Field::flag)?;
    table.set("rtt", &mut workload.rtt, distribution::of_times)?;
    table.set("access_rate", &mut workload.access_rate_bps, Field::rate)?;
    table.set("start", &mut workload.start, Field::time)?;
    table.set("stagger", &mut workload.stagger, Field::time)?;
    table.set("start_spread", &mut workload.start_spread, Field::time)?;
    table.set("stop", &mut workload.stop, Field::time)?;
    table.set("deadline", &mut workload.deadline, Field::time)?;

    for (end, config) in [("sender", &mut workload.sender), ("receiver", &mut workload.receiver)] {
        config.clone_from(defaults);
        table.set("cc", &mut config.algorithm, tcp::algorithm)?;
        for settings in ["tcp", end].into_iter().filter_map(|key| table.get(key)) {
            tcp::adjust(&settings, config)?;
        }
    }
    let is_enabled = table.optional("enabled", Field::flag)?.unwrap_or(true) && workload.count > 0;
    Ok(is_enabled.then_some(workload))
}

fn traffic(table: &Table<'_>) -> Result<Traffic> {
    match table.one_of(TRAFFIC)? {
        None => Ok(Traffic::Long),
        Some(("size", field)) => field.size().map(Traffic::Transfer),
        Some(("on_off", field)) => on_off(&field).map(Traffic::OnOff),
        Some(("incast", field)) => incast(&field).map(Traffic::Incast),
        Some(("web", field)) => web(&field).map(Traffic::Web),
        Some((_, field)) => {
            for key in ["cc", "connections"].iter().chain(ENDS) {
                table.one_of(&["udp", key])?;
            }
            udp(&field).map(Traffic::Udp)
        }
    }
}

fn on_off(field: &Field<'_>) -> Result<OnOff> {
    let table = field.table(&[&["size", "pause"]])?;
    let bytes = table.require("size", "\"200kB\"")?.size()?;
    Ok(OnOff::new(bytes, table.require("pause", "\"1s\"")?.time()?))
}

fn incast(field: &Field<'_>) -> Result<Incast> {
    let table = field.table(&[&["size", "rounds", "pause"]])?;
    let mut incast = Incast::new(table.require("size", "\"64kB\"")?.size()?);
    table.set("rounds", &mut incast.rounds, Field::count)?;
    table.set("pause", &mut incast.pause, Field::time)?;
    Ok(incast)
}

fn web(field: &Field<'_>) -> Result<Web> {
    let table = field.table(&[&["arrivals_per_second", "size", "max_active"]])?;
    let mut web = Web::new(table.require("arrivals_per_second", "100")?.number()?);
    table.set("size", &mut web.size, distribution::of_sizes)?;
    table.set("max_active", &mut web.max_active, Field::count)?;
    Ok(web)
}

fn udp(field: &Field<'_>) -> Result<Udp> {
    let table = field.table(&[&["rate", "packet_size", "burst"]])?;
    let mut udp = Udp::new(table.require("rate", "\"50Mbit\"")?.rate()?);
    table.set("packet_size", &mut udp.packet_bytes, Field::packet_size)?;
    table.set("burst", &mut udp.burst, Field::count)?;
    Ok(udp)
}
