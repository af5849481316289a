use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::Deref;

use crate::Namespace;
use crate::cable::Cable;

/// The name of the interface at each [`End`].
pub const INTERFACE: &str = "eth0";

/// Two hosts, joined directly or through a router. Links have MTU 1500.
#[derive(Clone, Debug)]
pub struct Network {
    /// One host.
    pub left: End,
    /// The other.
    pub right: End,
    /// The router between them, if any. Its interfaces are `left` and `right`.
    pub router: Option<Namespace>,
}

/// A host on a /24 and a /64. Dereferences to its namespace.
#[derive(Clone, Debug)]
pub struct End {
    namespace: Namespace,
    subnet: u8,
    number: u8,
}

impl Network {
    /// Two hosts on one link.
    pub fn pair() -> Self {
        Self::pair_with_queues(1)
    }

    /// Two hosts on one link that has `queues` queues each way.
    pub fn pair_with_queues(queues: u32) -> Self {
        let (left, right) = (End::create(0, 1), End::create(0, 2));
        Cable::leftmost().join((&left, INTERFACE), (&right, INTERFACE), queues);
        for end in [&left, &right] {
            end.assign(end, INTERFACE, end.number);
        }
        let network = Self { left, right, router: None };
        network.await_links();
        network
    }

    /// Two hosts on different subnets, with a router that drops `loss_percent` each way.
    pub fn routed(loss_percent: u32) -> Self {
        let (left, right, router) = (End::create(1, 1), End::create(2, 2), Namespace::create());
        for (end, side, cable) in
            [(&left, "left", Cable::leftmost()), (&right, "right", Cable::Veth)]
        {
            cable.join((end, INTERFACE), (&router, side), 1);
            end.assign(end, INTERFACE, end.number);
            end.assign(&router, side, ROUTER);
            // Without segmentation offload the router drops packets, not 64 KiB bundles.
            end.shell(&format!(
                "ethtool -K {INTERFACE} gso off tso off
                 ip route add default via {}
                 ip route add default via {}",
                end.gateway_v4(),
                end.gateway_v6()
            ));
        }
        router.shell(&format!(
            "echo 1 > /proc/sys/net/ipv4/ip_forward
             echo 1 > /proc/sys/net/ipv6/conf/all/forwarding
             nft 'add table inet loss
                  add chain inet loss forward {{ type filter hook forward priority 0; }}
                  add rule inet loss forward numgen random mod 1000 < {} counter drop'",
            loss_percent * 10
        ));
        let network = Self { left, right, router: Some(router) };
        network.await_links();
        network
    }

    /// Two hosts on one subnet, with a [`router`](Self::router) between them that has no address
    /// and forwards nothing: that is left to the test.
    pub fn with_gap() -> Self {
        let (left, right, middle) = (End::create(0, 1), End::create(0, 2), Namespace::create());
        for (end, side, cable) in
            [(&left, "left", Cable::leftmost()), (&right, "right", Cable::Veth)]
        {
            cable.join((end, INTERFACE), (&middle, side), 1);
            end.assign(end, INTERFACE, end.number);
        }
        let network = Self { left, right, router: Some(middle) };
        network.await_links();
        network
    }

    /// How many packets the router has dropped on purpose.
    pub fn dropped(&self) -> u64 {
        let rules = self.router.as_ref().expect("a routed network").shell("nft list ruleset");
        let mut words = rules.split_whitespace().skip_while(|word| *word != "packets");
        words.nth(1).and_then(|count| count.parse().ok()).expect("the rule has a counter")
    }

    /// Waits for every link. The kernel drops packets until it has noticed a carrier.
    pub fn await_links(&self) {
        for namespace in [&*self.left, &*self.right].into_iter().chain(&self.router) {
            namespace.shell(
                "for _ in $(seq 500); do
                     ip -o link show up | grep link/ether | grep -qv 'state UP' || exit 0
                     sleep 0.01
                 done
                 exit 1",
            );
        }
    }
}

const ROUTER: u8 = 254;
const SPARE: u8 = 100;

impl End {
    fn create(subnet: u8, number: u8) -> Self {
        Self { namespace: Namespace::create(), subnet, number }
    }

    /// The kernel's IPv4 address.
    pub fn v4(&self) -> IpAddr {
        self.nth_v4(self.number)
    }

    /// The kernel's IPv6 address.
    pub fn v6(&self) -> IpAddr {
        self.nth_v6(self.number)
    }

    /// An IPv4 address on this subnet that no kernel has.
    pub fn spare_v4(&self) -> IpAddr {
        self.nth_v4(SPARE + self.number)
    }

    /// An IPv6 address on this subnet that no kernel has.
    pub fn spare_v6(&self) -> IpAddr {
        self.nth_v6(SPARE + self.number)
    }

    /// The router's IPv4 address on this subnet.
    pub fn gateway_v4(&self) -> IpAddr {
        self.nth_v4(ROUTER)
    }

    /// The router's IPv6 address on this subnet.
    pub fn gateway_v6(&self) -> IpAddr {
        self.nth_v6(ROUTER)
    }

    fn nth_v4(&self, number: u8) -> IpAddr {
        Ipv4Addr::new(10, 77, self.subnet, number).into()
    }

    fn nth_v6(&self, number: u8) -> IpAddr {
        Ipv6Addr::new(0xfd77, self.subnet.into(), 0, 0, 0, 0, 0, number.into()).into()
    }

    fn assign(&self, owner: &Namespace, interface: &str, number: u8) {
        owner.shell(&format!(
            "ip address add {}/24 dev {interface}
             ip address add {}/64 dev {interface} nodad",
            self.nth_v4(number),
            self.nth_v6(number)
        ));
    }
}

impl Deref for End {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespace
    }
}
