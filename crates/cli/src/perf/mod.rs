//! `longhaul perf`: iperf3's protocol, as client and as server.

pub(crate) mod client;
mod congestion;
mod control;
mod flags;
mod json;
mod lobby;
pub(crate) mod parameters;
mod record;
mod server;
mod session;
pub(crate) mod socket;
mod streams;
mod text;

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result};
use longhaul::{Cidr, Config, Engine, TcpStream};

use crate::interrupt::Interrupt;

pub(crate) use flags::{Perf, refuse_unsupported};
pub(crate) use record::{Format, Record, Role};

/// How long the last control messages get to arrive once the command is ending.
const LINGER: Duration = Duration::from_secs(2);

impl Perf {
    pub(crate) fn run(self) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            let mut interrupt = Interrupt::catch()?;
            match &self.client {
                Some(host) => self.run_client(host, &mut interrupt).await,
                None => self.run_server(&mut interrupt).await,
            }
        })
    }

    async fn run_client(&self, host: &str, interrupt: &mut Interrupt) -> Result<()> {
        let role = Role::Client { host: host.to_owned(), port: self.port };
        let mut record = Record::new(role, self.format(), self.interval);
        let ready = resolve(host, self.port, self.addr).and_then(|peer| Ok((peer, self.engine()?)));
        let (peer, engine) = match ready {
            Ok(ready) => ready,
            Err(error) => return record.conclude(Err(error)),
        };
        record.mode = Some(engine.mode());
        let connect = async |purpose| {
            let config = match purpose {
                client::Purpose::Control => Config::default(),
                client::Purpose::Data => self.config(),
            };
            TcpStream::connect_with(&engine, peer, config).await
        };
        let outcome = client::run(connect, self.parameters(), &mut record, interrupt.wait()).await;
        let outcome = record.conclude(outcome);
        // The test's outcome already says whether the peer heard what it had to.
        let _ = engine.shutdown().await;
        outcome
    }

    async fn run_server(&self, interrupt: &mut Interrupt) -> Result<()> {
        let engine = match self.engine() {
            Ok(engine) => engine,
            Err(error) => return self.server_record().conclude(Err(error)),
        };
        let outcome = server::run(self, &engine, interrupt).await;
        let _ = engine.shutdown().await;
        outcome
    }

    fn server_record(&self) -> Record {
        Record::new(Role::Server, self.format(), self.interval)
    }

    fn format(&self) -> Format {
        if self.json { Format::Json } else { Format::Text }
    }

    fn config(&self) -> Config {
        let mut config = Config::default();
        config.algorithm = self.congestion.clone().unwrap_or_default();
        config
    }

    fn engine(&self) -> Result<Engine> {
        let builder = builder(&self.iface, self.addr, self.gateway);
        let builder = self.datapath.into_iter().fold(builder, longhaul::Builder::datapath);
        let builder = self.max_rate.into_iter().fold(builder, |it, rate| it.max_rate(rate as u64));
        Ok(builder.bypass_firewall(self.bypass_firewall).spawn()?)
    }
}

pub(crate) fn builder(
    interface: &str,
    address: Option<Cidr>,
    gateway: Option<IpAddr>,
) -> longhaul::Builder {
    let builder = Engine::builder(interface).linger(LINGER);
    let builder = address.into_iter().fold(builder, longhaul::Builder::address);
    gateway.into_iter().fold(builder, longhaul::Builder::gateway)
}

/// The first of a host's addresses, preferring the IP version of the stack's own.
pub(crate) fn resolve(host: &str, port: u16, own: Option<Cidr>) -> Result<SocketAddr> {
    let cannot = || format!("cannot resolve `{host}`; check the name, or give an IP address");
    let addresses = (host, port).to_socket_addrs().with_context(cannot)?;
    let differs =
        |peer: &SocketAddr| own.is_some_and(|own| own.address().is_ipv4() != peer.is_ipv4());
    addresses.min_by_key(differs).with_context(cannot)
}
