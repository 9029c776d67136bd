#!/bin/bash
# Prepares a Debian machine, as root, for the terminal domain's tests: bubblewrap, podman and a base image.
# The image is put together from this machine's own packages, so no registry is needed. Safe to run again.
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
