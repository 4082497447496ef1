import subprocess

import kube
from harness import BIN, IMAGE


def test_the_engine_keeps_the_contract_with_only_the_charts_rights(tmp_path):
    proxy = "127.0.0.1:6443"
    config = kube.write_kubeconfig(tmp_path / "config", proxy, token=kube.shared_token(IMAGE))
    program = BIN.parent / "tests/unit/test_engine_kubernetes"
    subprocess.run([program, config, proxy, kube.SERVER, kube.SHARED, IMAGE], check=True)
