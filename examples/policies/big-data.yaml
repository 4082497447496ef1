# Data larger than memory, for DuckDB. The workspace is on Docker's disk, and is not encrypted.
# To use it, copy it into the policies folder and run `agentctl policy reload`.
version: 1
image: paddock/python:3.13
pool: {warm: 0, max: 4}
limits:
  memory: 1GiB
  cpus: 2
  workspace: 20GiB
  execution: 20m
storage:
  workspace: disk
