# One-shot runs and programs. The workspace is small enough to cut a warm container to 128 MiB.
version: 1
image: paddock/python:3.13
pool: {warm: 2, max: 64, max_wait: 5m}
limits:
  memory: 512MiB
  cpus: 1
  pids: 128
  workspace: 32MiB
  execution: 2m
  idle: 10m
  lifetime: 1h
