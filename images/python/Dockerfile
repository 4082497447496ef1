# The slow part of the default image: Debian's and Python's packages. images/build-image supplies
# the context, and then adds the kernel and the guest with kernel.Dockerfile.
ARG BASE=debian:trixie-slim

# The only step that may use the network, and only if the base lacks a package.
FROM ${BASE} AS system
COPY debian-packages.txt /opt/paddock/
RUN xargs dpkg --status </opt/paddock/debian-packages.txt >/dev/null 2>&1 || { \
        apt-get update && \
        DEBIAN_FRONTEND=noninteractive xargs apt-get install --yes --no-install-recommends \
            </opt/paddock/debian-packages.txt && \
        rm -rf /var/lib/apt/lists/*; }

# A stage of its own, so that the wheels stay out of the image.
FROM system AS packages
COPY . /context/
RUN sh /context/install-packages --require-hashes --requirement /context/requirements.txt

FROM system
# Folders, and not one archive, which every process would map. Most of their files are the same.
RUN cd /usr/lib/locale && \
    for name in de_AT de_CH de_DE en_AU en_CA en_GB en_IN en_US es_ES es_MX fr_CA fr_FR hi_IN \
        id_ID it_IT ja_JP ko_KR nl_NL pl_PL pt_BR pt_PT ru_RU sv_SE tr_TR zh_CN zh_TW; do \
        localedef --no-archive --inputfile "$name" --charmap UTF-8 "$name.utf8" && \
        ln -s "$name.utf8" "$name" || exit; \
    done
COPY --from=packages /opt/paddock /opt/paddock
# /etc/hosts is empty in a container with no network, so myhostname answers for localhost.
RUN groupadd --gid 61000 user && \
    useradd --uid 61000 --gid 61000 --no-log-init --create-home --skel /dev/null \
        --key UID_MAX=61000 --shell /bin/bash user && \
    sed -i 's/^hosts:.*/hosts: files myhostname/' /etc/nsswitch.conf && \
    printf '%s\n' '[global]' 'no-cache-dir = true' 'disable-pip-version-check = true' \
        'no-input = true' 'progress-bar = off' 'retries = 2' >/etc/pip.conf && \
    echo 'PATH=/opt/paddock/venv/bin:/home/user/.local/bin:$PATH' >/etc/profile.d/paddock.sh && \
    find / -xdev -type f -perm /6000 -exec chmod a-s {} +
ENV PATH=/opt/paddock/venv/bin:/home/user/.local/bin:/usr/local/bin:/usr/bin:/bin \
    HOME=/home/user USER=user LOGNAME=user SHELL=/bin/bash LANG=C.UTF-8 TERM=dumb \
    PAGER=cat PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1 MPLCONFIGDIR=/tmp
WORKDIR /home/user
USER 61000:61000
ENTRYPOINT ["/opt/paddock/bin/guest"]
