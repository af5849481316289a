//! The two ends of a run, set up in the same way whichever stack each has.

use std::net::{self, SocketAddr};
use std::os::fd::OwnedFd;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use longhaul::cc::Algorithm;
use longhaul::{Builder, Cidr, Config, Datapath, Engine, Mode, TcpListener, TcpStream};
use longhaul_netdev::sys::in_user_namespace;
use longhaul_netns::{End, INTERFACE, Network, pin_to_core};
use rustix::net::sockopt::set_tcp_congestion;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::timeout;

use super::row::{Method, Stack};

/// How far a run may outlast its time.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);
const PORT: u16 = 5001;

pub(super) type Task<T = ()> = JoinHandle<Result<T>>;

/// Where a run takes place, and for how long.
pub(super) struct Rig {
    pub left: Site,
    pub right: Site,
    pub algorithm: Algorithm,
    pub time: Duration,
}

/// A namespace, and the core that its work is pinned to.
#[derive(Clone)]
pub(super) struct Site {
    pub end: End,
    core: Option<usize>,
}

/// A site with its stack: an engine on a thread of its own, or else the kernel.
pub(super) struct Host {
    pub site: Site,
    pub engine: Option<Engine>,
}

pub(super) enum Listener {
    Longhaul(TcpListener),
    Kernel(Site, net::TcpListener),
}

pub(super) enum Socket {
    Longhaul(TcpStream),
    Kernel(net::TcpStream),
}

impl Rig {
    pub(super) fn new(
        network: &Network,
        cores: [Option<usize>; 2],
        algorithm: &Algorithm,
        time: Duration,
    ) -> Self {
        let left = Site { end: network.left.clone(), core: cores[0] };
        let right = Site { end: network.right.clone(), core: cores[1] };
        Self { left, right, algorithm: algorithm.clone(), time }
    }

    /// Does `work` with the left and right hosts, and then resets what their engines have open.
    pub(super) async fn run<T>(
        &self,
        stacks: [Stack; 2],
        busy_poll: bool,
        work: impl AsyncFnOnce(&Host, &Host) -> Result<T>,
    ) -> Result<T> {
        let hosts = [self.left.host(stacks[0], busy_poll)?, self.right.host(stacks[1], busy_poll)?];
        let outcome = self.in_time(work(&hosts[0], &hosts[1])).await;
        for host in hosts {
            host.stop().await;
        }
        outcome
    }

    pub(super) async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let stalled =
            |_| anyhow!("the run stalled for {PATIENCE:?}; leave its row out with --only");
        timeout(self.time + PATIENCE, work).await.map_err(stalled)?
    }

    /// What an engine gets here, if it asks for `datapath`.
    pub(super) async fn mode(&self, datapath: Datapath) -> Result<Mode> {
        ensure!(
            datapath != Datapath::Xdp || !in_user_namespace(),
            "AF_XDP needs more than a user namespace grants; run this as the machine's root"
        );
        let engine = self.left.engine(self.left.builder(datapath)?)?;
        engine.abort().await;
        Ok(engine.mode())
    }

    /// Fails unless the kernel has the algorithm.
    pub(super) fn check_kernel(&self) -> Result<()> {
        self.left.end.run(|| kernel_socket(&self.algorithm).map(drop))?
    }
}

impl Site {
    /// Runs `work` on a thread that may block.
    pub(super) fn spawn<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Task<T> {
        let site = self.clone();
        spawn_blocking(move || {
            site.end.enter()?;
            site.core.map(pin_to_core).transpose()?;
            work()
        })
    }

    pub(super) fn engine(&self, builder: Builder) -> Result<Engine> {
        Ok(self.end.run(|| builder.spawn_thread(self.core))??)
    }

    fn builder(&self, datapath: Datapath) -> Result<Builder> {
        Ok(Engine::builder(INTERFACE)
            .datapath(datapath)
            .address(Cidr::new(self.end.spare_v4(), 24)?))
    }

    fn host(&self, stack: Stack, busy_poll: bool) -> Result<Host> {
        let start = |datapath| self.engine(self.builder(datapath)?.busy_poll(busy_poll));
        Ok(Host { site: self.clone(), engine: stack.datapath().map(start).transpose()? })
    }
}

impl Host {
    pub(super) async fn listen(&self, config: &Config) -> Result<(Listener, SocketAddr)> {
        let end = &self.site.end;
        if let Some(engine) = &self.engine {
            let address = SocketAddr::new(end.spare_v4(), PORT);
            let listener = TcpListener::bind_with(engine, address, config.clone()).await?;
            return Ok((Listener::Longhaul(listener), address));
        }
        let socket = end.run(|| kernel_socket(&config.algorithm))??;
        rustix::net::bind(&socket, &SocketAddr::new(end.v4(), 0))?;
        rustix::net::listen(&socket, 128)?;
        let listener = net::TcpListener::from(socket);
        let address = listener.local_addr()?;
        Ok((Listener::Kernel(self.site.clone(), listener), address))
    }

    pub(super) async fn connect(&self, peer: SocketAddr, config: &Config) -> Result<Socket> {
        if let Some(engine) = &self.engine {
            return Ok(Socket::Longhaul(
                TcpStream::connect_with(engine, peer, config.clone()).await?,
            ));
        }
        let algorithm = config.algorithm.clone();
        let connect = move || {
            let socket = kernel_socket(&algorithm)?;
            rustix::net::connect(&socket, &peer)?;
            Ok(Socket::Kernel(socket.into()))
        };
        self.site.spawn(connect).await?
    }

    pub(super) async fn stop(&self) {
        if let Some(engine) = &self.engine {
            engine.abort().await;
        }
    }
}

impl Listener {
    pub(super) async fn accept(&self) -> Result<Socket> {
        match self {
            Self::Longhaul(listener) => Ok(Socket::Longhaul(listener.accept().await?.0)),
            Self::Kernel(site, listener) => {
                let listener = listener.try_clone()?;
                site.spawn(move || Ok(Socket::Kernel(listener.accept()?.0))).await?
            }
        }
    }
}

/// Longhaul's default settings, but for the algorithm and the method.
pub(super) fn config(algorithm: &Algorithm, method: Method) -> Config {
    let mut config = Config::default();
    config.algorithm = algorithm.clone();
    if method == Method::Unbatched {
        config.max_burst = 1;
    }
    config
}

/// Linux's name for an algorithm, which it runs with its own parameters.
pub(super) fn kernel_name(algorithm: &Algorithm) -> String {
    match algorithm.to_string().split('(').next().unwrap_or_default() {
        "bbr1" => "bbr".into(),
        name => name.into(),
    }
}

/// A socket of the kernel's that runs the algorithm, whatever the default.
pub(super) fn kernel_socket(algorithm: &Algorithm) -> Result<OwnedFd> {
    let socket = socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    let name = kernel_name(algorithm);
    set_tcp_congestion(&socket, &name).with_context(|| {
        format!(
            "the kernel cannot run {name}; load it with `modprobe tcp_{name}`, choose from `sysctl \
             net.ipv4.tcp_available_congestion_control`, or leave the kernel's rows out with --only"
        )
    })?;
    Ok(socket)
}
