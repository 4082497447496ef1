# For a Linux host whose package mirrors are reachable only with its own network and certificates:
#   docker compose -f compose.yaml -f packaging/compose.host-network.yaml up
# Nothing of either stays in an image.
services:
  manager:
    build:
      network: host
  image:
    build:
      network: host
    network_mode: host
    environment:
      PIP_CERT: /run/host-certificates.crt
    volumes:
      - ${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}:/run/host-certificates.crt:ro
