# The parts that change often, as two small layers on top of the packages.
ARG BASE
FROM ${BASE}
COPY kernel/ /opt/paddock/venv/lib/python3.13/site-packages/
COPY guest /opt/paddock/bin/guest
