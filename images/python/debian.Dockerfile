# A team's own Debian packages. The context has their names, and their files if the host fetched them.
ARG BASE
FROM ${BASE}
USER root
COPY . /context/
RUN HOME=/root sh /context/install-debian-packages && rm -rf /context
USER 61000:61000
