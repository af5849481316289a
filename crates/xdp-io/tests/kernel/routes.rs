use std::time::Duration;

use longhaul_netdev::{Interface, Netlink};
use longhaul_testbed::{INTERFACE, Network, require_root};

#[test]
fn routes_name_the_source_and_the_next_hop() {
    require_root!();
    let Network { left, right, router: _router } = Network::routed(0);
    left.enter();
    let (interface, mut netlink) =
        (Interface::by_name(INTERFACE).unwrap(), Netlink::open().unwrap());
    for (destination, source, next_hop) in [
        (right.v4(), left.v4(), left.gateway_v4()),
        (right.v6(), left.v6(), left.gateway_v6()),
        (left.spare_v4(), left.v4(), left.spare_v4()),
        (left.spare_v6(), left.v6(), left.spare_v6()),
    ] {
        let route = netlink.route(&interface, destination).unwrap();
        assert_eq!((route.source, route.next_hop), (source, next_hop));
    }
    let addresses = netlink.addresses(&interface).unwrap();
    assert!(addresses.contains(&(left.v4(), 24)) && addresses.contains(&(left.v6(), 64)));
}

#[test]
fn the_kernel_resolves_neighbours_for_us_and_keeps_permanent_ones() {
    require_root!();
    let Network { left, right, .. } = Network::pair();
    let mac = right.run(|| Interface::by_name(INTERFACE)).unwrap().mac;
    left.enter();
    let (interface, mut netlink) =
        (Interface::by_name(INTERFACE).unwrap(), Netlink::open().unwrap());
    for address in [right.v4(), right.v6()] {
        let resolved = (0..500).find_map(|_| {
            std::thread::sleep(Duration::from_millis(10));
            netlink.resolve(&interface, address).unwrap()
        });
        assert_eq!(resolved, Some(mac));
    }
    let fixed = right.spare_v4();
    left.shell(&format!("ip neigh add {fixed} lladdr 02:02:02:02:02:02 dev {INTERFACE}"));
    assert_eq!(netlink.resolve(&interface, fixed).unwrap(), Some([2; 6]));
    assert!(left.shell("ip neigh").contains("PERMANENT"));
}
