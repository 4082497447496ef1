# Dashboards: install Streamlit or the like from PyPI, and open it with `agentctl sessions preview`.
# The daemon needs --preview-listen. Data can leave through an allowed host, and through a preview's pages.
# To use it, copy it into the policies folder and run `agentctl policy reload`.
version: 1
image: paddock/python:3.13
pool: {warm: 0, max: 8}
limits:
  memory: 2GiB
  workspace: 1GiB
  idle: 2h # a server does not outlast its session's sleep
python:
  preload: [numpy, pandas]
  index: https://pypi.org/simple
network:
  allow: [pypi.org, files.pythonhosted.org]
  previews: private # "public" would also let a caller open one to anyone
storage:
  keep: 30d
