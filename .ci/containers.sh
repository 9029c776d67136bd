#!/bin/bash
# Prepares a Debian machine, as root, for the terminal domain's tests: bubblewrap, podman and a base image.
# The image is put together from this machine's own packages, so no registry is needed. Safe to run again.
#
#     bash .ci/containers.sh [COMMAND...]
#
# A COMMAND is then run against a Docker daemon of its own, with Compose and that image, as Harbor needs.
(
    set -euo pipefail
    image=localhost/repro-test-base:1
    inside=(base-files bash bsdutils coreutils dash findutils grep procps python3 python3-pytest sed tar util-linux)
    wanted=(bubblewrap podman runc gcc libc6-dev git make "${inside[@]}")

    installed=$(dpkg-query -W -f '${db:Status-Status}\n' "${wanted[@]}" 2>/dev/null | grep -cx installed || true)
    if [ "$installed" -lt "${#wanted[@]}" ]; then
        apt-get update -qq || true  # one source that cannot be reached must not stop the rest
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends --no-upgrade "${wanted[@]}" >/dev/null
    fi

    # crun refuses hybrid cgroups, and podman fails where it may not raise these limits to its defaults.
    mkdir -p /etc/containers/containers.conf.d
    cat > /etc/containers/containers.conf.d/repro-tests.conf <<CONF
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
CONF

    podman image exists "$image" && exit
    root=$(mktemp -d)
    trap 'rm -rf "$root"' EXIT
    chmod 755 "$root"
    for folder in bin sbin lib lib64; do
        mkdir -p "$root/usr/$folder"
        ln -s "usr/$folder" "$root/$folder"
    done
    apt-cache depends --recurse --installed --important "${inside[@]}" | grep '^[a-z]' | sort -u |
        { xargs dpkg-query -L 2>/dev/null || true; } |
        grep -E '^/(usr/(s?bin|lib|lib64)|s?bin|lib|lib64|etc/python3[^/]*)/' | grep -v /gconv/ | sort -u |
        tar -c --no-recursion --ignore-failed-read -T - 2>/dev/null |
        tar -x --keep-directory-symlink -C "$root"
    mkdir -p "$root"/{etc,root,var,home} && mkdir -m 1777 "$root/tmp"
    printf '%s\n' root:x:0:0::/root:/bin/bash worker:x:1000:1000::/tmp:/bin/bash > "$root/etc/passwd"
    printf '%s\n' root:x:0: worker:x:1000: > "$root/etc/group"
    chroot "$root" python3 -c "import pytest"  # also writes the bytecode that each test would wait for
    tar -c -C "$root" . | podman import --quiet --change ENV=PATH=/usr/local/bin:/usr/bin:/usr/sbin - "$image"
)
prepared=$?
[ "$prepared" = 0 ] && [ $# -gt 0 ] || exit "$prepared"

set -euo pipefail
command -v dockerd >/dev/null || {
    apt-get update -qq || true
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends docker.io >/dev/null
}
home=$(mktemp -d)
daemon=
trap 'set +e; [ -z "$daemon" ] || { kill "$daemon"; wait "$daemon"; }; rm -rf "$home"' EXIT
unset DOCKER_CONTEXT
export REPRO_ENGINE=docker DOCKER_HOST="unix://$home/docker.sock" DOCKER_CONFIG="$home/client"
export DOCKER_BUILDKIT=0  # a newer client would ask for buildx

if ! docker compose version >/dev/null 2>&1; then  # Debian 12 has only version 1
    micromamba create --quiet --yes --prefix "$home/compose" --channel conda-forge docker-compose
    mkdir -p "$DOCKER_CONFIG/cli-plugins"
    ln -s "$home/compose/bin/docker-compose" "$DOCKER_CONFIG/cli-plugins/"
fi

# With a network and a /run of its own, the daemon touches neither the machine's firewall nor another daemon.
unshare --net --mount sh -c 'mount -t tmpfs tmpfs /run && exec dockerd "$@"' sh --host "$DOCKER_HOST" \
    --data-root "$home/data" --bridge none --iptables=false >"$home/log" 2>&1 &
daemon=$!
timeout 60 sh -c 'until docker version >/dev/null 2>&1; do sleep 0.5; done' || { tail "$home/log" >&2; exit 1; }
podman save --quiet localhost/repro-test-base:1 | docker load --quiet >/dev/null
"$@"
