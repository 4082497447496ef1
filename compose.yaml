# Paddock on any host that has Docker; see docs/deploying.md.
#   docker compose up --detach --wait
#   docker compose run --rm agentctl run --upload examples/data/sales.csv examples/analysis.py
x-build: &build
  context: .
  dockerfile: packaging/Dockerfile
  args:
    BASE: ${PADDOCK_BASE:-debian:trixie-slim}

x-docker-socket: &docker-socket ${PADDOCK_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock

services:
  manager:
    build: *build
    environment:
      - PADDOCKD_OPTIONS
      - PADDOCK_PUBLISH=${PADDOCK_PUBLISH:-127.0.0.1:7410}
      - https_proxy
      - http_proxy
      - no_proxy
      - SSL_CERT_FILE=${PADDOCK_SERVICES_CA_FILE:-/etc/ssl/certs/ca-certificates.crt}
    ports:
      - ${PADDOCK_PUBLISH:-127.0.0.1:7410}:7410
    volumes:
      - *docker-socket
      - state:/var/lib/paddock
      - ${PADDOCK_POLICIES:-./policies}:/etc/paddock/policies:ro
      - ${PADDOCK_SECRETS:-secrets}:/etc/paddock/secrets:ro # a folder, for services' headers_file
    depends_on:
      image:
        condition: service_completed_successfully
    healthcheck:
      test: curl -fsS --noproxy '*' http://127.0.0.1:7410/readyz || curl -fsSk --noproxy '*' https://127.0.0.1:7410/readyz
      interval: 5s
      start_period: 1m
    restart: unless-stopped
    stop_grace_period: 1m
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    cap_add: [DAC_OVERRIDE] # to read policies that only their owner may
    security_opt: [no-new-privileges, label=disable] # SELinux would deny it the socket

  # Builds the sandbox image on the host's Docker, unless it is up to date, and exits.
  image:
    build: *build
    entrypoint: [agentctl, image, build, --base, "${PADDOCK_BASE:-debian:trixie-slim}"]
    command: [--tag, "${PADDOCK_IMAGE:-paddock/python:3.13}"]
    environment: [PIP_INDEX_URL]
    security_opt: [label=disable]
    volumes:
      - *docker-socket
      - downloads:/root/.cache/paddock

  # Sees the folder that `docker compose run` is called from.
  agentctl:
    build: *build
    profiles: [tools]
    entrypoint: [/opt/agentctl-in-compose]
    init: true
    security_opt: [label=disable] # SELinux would deny it the folder
    working_dir: /work
    environment:
      - PADDOCK_URL=${PADDOCK_MANAGER_URL:-http://manager:7410}
      - PADDOCK_API_KEY
      - PADDOCK_CA_FILE
      - PADDOCK_MODEL
      - ANTHROPIC_API_KEY
      - ANTHROPIC_AUTH_TOKEN
      - ANTHROPIC_BASE_URL
      - GEMINI_API_KEY
      - GOOGLE_API_KEY
      - GOOGLE_GEMINI_BASE_URL
      - OLLAMA_API_KEY
      - OLLAMA_HOST
      - OPENAI_API_KEY
      - OPENAI_BASE_URL
    volumes:
      - ${PWD:-.}:/work
      - state:/var/lib/paddock:ro
      - conversations:/home

volumes:
  state:
  secrets:
  downloads:
  conversations:
