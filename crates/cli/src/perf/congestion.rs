//! Which congestion control each side of a test really ran, and why not the one that was asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;

use longhaul::{Info, Shortfall};

/// This side's, as its data connections last reported it.
#[derive(Default)]
pub(super) struct Congestion {
    /// By stream. They differ if, say, one lost its SYN and so ECN.
    algorithms: BTreeMap<usize, String>,
    /// The latest of each kind.
    pub shortfalls: Vec<Shortfall>,
}

impl Congestion {
    /// Takes note of a stream's state, and warns of each kind of shortfall once.
    pub(super) fn observe(&mut self, stream: usize, info: &Info) {
        self.algorithms.insert(stream, info.algorithm.clone());
        for shortfall in &info.shortfalls {
            let is_alike = |known: &&mut Shortfall| discriminant(*known) == discriminant(shortfall);
            if let Some(known) = self.shortfalls.iter_mut().find(is_alike) {
                *known = *shortfall;
            } else {
                crate::note(&format!("warning: running {}: {shortfall}", info.algorithm));
                self.shortfalls.push(*shortfall);
            }
        }
    }

    pub(super) fn name(&self) -> Option<String> {
        let names: BTreeSet<_> = self.algorithms.values().map(String::as_str).collect();
        (!names.is_empty()).then(|| Vec::from_iter(names).join(" and "))
    }
}

/// What to say if a server was `asked` to send with one algorithm and `used` another. iperf3 falls
/// back to its kernel's default, and tells only its own output.
pub(super) fn substitution(asked: &str, used: Option<&str>) -> Option<String> {
    let Some(used) = used else {
        return Some(format!("the server does not say whether it sent with {asked}"));
    };
    let cure = if used.starts_with(asked) {
        "a Longhaul server's output says why"
    } else {
        "choose one from its `sysctl net.ipv4.tcp_available_congestion_control`, load the module \
         there, or serve with `longhaul perf -s`"
    };
    (used != asked).then(|| format!("the server sent with {used}, not {asked}; {cure}"))
}
