# shellcheck shell=bash
# Two network namespaces, $left (10.77.0.1) and $right (10.77.0.2), joined by veth and with no route
# out, and a directory $work. They go when the script ends, as does the process $checker, if set.
# Source it after common.sh. With $rootless set they are in a user namespace, and need no privilege.

left=longhaul-$$-left
right=longhaul-$$-right
work=$(mktemp -d)

if [[ ${rootless-} ]]; then
    # These have no names. Each is a descriptor of this script, which its children inherit.
    make_namespaces() {
        local holder user_fd left_fd right_fd
        coproc { exec unshare -Urn sh -c 'echo; exec cat'; }
        holder=$COPROC_PID
        read -r <&"${COPROC[0]}" || fail "cannot make a user namespace"
        exec {user_fd}<"/proc/$holder/ns/user" {left_fd}<"/proc/$holder/ns/net"
        user=/proc/self/fd/$user_fd left=/proc/self/fd/$left_fd
        kill "$holder"
        wait "$holder" || true

        coproc { exec nsenter --preserve-credentials --user="$user" unshare -n sh -c 'echo; exec cat'; }
        holder=$COPROC_PID
        read -r <&"${COPROC[0]}" || fail "cannot make a second network namespace"
        exec {right_fd}<"/proc/$holder/ns/net"
        right=/proc/self/fd/$right_fd
        kill "$holder"
        wait "$holder" || true
    }

    inside() {
        nsenter --preserve-credentials --user="$user" --net="$1" timeout --foreground 600 "${@:2}"
    }

    remove_namespace() {
        local process
        for process in /proc/[0-9]*; do
            [[ ! $process/ns/net -ef $1 ]] || kill "${process#/proc/}" 2>/dev/null || true
        done
    }
else
    make_namespaces() {
        as_root ip netns add "$left"
        as_root ip netns add "$right"
    }

    inside() {
        as_root ip netns exec "$1" timeout --foreground 600 "${@:2}"
    }

    remove_namespace() {
        local process
        for process in $(as_root ip netns pids "$1" 2>/dev/null); do
            as_root kill "$process" 2>/dev/null || true
        done
        as_root ip netns delete "$1" 2>/dev/null || true
    }
fi

clean_up() {
    # Only what this script started can be in its namespaces.
    remove_namespace "$left"
    remove_namespace "$right"
    [[ -z ${checker-} ]] || kill "$checker" 2>/dev/null || true
    rm -rf "$work"
}
trap clean_up EXIT

join_namespaces() {
    make_namespaces
    inside "$left" ip link add name eth0 type veth peer name eth0 netns "$right"
    local host=1 namespace
    for namespace in "$left" "$right"; do
        inside "$namespace" ip address add "10.77.0.$((host++))/24" dev eth0
        inside "$namespace" ip link set eth0 up
    done
}

# Usage: checksum_offload on|off
# AF_XDP needs it off, or the kernel leaves its checksums to a NIC that veth does not have.
checksum_offload() {
    inside "$left" ethtool -K eth0 tx "$1" >/dev/null
    inside "$right" ethtool -K eth0 tx "$1" >/dev/null
}

await() {
    for _ in {1..200}; do
        "$@" && return
        sleep 0.05
    done
    cat "$work/log" >&2
    fail "the receiver did not start"
}
