use std::fs::File;
use std::io::{self, Read};
use std::net::IpAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::process::{self, Child, Command, Stdio};
use std::sync::Arc;
use std::thread;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::explain;

const BE_ROOT: &str = "run as root, or under `unshare -Urn`";
/// The shell's status for a program that it cannot find.
const NOT_FOUND: i32 = 127;

/// A network namespace without a name, so that it vanishes with the process however that ends.
#[derive(Clone, Debug)]
pub struct Namespace(Arc<File>);

impl Namespace {
    /// Creates a namespace that holds only a loopback interface.
    pub fn create() -> io::Result<Self> {
        // `ip netns add` would need a name, which a Ctrl-C at the wrong moment leaves behind.
        let mut holder = Command::new("unshare")
            .args(["--net", "sh", "-c", "echo; exec cat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(|cause| explain(cause, "run `unshare`", "install the package util-linux"))?;
        let is_inside =
            holder.stdout.take().is_some_and(|mut out| out.read_exact(&mut [0]).is_ok());
        let file = File::open(format!("/proc/{}/ns/net", holder.id()));
        let complaint = holder.wait_with_output()?.stderr;
        if !is_inside {
            let cause = io::Error::other(String::from_utf8_lossy(&complaint).trim());
            return Err(explain(cause, "create a network namespace", BE_ROOT));
        }
        let file = file.map_err(|cause| explain(cause, "open a namespace", "mount /proc"))?;
        let namespace = Self(Arc::new(file));
        namespace.shell("ip link set lo up")?;
        Ok(namespace)
    }

    /// Moves the calling thread here. Its new sockets, threads and children follow it.
    pub fn enter(&self) -> io::Result<()> {
        move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network))
            .map_err(|cause| explain(cause, "enter a network namespace", BE_ROOT))
    }

    /// Runs `work` inside and waits for it. If it panics, so does this.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        thread::scope(|scope| {
            let inside = thread::Builder::new()
                .spawn_scoped(scope, || self.enter().map(|()| work()))
                .map_err(|cause| explain(cause, "start a thread", "raise `ulimit -u`"))?;
            inside.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Starts a program inside.
    pub fn start(&self, command: &mut Command) -> io::Result<Child> {
        self.run(|| command.spawn())?.map_err(|cause| {
            explain(cause, &format!("run {command:?}"), "check that it is installed")
        })
    }

    /// Runs a [`shell`] script inside.
    pub fn shell(&self, script: &str) -> io::Result<String> {
        self.run(|| shell(script))?
    }

    /// A path that `ip link ... netns` accepts.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", process::id(), self.0.as_raw_fd())
    }

    /// Brings an interface up, without the second or two of duplicate address detection.
    pub fn bring_up(&self, interface: &str) -> io::Result<()> {
        let script = format!(
            "[ ! -d /proc/sys/net/ipv6 ] || echo 0 > /proc/sys/net/ipv6/conf/{interface}/accept_dad
             ip link set dev {interface} up"
        );
        self.shell(&script).map(drop)
    }

    /// Gives an interface an address on a /24, and one on a /64 if it has IPv6.
    pub fn assign(&self, interface: &str, v4: IpAddr, v6: IpAddr) -> io::Result<()> {
        let script = format!(
            "ip address add {v4}/24 dev {interface}
             grep -qs 0 /proc/sys/net/ipv6/conf/{interface}/disable_ipv6 || exit 0
             ip address add {v6}/64 dev {interface} nodad"
        );
        self.shell(&script).map(drop)
    }

    /// Waits for every link. The kernel drops packets until it has noticed a carrier.
    pub fn await_links(&self) -> io::Result<()> {
        let script = "for _ in $(seq 500); do
                          ip -o link show up | grep link/ether | grep -qv 'state UP' || exit 0
                          sleep 0.01
                      done
                      echo 'a link has no carrier after 5 s; try again on a quieter machine' >&2
                      exit 1";
        self.shell(script).map(drop)
    }
}

/// Runs a shell script up to its first failure, and returns what it printed.
pub fn shell(script: &str) -> io::Result<String> {
    // An ordinary user's PATH may lack the network tools.
    let output = Command::new("/bin/sh")
        .args(["-ec", &format!("PATH=$PATH:/usr/sbin:/sbin; {script}")])
        .output()
        .map_err(|cause| explain(cause, "run /bin/sh", "check that it is installed"))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let is_missing = output.status.code() == Some(NOT_FOUND);
    let cure = if is_missing { "; install it (`ip` is in the package iproute2)" } else { "" };
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(io::Error::other(format!("`{script}` failed: {}{cure}", complaint.trim())))
}
