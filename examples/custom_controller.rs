//! A congestion controller of your own: define it, register it, check it, compare it with CUBIC in
//! the lab, and send with it on an interface.
//!
//! ```text
//! cargo run --release --example custom_controller
//! sudo target/release/examples/custom_controller --iface eth0 --to 192.0.2.7:5001
//! ```

#[path = "common/process.rs"]
mod process;

use std::error::Error;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use clap::Parser;
use longhaul::cc::{
    self, Ack, Algorithm, Congestion, Context, Controller, Definition, Parameter, Response, Rounds,
};
use longhaul::{Config, Datapath, Engine, Info, TcpStream};
use longhaul_lab::{Channel, Loss, Scenario, Workload, units};
use tokio::io::AsyncWriteExt;

/// Grows fast while the path has no queue, and gives back only what it had queued.
struct Drain {
    boost: f64,
    rounds: Rounds,
    queued_segments: f64,
}

impl Controller for Drain {
    fn on_ack(&mut self, flow: &mut Context<'_>, ack: &Ack) {
        if let Some(round) = self.rounds.on_ack(flow.now(), ack) {
            self.queued_segments = flow.queued_segments(round.min_rtt);
        }
        flow.grow(ack, if self.queued_segments < 4.0 { self.boost } else { 1.0 });
    }

    fn on_congestion(&mut self, flow: &mut Context<'_>, event: &Congestion) -> Response {
        let keep = 1.0 - self.queued_segments / flow.segments();
        flow.back_off(event, keep.clamp(0.5, 0.9))
    }
}

fn definition() -> Definition {
    Definition::new("drain", "Gives back only what it had queued", |values| Drain {
        boost: values.number("boost"),
        rounds: Rounds::default(),
        queued_segments: 0.0,
    })
    .with(Parameter::number("boost", 8.0, 1.0..=100.0, "segments an RTT on an empty path"))
}

/// Compares a home-made controller, `drain`, with CUBIC in the lab, or sends with it.
#[derive(Parser)]
struct Arguments {
    /// The algorithm, such as `drain(boost=16)`
    #[arg(long, default_value = "drain")]
    cc: Algorithm,
    /// Send on this interface, not in the lab
    #[arg(long = "iface", requires = "peer")]
    interface: Option<String>,
    /// A TCP listener that reads what it is sent
    #[arg(long = "to", requires = "interface")]
    peer: Option<SocketAddr>,
    /// How frames get to the NIC: xdp, offload or auto [default: LONGHAUL_DATAPATH, or auto]
    #[arg(long, value_name = "NAME", requires = "interface")]
    datapath: Option<Datapath>,
    /// Open connections without the consent of the host's firewall
    #[arg(long, requires = "interface")]
    bypass_firewall: bool,
    /// Send no faster than this, such as 2Gbit
    #[arg(long, value_name = "RATE", value_parser = units::rate, requires = "interface")]
    max_rate: Option<f64>,
    /// How many megabytes to send
    #[arg(long, default_value_t = 100)]
    megabytes: u32,
}

type Outcome = Result<(), Box<dyn Error>>;

fn main() -> std::process::ExitCode {
    process::main(run())
}

async fn run() -> Outcome {
    // From here on the name works wherever one is taken, this program's own options included.
    cc::register(definition())?;
    let arguments = Arguments::parse();
    cc::conformance::check(&arguments.cc)?;
    writeln!(io::stdout(), "{} passes the conformance check", arguments.cc)?;
    match arguments.interface.zip(arguments.peer) {
        Some((interface, peer)) => {
            let builder = Engine::builder(interface).bypass_firewall(arguments.bypass_firewall);
            let mut builder =
                arguments.datapath.into_iter().fold(builder, longhaul::Builder::datapath);
            if let Some(rate) = arguments.max_rate {
                builder = builder.max_rate(rate as u64);
            }
            send(arguments.cc, builder.spawn()?, peer, arguments.megabytes).await
        }
        None => compare([arguments.cc, "cubic".parse()?]),
    }
}

fn compare(algorithms: [Algorithm; 2]) -> Outcome {
    writeln!(io::stdout(), "\n100 Mb/s, 80 ms, a buffer of one bandwidth-delay product")?;
    writeln!(
        io::stdout(),
        "{:<20} {:>7} {:>14} {:>10}",
        "algorithm",
        "loss",
        "goodput, Mb/s",
        "queue, ms"
    )?;
    for loss in [0.0, 1e-4] {
        for algorithm in &algorithms {
            let mut link = Channel::new(100e6);
            link.loss = Loss::Random(loss);
            let flow = Workload::new(algorithm.clone(), 1);
            let mut scenario = Scenario::dumbbell(link, Duration::from_millis(80), vec![flow]);
            scenario.warmup = Duration::from_secs(10);
            let outcome = longhaul_lab::run(&scenario, 1)?;
            let (goodput, queue) = (outcome.goodput_bps / 1e6, outcome.queue_delay.mean_s * 1e3);
            writeln!(io::stdout(), "{algorithm:<20} {loss:>7} {goodput:>14.1} {queue:>10.1}")?;
        }
    }
    Ok(())
}

async fn send(algorithm: Algorithm, engine: Engine, peer: SocketAddr, megabytes: u32) -> Outcome {
    let mut config = Config::default();
    config.algorithm = algorithm;
    let transfer = async {
        let mut stream = TcpStream::connect_with(&engine, peer, config).await?;
        let (start, megabyte) = (Instant::now(), vec![0; 1_000_000]);
        for _ in 0..megabytes {
            stream.write_all(&megabyte).await?;
        }
        stream.finish().await?;
        Ok((start.elapsed(), stream.info().await?))
    };
    let (time, Info { algorithm, shortfalls, .. }) =
        process::until_signalled(&engine, transfer).await?;
    shortfalls.iter().for_each(|shortfall| process::note(format_args!("warning: {shortfall}")));
    let rate = 8.0 * f64::from(megabytes) / time.as_secs_f64();
    let how = format!("with {algorithm}; {}", engine.mode());
    writeln!(io::stdout(), "sent {megabytes} MB to {peer} at {rate:.0} Mb/s {how}")?;
    Ok(engine.shutdown().await?)
}
