"""Runs the same cells in Paddock and in ipykernel, and prints those whose results differ.

Needs a running daemon, PADDOCK_URL and PADDOCK_API_KEY. Run it with build/venv/bin/python.
ipykernel runs in a container of the same image, so both have the same libraries.
"""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import httpx

HERE = Path(__file__).parent
IMAGE = "paddock/python:ipykernel"

IPYKERNEL = """
import json, sys
from jupyter_client.manager import start_new_kernel

manager, client = start_new_kernel()
for code in json.load(sys.stdin):
    seen = {"stdout": "", "stderr": "", "results": [], "error": None}
    def collect(message):
        content = message["content"]
        if message["msg_type"] == "stream":
            seen[content["name"]] += content["text"]
        elif message["msg_type"] == "error":
            seen["error"] = {"name": content["ename"], "value": content["evalue"]}
        elif "data" in content:
            seen["results"].append(content["data"])
    client.execute_interactive(code, output_hook=collect, allow_stdin=False, stop_on_error=False)
    print(json.dumps(seen))
manager.shutdown_kernel(now=True)
"""


def in_ipykernel(cells):
    with tempfile.NamedTemporaryFile("w") as requirements:
        print("ipykernel", file=requirements, flush=True)
        build = [HERE.parents[1] / "images/build-image", "--requirements", requirements.name]
        subprocess.run([*build, "--tag", IMAGE], check=True)
    run = ["docker", "run", "--rm", "-i", "--network", "none", "--entrypoint", "python", IMAGE]
    done = subprocess.run(
        [*run, "-c", IPYKERNEL], input=json.dumps(cells), capture_output=True, text=True, check=True
    )
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith('{"stdout"')]


def in_paddock(cells):
    with httpx.Client(
        base_url=os.environ["PADDOCK_URL"] + "/api/v1",
        headers={"Authorization": f"Bearer {os.environ['PADDOCK_API_KEY']}"},
        timeout=60,
    ) as http:
        session = "/sessions/" + http.post("/sessions", json={}).raise_for_status().json()["id"]
        try:
            return [http.post(f"{session}/executions", json={"code": c}).json() for c in cells]
        finally:
            http.delete(session)


def comparable(execution):
    """Leaves out what must differ: the bytes of pictures, and addresses."""
    error = execution["error"]
    results = [
        {
            mime: "..." if mime.startswith("image/") else value
            for mime, value in sorted(each.items())
        }
        for each in execution["results"]
    ]
    parts = {
        "stdout": execution["stdout"],
        "stderr": execution["stderr"],
        "results": results,
        "error": error and [error["name"], error["value"]],
    }
    return {
        name: re.sub(r"0x[0-9a-f]{6,}", "0x", json.dumps(part, ensure_ascii=False))
        for name, part in parts.items()
    }


def main():
    cells = (HERE / "notebook_cells.txt").read_text().strip().split("\n---\n")
    same = 0
    for code, *both in zip(cells, in_paddock(cells), in_ipykernel(cells), strict=True):
        ours, theirs = map(comparable, both)
        same += ours == theirs
        for part in ours:
            if ours[part] != theirs[part]:
                print(f"{code!r}: {part}")
                print(f"  paddock   {ours[part][:200]}\n  ipykernel {theirs[part][:200]}")
    print(f"{same} of {len(cells)} cells give the same results")


if __name__ == "__main__":
    main()
