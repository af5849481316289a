use longhaul_netns::INTERFACE;

use crate::cable::Cable;
use crate::{Namespace, must};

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
pub type End = longhaul_netns::End<Namespace>;

impl Network {
    /// Two hosts on one link.
    pub fn pair() -> Self {
        Self::pair_with_queues(1)
    }

    /// Two hosts on one link that has `queues` queues each way.
    pub fn pair_with_queues(queues: u32) -> Self {
        let (left, right) = (host(0, 1), host(0, 2));
        Cable::leftmost().join((&left, INTERFACE), (&right, INTERFACE), queues);
        for end in [&left, &right] {
            assign(end);
        }
        let network = Self { left, right, router: None };
        network.await_links();
        network
    }

    /// Two hosts on different subnets, with a router that drops `loss_percent` each way.
    pub fn routed(loss_percent: u32) -> Self {
        let (left, right, router) = (host(1, 1), host(2, 2), Namespace::create());
        for (end, side, cable) in
            [(&left, "left", Cable::leftmost()), (&right, "right", Cable::Veth)]
        {
            cable.join((end, INTERFACE), (&router, side), 1);
            assign(end);
            must(router.0.assign(side, end.gateway_v4(), end.gateway_v6()));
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
        let (left, right, middle) = (host(0, 1), host(0, 2), Namespace::create());
        for (end, side, cable) in
            [(&left, "left", Cable::leftmost()), (&right, "right", Cable::Veth)]
        {
            cable.join((end, INTERFACE), (&middle, side), 1);
            assign(end);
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
            must(namespace.0.await_links());
        }
    }
}

fn host(subnet: u8, number: u8) -> End {
    End::new(Namespace::create(), subnet, number)
}

fn assign(end: &End) {
    must(end.0.assign(INTERFACE, end.v4(), end.v6()));
}
