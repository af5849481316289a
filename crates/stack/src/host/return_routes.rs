//! The next hop of a reply, which need not be the one that the request came from (RFC 1122, 3.3.1).
//!
//! Requests may be forged, so no reply waits for a lookup, lookups are rationed by the Ethernet
//! address that the request came from, and their answers are kept apart from the neighbour cache.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::net::IpAddr;

use super::neighbours::{Known, LIFETIME, REACHABLE_TIME, STALE_AFTER};
use super::table::Path;
use super::{Host, StreamId};
use crate::wire::{Endpoints, Mac};
use crate::{Device, Instant, Span};

const MAX_ROUTES: usize = 1024;
const MAX_ROUTERS: usize = 32;
/// Further streams find the answer when they repeat their SYN-ACK.
const MAX_WAITING: usize = 16;
/// Each router's token bucket allows a lookup in this time, and holds a second's worth.
const LOOKUP_INTERVAL: Span = Span::from_millis(10);
const BUCKET_DEPTH: Span = Span::from_secs(1);

/// An Ethernet address that requests come from, and whether they are IPv6.
type RouterId = ([u8; 6], bool);

#[derive(Debug)]
struct Route {
    known: Option<Known>,
    lookup: Option<Lookup>,
}

#[derive(Debug)]
struct Lookup {
    began: Instant,
    router: RouterId,
    waiting: Vec<StreamId>,
}

/// A neighbour that passes on the requests of others, or may do.
#[derive(Debug)]
struct Router {
    /// When its token bucket will be full.
    full_at: Instant,
    /// The last two next hops that were found for its off-link peers, latest first.
    hops: [Option<Known>; 2],
}

#[derive(Debug, Default)]
pub(super) struct ReturnRoutes {
    routes: BTreeMap<IpAddr, Route>,
    /// Their keys, oldest first.
    order: VecDeque<IpAddr>,
    routers: BTreeMap<RouterId, Router>,
}

impl ReturnRoutes {
    pub(super) fn is_of_interest(&self, hop: IpAddr) -> bool {
        self.routes.contains_key(&hop)
    }

    /// Notes a lookup of `hop`, unless one is under way or `router` has had its share.
    fn begin_lookup(&mut self, now: Instant, router: RouterId, hop: IpAddr) -> bool {
        let lookup = self.routes.get(&hop).and_then(|route| route.lookup.as_ref());
        if lookup.is_some_and(|lookup| now - lookup.began < STALE_AFTER)
            || !self.take_token(now, router)
        {
            return false;
        }
        if self.order.len() == MAX_ROUTES && !self.is_of_interest(hop) {
            self.order.pop_front().and_then(|oldest| self.routes.remove(&oldest));
        }
        let route = self.routes.entry(hop).or_insert_with(|| {
            self.order.push_back(hop);
            Route { known: None, lookup: None }
        });
        route.lookup = Some(Lookup { began: now, router, waiting: Vec::new() });
        true
    }

    fn take_token(&mut self, now: Instant, id: RouterId) -> bool {
        if self.routers.len() == MAX_ROUTERS && !self.routers.contains_key(&id) {
            let idlest = self.routers.iter().min_by_key(|(_, router)| router.full_at);
            let Some((&idlest, _)) = idlest.filter(|(_, router)| router.full_at <= now) else {
                return false;
            };
            self.routers.remove(&idlest);
        }
        let router = self.routers.entry(id).or_insert(Router { full_at: now, hops: [None; 2] });
        let full_at = router.full_at.max(now) + LOOKUP_INTERVAL;
        let has_token = full_at - now <= BUCKET_DEPTH;
        if has_token {
            router.full_at = full_at;
        }
        has_token
    }

    /// Has `stream` follow the answer for `hop`, if one is awaited.
    pub(super) fn wait_for(&mut self, hop: IpAddr, stream: StreamId) {
        if let Some(Route { lookup: Some(lookup), .. }) = self.routes.get_mut(&hop)
            && lookup.waiting.len() < MAX_WAITING
        {
            lookup.waiting.push(stream);
        }
    }

    /// Records an address. If it answers a lookup, returns who waited for that.
    fn learn(&mut self, hop: IpAddr, known: Known, is_on_link: bool) -> Option<Vec<StreamId>> {
        let route = self.routes.get_mut(&hop)?;
        route.known = Some(known);
        let lookup = route.lookup.take()?;
        if let Some(Router { hops, .. }) =
            self.routers.get_mut(&lookup.router).filter(|_| !is_on_link)
        {
            let previous = hops[0].replace(known);
            hops[1] = previous.filter(|previous| previous.mac != known.mac).or(hops[1]);
        }
        Some(lookup.waiting)
    }

    /// Where replies to the other peers behind `router` have lately gone.
    fn guesses(&self, now: Instant, router: RouterId) -> [Option<Mac>; 2] {
        let hops = self.routers.get(&router).map_or([None; 2], |router| router.hops);
        hops.map(|hop| hop.filter(|hop| now - hop.heard <= REACHABLE_TIME).map(|hop| hop.mac))
    }
}

impl<D: Device> Host<D> {
    /// The path of a reply to `incoming`.
    pub(super) fn return_path(&mut self, now: Instant, incoming: &Endpoints) -> Path {
        let (endpoints, _) = self.reply_endpoints(now, incoming);
        let peer = incoming.source.ip();
        let next_hop = self.config.next_hop(peer).unwrap_or(peer);
        Path { endpoints, next_hop, resolved: true, version: self.neighbours.version() }
    }

    /// How to address a reply to `incoming`. If its next hop is a guess, there may be a second.
    pub(super) fn reply_endpoints(
        &mut self,
        now: Instant,
        incoming: &Endpoints,
    ) -> (Endpoints, Option<Mac>) {
        let (destination_mac, second) =
            self.route_reply(now, incoming.source_mac, incoming.source.ip(), false);
        let mut endpoints = incoming.reversed();
        endpoints.destination_mac = destination_mac;
        (endpoints, second)
    }

    /// A stream's SYN-ACK has had no answer, perhaps because its next hop was a wrong guess.
    pub(super) fn reroute_handshake(&mut self, now: Instant, index: usize) {
        let Endpoints { destination_mac, destination, .. } = self.streams[index].path.endpoints;
        let (mac, second) = self.route_reply(now, destination_mac, destination.ip(), true);
        let stream = self.streams.touch(index);
        stream.path.endpoints.destination_mac =
            second.filter(|_| mac == destination_mac).unwrap_or(mac);
        self.return_routes.wait_for(stream.path.next_hop, stream.id());
    }

    /// The next hop towards `peer`, whose request came `from` this neighbour, and perhaps a second
    /// guess. With no route to the peer, the reply goes back the way that the request came.
    pub(super) fn route_reply(
        &mut self,
        now: Instant,
        from: Mac,
        peer: IpAddr,
        is_retry: bool,
    ) -> (Mac, Option<Mac>) {
        let Some(hop) = self.config.next_hop(peer) else { return (from, None) };
        let (router, is_on_link) = ((from.0, peer.is_ipv6()), self.config.is_on_link(peer));
        let own = self.return_routes.routes.get(&hop).and_then(|route| route.known);
        let known =
            self.neighbours.entry(hop).or(own).filter(|known| now - known.heard <= LIFETIME);

        // A peer on the link has nearly always sent its request itself.
        let is_direct = is_on_link
            && !is_retry
            && known.map_or(!self.return_routes.routers.contains_key(&router), |it| it.mac == from);
        let is_trusted = known.is_some_and(|known| {
            // A gateway's frames often come from another address than the one it answers with.
            let may_have_moved = is_retry || (hop == peer && known.mac != from);
            now - known.heard <= if may_have_moved { STALE_AFTER } else { REACHABLE_TIME }
        });
        if !is_direct && !is_trusted && self.return_routes.begin_lookup(now, router, hop) {
            self.ask(now, hop);
        }
        match (known, self.return_routes.guesses(now, router)) {
            (Some(known), _) => (known.mac, None),
            (None, [Some(latest), second]) if !is_on_link => (latest, second),
            _ => (from, None),
        }
    }

    /// Takes the address of `hop`, and returns whether only replies have asked for it.
    pub(super) fn learn_return_route(&mut self, now: Instant, hop: IpAddr, mac: Mac) -> bool {
        let (known, is_on_link) = (Known { mac, heard: now }, self.config.is_on_link(hop));
        let Some(waiting) = self.return_routes.learn(hop, known, is_on_link) else { return false };
        for id in waiting {
            if self.streams.get(id).is_none() {
                continue;
            }
            let stream = self.streams.touch(id.index());
            let joins = stream.joins.iter_mut().flat_map(|joins| joins.paths_mut());
            let mut was_wrong = false;
            for path in joins.chain([&mut stream.path]).filter(|path| path.next_hop == hop) {
                was_wrong |= mem::replace(&mut path.endpoints.destination_mac, mac) != mac;
            }
            if was_wrong {
                stream.connection.resume(now);
            }
        }
        !self.neighbours.is_of_interest(hop) && !self.config.gateways.contains(&hop)
    }
}
