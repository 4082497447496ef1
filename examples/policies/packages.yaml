# `pip install` from PyPI. Data can leave through an allowed host, so use this where that is acceptable.
# To use it, copy it into the policies folder and run `agentctl policy reload`.
version: 1
image: paddock/python:3.13
pool: {warm: 0, max: 8}
limits:
  memory: 2GiB
  workspace: 1GiB # installed packages count towards it
python:
  preload: [numpy, pandas]
  index: https://pypi.org/simple
network:
  allow: [pypi.org, files.pythonhosted.org]
storage:
  keep: 30d # a named session keeps what it installed
