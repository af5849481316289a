// Sends claimed traffic to the AF_XDP socket of its queue, and leaves the rest to the kernel.
// It includes no headers, so that it builds wherever clang does.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;

#define SECTION(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
#define PACKED __attribute__((packed))
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define BIG16(value) __builtin_bswap16(value)
#else
#define BIG16(value) (value)
#endif

// From the kernel's stable interface.
enum { XDP_PASS = 2, MAP_HASH = 1, MAP_LRU_HASH = 9, MAP_XSK = 17, NO_PREALLOC = 1 };
struct xdp_md { u32 data, data_end, data_meta, ingress_ifindex, rx_queue_index; };
static void *(*const map_lookup)(void *map, const void *key) = (void *)1;
static long (*const map_update)(void *map, const void *key, const void *value, unsigned long flags) = (void *)2;
static long (*const redirect_map)(void *map, unsigned long key, unsigned long otherwise) = (void *)51;

enum { ETHER_IPV4 = 0x0800, ETHER_ARP = 0x0806, ETHER_VLAN = 0x8100, ETHER_IPV6 = 0x86dd };
enum { ICMP = 1, TCP = 6, ICMPV6 = 58 };
enum { HOP_BY_HOP = 0, ROUTING = 43, FRAGMENT = 44, DESTINATION_OPTIONS = 60 };
enum { MOST_EXTENSIONS = 8, FRAGMENT_OFFSET_V6 = 0xfff8, VLAN_ID = 0x0fff };
enum { UNREACHABLE = 3, TIME_EXCEEDED = 11, PARAMETER_PROBLEM = 12 };
enum { FIRST_INFORMATIONAL_V6 = 128, NEIGHBOUR_SOLICITATION = 135 };
enum { FRAGMENT_OFFSET = 0x1fff };
enum { SYN = 0x02, ACK = 0x10 };

struct PACKED address { u32 words[4]; };
struct PACKED macs { u32 words[3]; };
struct PACKED ethernet { struct macs macs; u16 type; };
struct PACKED tag { u16 control, type; };
struct PACKED arp { u8 fixed[8], sender[10], target_mac[6]; u32 target; };
struct PACKED ipv4 {
    u8 version_and_length, class;
    u16 length, id, fragment;
    u8 hops, protocol;
    u16 checksum;
    u32 source, destination;
};
struct PACKED ipv6 { u32 flow; u16 length; u8 protocol, hops; struct address source, destination; };
struct PACKED extension { u8 protocol, length; u16 fragment; u32 rest; };
struct PACKED icmp { u8 type, rest[7]; };
struct PACKED ports { u16 source, destination; };
struct PACKED tcp { struct ports ports; u32 seq, ack; u8 length, flags; };

// IPv4 addresses are mapped into IPv6. Port 0 claims the whole address, and VLAN 0 is none.
// All in network order.
struct claim { struct address address; u16 port, vlan; };
// Its value.
enum { EVERY_PACKET = 1, ALL_BUT_SYNS = 2 };

struct {
    int (*type)[MAP_HASH];
    int (*max_entries)[1 << 17];
    int (*map_flags)[NO_PREALLOC];
    struct claim *key;
    u8 *value;
} claims SECTION(".maps");

struct {
    int (*type)[MAP_XSK];
    int (*max_entries)[1]; // The loader sets the number of queues.
    u32 *key;
    u32 *value;
} sockets SECTION(".maps");

// A SYN that was left to the firewall comes back by a raw socket, with its link layer gone and
// its addresses perhaps translated. This is how it arrived. In network order, but for the queue.
struct syn { struct address source, destination; struct ports ports; };
struct arrival { u32 queue; struct macs macs; };

struct {
    int (*type)[MAP_LRU_HASH];
    int (*max_entries)[1]; // The loader sets more, if SYNs are left to the firewall.
    struct syn *key;
    struct arrival *value;
} arrivals SECTION(".maps");

#define FITS(header) ((void *)((header) + 1) <= end)

INLINE int is_claimed(struct address address, u16 port, u16 vlan) {
    struct claim claim = {address, port, vlan};
    return map_lookup(&claims, &claim) != 0;
}

// A segment whose flags are out of reach might be a SYN, so it is left to the kernel.
INLINE int is_ours_tcp(struct address source, struct address destination, struct tcp *tcp, void *end,
                       u16 vlan, struct arrival *arrival) {
    if (!FITS(tcp))
        return 0;
    struct claim claim = {destination, tcp->ports.destination, vlan};
    u8 *taken = map_lookup(&claims, &claim);
    if (!taken)
        return 0;
    if (*taken == EVERY_PACKET || (tcp->flags & (SYN | ACK)) != SYN)
        return 1;
    struct syn syn = {source, destination, tcp->ports};
    map_update(&arrivals, &syn, arrival, 0);
    return 0;
}

INLINE struct address mapped(u32 address) {
    union { u8 bytes[4]; u32 word; } prefix = {{0, 0, 0xff, 0xff}};
    return (struct address){{0, 0, prefix.word, address}};
}

INLINE void *after_ipv4(struct ipv4 *ip) {
    return (void *)ip + (ip->version_and_length & 0xf) * 4;
}

INLINE int is_ours_icmp(struct icmp *icmp, void *end, u16 vlan) {
    struct ipv4 *quoted = (void *)(icmp + 1);
    if (!FITS(quoted) || quoted->protocol != TCP || quoted->fragment & BIG16(FRAGMENT_OFFSET))
        return 0;
    if (icmp->type != UNREACHABLE && icmp->type != TIME_EXCEEDED && icmp->type != PARAMETER_PROBLEM)
        return 0;
    struct ports *ports = after_ipv4(quoted);
    return FITS(ports) && is_claimed(mapped(quoted->source), ports->source, vlan);
}

// Only a first fragment shows the ports. It is taken, because the kernel would otherwise put the
// segment together, find no connection for it, and reset ours.
INLINE int is_ours_ipv4(struct ipv4 *ip, void *end, u16 vlan, struct arrival *arrival) {
    if (!FITS(ip))
        return 0;
    if (is_claimed(mapped(ip->destination), 0, vlan))
        return 1;
    if (ip->fragment & BIG16(FRAGMENT_OFFSET))
        return 0;
    if (ip->protocol == ICMP)
        return is_ours_icmp(after_ipv4(ip), end, vlan);
    return ip->protocol == TCP &&
           is_ours_tcp(mapped(ip->source), mapped(ip->destination), after_ipv4(ip), end, vlan, arrival);
}

INLINE int is_ours_icmpv6(struct icmp *icmp, void *end, u16 vlan) {
    struct address *target = (void *)(icmp + 1);
    if (!FITS(target))
        return 0;
    if (icmp->type == NEIGHBOUR_SOLICITATION)
        return is_claimed(*target, 0, vlan);
    struct ipv6 *quoted = (void *)(icmp + 1);
    struct ports *ports = (void *)(quoted + 1);
    return icmp->type < FIRST_INFORMATIONAL_V6 && FITS(ports) && quoted->protocol == TCP &&
           is_claimed(quoted->source, ports->source, vlan);
}

INLINE int is_extension(u8 protocol) {
    return protocol == HOP_BY_HOP || protocol == ROUTING || protocol == FRAGMENT ||
           protocol == DESTINATION_OPTIONS;
}

// Extension headers are looked past for the same reason as IPv4's fragments are looked into.
INLINE int is_ours_ipv6(struct ipv6 *ip, void *end, u16 vlan, struct arrival *arrival) {
    if (!FITS(ip))
        return 0;
    if (is_claimed(ip->destination, 0, vlan))
        return 1;
    void *payload = ip + 1;
    u8 protocol = ip->protocol;
#pragma nounroll
    for (int count = 0; count < MOST_EXTENSIONS && is_extension(protocol); count++) {
        struct extension *extension = payload;
        if (!FITS(extension))
            return 0;
        if (protocol == FRAGMENT && extension->fragment & BIG16(FRAGMENT_OFFSET_V6))
            return 0;
        payload += protocol == FRAGMENT ? 8 : (extension->length + 1) * 8;
        protocol = extension->protocol;
    }
    if (protocol == ICMPV6)
        return is_ours_icmpv6(payload, end, vlan);
    return protocol == TCP && is_ours_tcp(ip->source, ip->destination, payload, end, vlan, arrival);
}

// Requests for an address and replies to it both name it as their target.
INLINE int is_ours_arp(struct arp *arp, void *end, u16 vlan) {
    return FITS(arp) && is_claimed(mapped(arp->target), 0, vlan);
}

INLINE int is_ours(struct ethernet *ethernet, void *end, u32 queue) {
    if (!FITS(ethernet))
        return 0;
    struct arrival arrival = {queue, ethernet->macs};
    void *payload = ethernet + 1;
    u16 type = ethernet->type, vlan = 0;
    if (type == BIG16(ETHER_VLAN)) {
        struct tag *tag = payload;
        if (!FITS(tag))
            return 0;
        payload = tag + 1;
        type = tag->type;
        vlan = tag->control & BIG16(VLAN_ID);
    }
    if (type == BIG16(ETHER_IPV4))
        return is_ours_ipv4(payload, end, vlan, &arrival);
    if (type == BIG16(ETHER_IPV6))
        return is_ours_ipv6(payload, end, vlan, &arrival);
    return type == BIG16(ETHER_ARP) && is_ours_arp(payload, end, vlan);
}

SECTION("xdp") int longhaul(struct xdp_md *frame) {
    if (!is_ours((void *)(long)frame->data, (void *)(long)frame->data_end, frame->rx_queue_index))
        return XDP_PASS;
    return redirect_map(&sockets, frame->rx_queue_index, XDP_PASS);
}

SECTION("xdp") int longhaul_all(struct xdp_md *frame) {
    return redirect_map(&sockets, frame->rx_queue_index, XDP_PASS);
}

char terms[] SECTION("license") = "MIT OR Apache-2.0";
