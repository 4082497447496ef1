# The manager's image, for compose.yaml: the Debian package, and what `agentctl image build` needs.
# The context is the top of the checkout.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS tools
COPY scripts/lib/packages.sh /
RUN bash -c 'source /packages.sh && install_packages "${build_packages[@]}"'

FROM tools AS package
COPY . /src/
RUN cd /src && cmake --preset release && cmake --build build --target package

FROM ${BASE}
COPY --from=package /src/build/paddock_*.deb /src/packaging/*-in-compose /opt/
RUN apt-get update && \
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        /opt/paddock_*.deb ca-certificates curl docker-buildx docker-cli python3-pip && \
    apt-get clean && rm -rf /opt/paddock_*.deb /var/lib/apt/lists/*
ENTRYPOINT ["/opt/paddockd-in-compose"]
