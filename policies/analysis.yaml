# The default: a long session on files of up to a few hundred megabytes.
version: 1
image: paddock/python:3.13
pool: {warm: 4, max: 64}
limits:
  memory: 2GiB
  cpus: 1
  pids: 256
  workspace: 1GiB
  output: 1MiB
  results: 16MiB
  execution: 5m
  idle: 40m
  lifetime: 24h
python:
  preload: [numpy, pandas, matplotlib.pyplot]
  standby: true
storage:
  keep: 30d
