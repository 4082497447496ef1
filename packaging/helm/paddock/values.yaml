# docs/kubernetes.md explains how to build and push the two images.
image: ""         # the daemon's
sandboxImage: ""  # for each policy that names none
pullSecrets: []   # names of Secrets, for both

# Each is a policy file. These merge with yours; set one to null to drop it.
policies:
  analysis:
    pool: {warm: 4, max: 64}
    limits: {memory: 2GiB, workspace: 1GiB}
    python:
      preload: [numpy, pandas, matplotlib.pyplot]
      standby: true
    storage: {keep: 30d}
  compute:
    pool: {warm: 2, max: 64, max_wait: 5m}
    limits: {memory: 512MiB, pids: 128, workspace: 32MiB, execution: 2m, idle: 10m, lifetime: 1h}
  large:
    pool: {warm: 0, max: 4}
    limits: {memory: 12GiB, cpus: 2, workspace: 4GiB, execution: 20m}
    python:
      preload: [numpy, pandas, matplotlib.pyplot]
      standby: true
    storage: {keep: 30d}

tenants: {}  # the contents of tenants.yaml

overcommit: 8  # a sandbox requests its memory limit divided by this

# The database, the keys and saved sessions.
state:
  size: 20Gi
  storageClass: ""
  existingClaim: ""
  keySecret: ""  # a Secret whose `storage.key` encrypts saves, in place of a key on the volume

# Without either, kernels import as they start.
snapshots:
  hostPath: ""  # a folder on each node, made with: install -d -m 2770 -g 61000 FOLDER
  existingClaim: ""

tls:
  enabled: true       # turn it off only if something else protects the traffic
  existingSecret: ""  # of type kubernetes.io/tls; otherwise the chart makes a certificate
  host: localhost     # a name in that certificate, for agentctl in the daemon's pod

service:
  type: ClusterIP
  annotations: {}

ingress:
  host: ""  # setting it makes an Ingress
  className: ""
  tlsSecret: ""
  annotations: {}

previews:
  url: ""        # such as https://preview.example.com; setting it serves them on port 7411
  tlsSecret: ""  # a wildcard certificate for that domain

servicesSecret: ""  # mounted at /etc/paddock/secrets, for services' headers_file
extraArgs: []       # for paddockd
env: {}             # such as https_proxy

# The daemon's own pod.
resources:
  requests: {cpu: 250m, memory: 256Mi}
nodeSelector: {}
tolerations: []
