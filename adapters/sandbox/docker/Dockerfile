# The default sandbox image. BASE is any Debian 12, Ubuntu 24.04 or later image.
ARG BASE=node:22-trixie-slim
FROM ${BASE}
USER root
ARG PIP_INDEX_URL

# The user's certificates let pip through a company proxy.
COPY ca.pem /tmp/ca.pem
RUN set -eu; \
    export DEBIAN_FRONTEND=noninteractive; \
    packages="ca-certificates git python3 python3-venv strace util-linux"; \
    command -v node >/dev/null || packages="$packages nodejs npm"; \
    apt-get update -qq; \
    apt-get install -qq -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io $packages; \
    cat /etc/ssl/certs/ca-certificates.crt >>/tmp/ca.pem; \
    python3 "$(ls /usr/share/python-wheels/pip-*.whl | tail -n 1)/pip" install --quiet \
        --no-cache-dir --cert /tmp/ca.pem --only-binary :all: --target /tmp/uv 'uv>=0.13,<1'; \
    mv /tmp/uv/bin/uv /tmp/uv/bin/uvx /usr/local/bin/; \
    command -v python >/dev/null || ln -s /usr/bin/python3 /usr/local/bin/python; \
    apt-get clean; \
    rm -rf /tmp/* /var/lib/apt/lists/*
