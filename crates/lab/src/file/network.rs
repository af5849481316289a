//! Shorthand topologies, links, queues and hosts.

use std::collections::HashMap;

use super::field::{Field, Result, Table};
use crate::{
    Buffer, Channel, CoDel, Discipline, EntryCount, Host, Link, Loss, Processing, Red, Reordering,
    Scenario, Workload, limits,
};

pub(super) const SHORTHANDS: &[&str] = &["dumbbell", "incast", "multi_hop"];

const CHANNEL: &[&str] = &[
    "rate",
    "buffer",
    "mtu",
    "loss",
    "queue",
    "ecn_threshold",
    "jitter",
    "reordering",
    "overhead",
    "bdp_rtt",
    "monitored",
];

/// Where in the file the scenario's links and hosts come from.
#[derive(Default)]
pub(super) struct Origin<'a> {
    /// A hop has its own table, and then the one with the defaults.
    pub(super) links: Vec<Vec<Field<'a>>>,
    pub(super) hosts: Vec<Option<Field<'a>>>,
}

/// Marking at a threshold is pointless unless flows use ECN, so it makes that their default.
pub(super) fn has_ecn_threshold(root: &Table<'_>) -> bool {
    let tables = SHORTHANDS.iter().chain(&["link"]).flat_map(|key| root.items(key));
    let hops = root.get("multi_hop").and_then(|table| table.peek("hops")).map(|hops| hops.items());
    let marks = |table: Field<'_>| table.peek("ecn_threshold").is_some_and(|it| !it.says(OFF));
    (tables.chain(hops.unwrap_or_default()).filter(Field::is_table))
        .any(|table| table.peek("reverse").is_some_and(marks) || marks(table))
}

/// Lets a sweep include the case without marking.
const OFF: &str = "off";

pub(super) fn read<'a>(
    root: &Table<'a>,
    workloads: Vec<Workload>,
) -> Result<(Scenario, Origin<'a>)> {
    let mut origin = Origin::default();
    let mut scenario = match root.one_of(SHORTHANDS)? {
        Some((kind, field)) => shorthand(kind, &field, workloads, &mut origin)?,
        None if root.items("link").is_empty() => {
            let expected = "expected [dumbbell], [incast], [multi_hop] or [[link]]";
            return Err(root.field.error(format!("there is no network; {expected}")));
        }
        None => Scenario { workloads, ..Scenario::default() },
    };
    origin.hosts = vec![None; scenario.hosts.len()];
    for field in root.items("link") {
        scenario.links.push(link(&field)?);
        origin.links.push(vec![field]);
    }
    let names = scenario.hosts.iter().map(|host| host.name.clone());
    let mut implied_hosts: HashMap<_, usize> = names.zip(0..).collect();
    for field in root.items("host") {
        let host = host(&field)?;
        if let Some(implied) = implied_hosts.remove(&host.name) {
            (scenario.hosts[implied], origin.hosts[implied]) = (host, Some(field));
        } else {
            scenario.hosts.push(host);
            origin.hosts.push(Some(field));
        }
    }
    Ok((scenario, origin))
}

fn shorthand<'a>(
    kind: &str,
    field: &Field<'a>,
    workloads: Vec<Workload>,
    origin: &mut Origin<'a>,
) -> Result<Scenario> {
    let own: &[&str] = if kind == "multi_hop" { &["rtt", "hops"] } else { &["rtt"] };
    let table = field.table(&[CHANNEL, own, &["reverse"]])?;
    let rtt = table.require("rtt", "\"40ms\"")?.time()?;
    let hops = if kind == "multi_hop" { hops(&table)? } else { vec![None] };
    let layers: Vec<Vec<_>> =
        hops.iter().map(|hop| [&table].into_iter().chain(hop).collect()).collect();
    let mut channels = layers.iter().map(|tables| channel(tables)).collect::<Result<Vec<_>>>()?;
    let mut scenario = match kind {
        "incast" => Scenario::incast(channels.remove(0), rtt, workloads),
        _ => Scenario::multi_hop(channels, rtt, workloads),
    };
    for (link, tables) in scenario.links.iter_mut().zip(&layers) {
        for table in tables {
            table.set("monitored", &mut link.forward.monitored, Field::flag)?;
            reverse(table, &[], link)?;
        }
        origin.links.push(tables.iter().rev().map(|table| table.field.clone()).collect());
    }
    Ok(scenario)
}

/// A number of equal hops, or a table of differences for each.
fn hops<'a>(table: &Table<'a>) -> Result<Vec<Option<Table<'a>>>> {
    let field = table.require("hops", "3")?;
    if field.text().is_ok() {
        return Ok((0..field.whole(1..=limits::LINKS)?).map(|_| None).collect());
    } else if field.items().is_empty() {
        return Err(field.error("expected at least one hop"));
    }
    field.items().iter().map(|hop| hop.table(&[CHANNEL, &["reverse"]]).map(Some)).collect()
}

fn link(field: &Field<'_>) -> Result<Link> {
    let table = field.table(&[&["from", "to", "delay", "reverse"], CHANNEL])?;
    let mut forward = channel(&[&table])?;
    table.set("delay", &mut forward.delay, Field::time)?;
    let (from, to) = (table.require("from", "\"a\"")?, table.require("to", "\"b\"")?);
    let mut link = Link::new(from.text()?, to.text()?, forward);
    reverse(&table, &["delay"], &mut link)?;
    Ok(link)
}

fn reverse(table: &Table<'_>, more_keys: &[&'static str], link: &mut Link) -> Result<()> {
    let Some(field) = table.get("reverse") else { return Ok(()) };
    adjust(&field.table(&[CHANNEL, more_keys])?, &mut link.reverse)?;
    if let Some(delay) = field.peek("delay") {
        link.reverse.delay = delay.time()?;
    }
    Ok(())
}

/// Later tables override earlier ones.
fn channel(tables: &[&Table<'_>]) -> Result<Channel> {
    let with_rate = tables.iter().find(|table| table.get("rate").is_some()).unwrap_or(&tables[0]);
    let mut channel = Channel::new(with_rate.require("rate", "\"1Gbit\"")?.rate()?);
    tables.iter().try_for_each(|table| adjust(table, &mut channel))?;
    Ok(channel)
}

fn adjust(table: &Table<'_>, channel: &mut Channel) -> Result<()> {
    table.set("rate", &mut channel.rate_bps, Field::rate)?;
    table.set("buffer", &mut channel.buffer, Field::buffer)?;
    table.set("mtu", &mut channel.mtu, Field::packet_size)?;
    table.set("overhead", &mut channel.overhead, Field::packet_size)?;
    table.set("bdp_rtt", &mut channel.bdp_rtt, Field::time)?;
    table.set("loss", &mut channel.loss, loss)?;
    table.set("jitter", &mut channel.jitter, Field::time)?;
    table.set("reordering", &mut channel.reordering, reordering)?;
    table.set("monitored", &mut channel.monitored, Field::flag)?;
    match table.one_of(&["queue", "ecn_threshold"])? {
        Some(("queue", field)) => channel.discipline = queue(&field)?,
        Some((_, field)) if field.says(OFF) => channel.discipline = Discipline::DropTail,
        Some((_, field)) => channel.discipline = Discipline::Step(field.buffer()?),
        None => {}
    }
    Ok(())
}

fn loss(field: &Field<'_>) -> Result<Loss> {
    if !field.is_table() {
        let probability = field.probability()?;
        return Ok(if probability > 0.0 { Loss::Random(probability) } else { Loss::None });
    }
    let table = field.table(&[&["rate", "mean_burst"]])?;
    let rate = table.require("rate", "1e-4")?.probability()?;
    Ok(Loss::Bursty { rate, mean_burst: table.require("mean_burst", "4")?.number()? })
}

fn reordering(field: &Field<'_>) -> Result<Reordering> {
    let table = field.table(&[&["probability", "delay"]])?;
    let probability = table.require("probability", "0.01")?.probability()?;
    Ok(Reordering::new(probability, table.require("delay", "\"1ms\"")?.time()?))
}

fn queue(field: &Field<'_>) -> Result<Discipline> {
    type Read = fn(&Field<'_>) -> Result<Discipline>;
    let kinds: [(&str, Read); 3] = [("drop-tail", drop_tail), ("red", red), ("codel", codel)];
    let kind = field.nearest(["kind"]);
    if kind.is_table() {
        return Err(field.error("expected kind = \"drop-tail\", \"red\" or \"codel\""));
    } else if ["fq", "fq_codel", "fq_pie", "sfq", "cake"].iter().any(|fair| kind.says(fair)) {
        return Err(kind.error(
            "the lab has no fair queueing: all flows share one queue. Expected one of: drop-tail, \
             red, codel",
        ));
    }
    kind.choice(&kinds)?(field)
}

fn drop_tail(field: &Field<'_>) -> Result<Discipline> {
    if field.is_table() {
        field.table(&[&["kind", "label"]])?;
    }
    Ok(Discipline::DropTail)
}

fn red(field: &Field<'_>) -> Result<Discipline> {
    if !field.is_table() {
        let example = "{ kind = \"red\", min = \"20pkt\", max = \"60pkt\" }";
        return Err(
            field.error(format!("RED needs thresholds; expected a table such as {example}"))
        );
    }
    let keys = ["kind", "min", "max", "max_probability", "weight", "gentle", "ecn", "label"];
    let table = field.table(&[&keys])?;
    let (min, max) = (table.require("min", "\"20pkt\"")?, table.require("max", "\"60pkt\"")?);
    let mut red = Red::new(min.buffer()?, max.buffer()?);
    table.set("max_probability", &mut red.max_probability, Field::probability)?;
    table.set("weight", &mut red.weight, Field::number)?;
    table.set("gentle", &mut red.gentle, Field::flag)?;
    table.set("ecn", &mut red.ecn, Field::flag)?;
    Ok(Discipline::Red(red))
}

fn codel(field: &Field<'_>) -> Result<Discipline> {
    let mut codel = CoDel::default();
    if field.is_table() {
        let table = field.table(&[&["kind", "target", "interval", "ecn", "label"]])?;
        table.set("target", &mut codel.target, Field::time)?;
        table.set("interval", &mut codel.interval, Field::time)?;
        table.set("ecn", &mut codel.ecn, Field::flag)?;
    }
    Ok(Discipline::CoDel(codel))
}

fn host(field: &Field<'_>) -> Result<Host> {
    let table = field.table(&[&["name", "jitter", "processing"]])?;
    let mut host = Host::new(table.require("name", "\"left\"")?.text()?);
    table.set("jitter", &mut host.jitter, Field::time)?;
    table.set("processing", &mut host.processing, processing)?;
    Ok(host)
}

fn processing(field: &Field<'_>) -> Result<Processing> {
    let table = field.table(&[&["per_ack", "per_entry", "entries", "queue"]])?;
    let mut processing = Processing::default();
    table.set("per_ack", &mut processing.per_ack, Field::time)?;
    table.set("per_entry", &mut processing.per_entry, Field::time)?;
    table.set("entries", &mut processing.entries, |field| {
        field.choice(&[("stack", EntryCount::Stack), ("packet-walk", EntryCount::PacketWalk)])
    })?;
    table.set("queue", &mut processing.queue_packets, |field| match field.buffer() {
        Ok(Buffer::Packets(packets)) => Ok(packets as u32),
        _ => Err(field.error("expected a number of packets, such as \"300pkt\"")),
    })?;
    Ok(processing)
}
