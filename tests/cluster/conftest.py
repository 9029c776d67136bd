import shutil
import subprocess
from importlib.util import find_spec

import pytest

from tests.cluster.lab import UNSHARE, Lab


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    if not find_spec("ray"):
        pytest.skip("needs the `ray` extra")
    if not all(map(shutil.which, ["unshare", "nsenter", "ip"])):
        pytest.skip("needs unshare, nsenter and ip (util-linux and iproute2)")
    if subprocess.run([*UNSHARE, "ip", "link", "set", "lo", "up"], capture_output=True).returncode:
        pytest.skip("needs user, network, mount and PID namespaces")
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture(scope="module")
def cluster(lab):
    lab.start_cluster()
    return lab
