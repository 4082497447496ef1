"""An ordinary pod beside the sandboxes, with a web server that counts its visitors."""

import kube
from harness import IMAGE

PORT = 8000


def start_neighbour(namespace, name="neighbour", node="node1", body="neighbour"):
    """Returns its address."""
    serve = f"cd /tmp; echo {body} >index.html; exec python -u -m http.server {PORT}"
    container = {
        "name": "web",
        "image": IMAGE,
        "command": ["sh", "-c", serve],
        "readinessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 1},
        "securityContext": {
            "runAsNonRoot": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    spec = {"containers": [container], "nodeName": node, "terminationGracePeriodSeconds": 1}
    kube.apply(namespace, "Pod", name, spec=spec)
    kube.kubectl(namespace, "wait", "--for=condition=Ready", f"pod/{name}", "--timeout=120s")
    return kube.get(namespace, "pod", name)["status"]["podIP"]
