# A team's own packages, on top of the default ones.
ARG BASE
FROM ${BASE}
USER root
COPY . /context/
RUN HOME=/root sh /context/install-packages --requirement /context/requirements.txt && \
    rm -rf /context
USER 61000:61000
