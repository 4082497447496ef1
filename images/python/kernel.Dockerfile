# The parts that change often, the kernel and the guest, as one small layer on top of the packages.
ARG BASE
FROM ${BASE}
USER root
# See common/wire/folders.h and guest/folders.h. A base's own folder stays, unless it is empty.
RUN link() { rmdir "$1" 2>/dev/null; [ -e "$1" ] || ln -sfT "$2" "$1"; } && mkdir -p /mnt && \
    link /mnt/data /home/user && \
    for name in workspace large_tool_results conversation_history; do \
        link "/$name" "/home/user/.$name" || exit; \
    done && \
    for name in cp du find ls; do link "/usr/local/bin/$name" /opt/paddock/bin/guest || exit; done
# For clients that draw a Plotly figure: the script that matches the package.
RUN ln -sfT /opt/paddock/venv/lib/python3*/site-packages/plotly/package_data/plotly.min.js /opt/paddock/plotly.js
USER 61000:61000
COPY paddock/ /opt/paddock/
