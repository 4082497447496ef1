# The parts that change often, the kernel and the guest, as one small layer on top of the packages.
ARG BASE
FROM ${BASE}
COPY paddock/ /opt/paddock/
