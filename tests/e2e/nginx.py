"""A manual page's nginx block, as it is printed there, in a real nginx."""

import re
import shutil
import socket
import subprocess
from contextlib import contextmanager

from harness import ROOT, eventually

# Every timeout that nginx applies to a quiet daemon is cut from 60 s to 1 s. The block must
# override them just the same, and the test need not wait a minute to see it.
AROUND = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off;
    proxy_read_timeout 1s; proxy_send_timeout 1s;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path other; uwsgi_temp_path other; scgi_temp_path other;
    %s
}
"""


@contextmanager
def nginx_as_in(page, folder, address, ours):
    """It listens at `address`. `ours` has the rest of what to put in place of the page's own."""
    (block,) = re.findall(r"```nginx\n(.*?)```", (ROOT / page).read_text(), re.S)
    ours = {"443": "{}:{}".format(*address), **ours}
    block = re.sub("|".join(map(re.escape, ours)), lambda found: str(ours[found[0]]), block)
    (folder / "nginx.conf").write_text(AROUND % block)
    program = shutil.which("nginx") or ROOT / "build/tools/nginx"
    nginx = subprocess.Popen([program, "-p", folder, "-c", "nginx.conf"])

    def listens():
        assert nginx.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(address) == 0

    try:
        eventually(listens, "nginx to listen")
        yield
    finally:
        nginx.terminate()
        nginx.wait()
