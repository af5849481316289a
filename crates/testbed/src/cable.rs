//! What joins two namespaces.

use longhaul_netns::{add_veth, shell};

use crate::{Namespace, must};

/// Names two NICs that are joined to each other and to nothing else. `scripts/guest` sets it.
const NICS: &str = "LONGHAUL_TEST_NICS";

/// Whether the left host of a [`Network`](crate::Network) is on a NIC, not on veth. There is one
/// pair of those, so a process can then build only one network.
pub fn on_nics() -> bool {
    Cable::leftmost() != Cable::Veth
}

/// Whether the tests are being run for the offload path. Then veth keeps its offloads.
pub fn on_offload_path() -> bool {
    std::env::var_os("LONGHAUL_DATAPATH").is_some_and(|name| name == "offload")
}

/// A namespace, and the name that an interface is to have there.
type Plug<'a> = (&'a Namespace, &'a str);

#[derive(PartialEq)]
pub(crate) enum Cable {
    Veth,
    Nics([String; 2]),
}

impl Cable {
    /// The one that the left host gets.
    pub(crate) fn leftmost() -> Self {
        let Ok(names) = std::env::var(NICS) else { return Self::Veth };
        let (near, far) =
            names.split_once(',').unwrap_or_else(|| panic!("{NICS} must be like eth1,eth2"));
        Self::Nics([near.into(), far.into()])
    }

    pub(crate) fn join(&self, near: Plug<'_>, far: Plug<'_>, queues: u32) {
        let set_up = match self {
            Self::Veth => {
                must(add_veth((&near.0.0, near.1), (&far.0.0, far.1), queues));
                // AF_XDP would take the checksums that veth leaves unfinished for bad ones.
                if on_offload_path() { "" } else { "ethtool -K $IF tx off" }.to_owned()
            }
            Self::Nics(nics) => {
                for (nic, (namespace, name)) in nics.iter().zip([near, far]) {
                    must(shell(&format!(
                        "ip link set {nic} netns {} name {name}",
                        namespace.path()
                    )));
                }
                // With GRO a router would drop and mark bundles, not packets.
                format!("ethtool -L $IF combined {queues}; ethtool -K $IF gro off")
            }
        };
        for (namespace, interface) in [near, far] {
            namespace.shell(&format!("IF={interface}; {set_up}"));
            must(namespace.0.bring_up(interface));
        }
    }
}
