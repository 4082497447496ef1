# Files of 1 GB. None is kept warm, so a session takes a moment to start.
version: 1
image: paddock/python:3.13
pool: {warm: 0, max: 4}
limits:
  memory: 12GiB
  cpus: 2
  workspace: 4GiB
  execution: 20m
python:
  preload: [numpy, pandas, matplotlib.pyplot]
  standby: true
storage:
  keep: 30d
