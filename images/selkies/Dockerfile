# A small XFCE desktop that Selkies streams as video, for config/templates/selkies.yaml and benchmarks/streaming.
# Selkies' wheels hold x264, which is under the GPL. Behind a proxy that inspects TLS, add `--secret id=ca,src=BUNDLE`.
ARG BASE=docker.io/library/debian:trixie-slim

FROM ${BASE}
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      ca-certificates dbus-daemon fonts-dejavu-core python3-venv tini xclip xvfb x11-xkb-utils x11-xserver-utils \
      xfce4-panel xfce4-session xfce4-settings xfce4-terminal xfdesktop4 xfwm4 librsvg2-common \
      libgbm1 libpulse0 libva2 libva-drm2 libva-x11-2 libxkbcommon0 \
 && apt-get clean && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 1000 --create-home --shell /bin/bash user \
 && python3 -m venv /opt/selkies
COPY requirements.txt /opt/selkies/
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi \
 && /opt/selkies/bin/pip install --no-cache-dir --disable-pip-version-check --require-hashes --only-binary :all: \
      --requirement /opt/selkies/requirements.txt
COPY start-selkies /usr/local/bin/
RUN chmod 755 /usr/local/bin/start-selkies
# The template sets SELKIES_ADDR to the Pod's address.
ENV HOME=/home/user DISPLAY=:1 LANG=C.UTF-8 SHELL=/bin/bash SELKIES_ADDR=127.0.0.1
USER 1000:1000
WORKDIR /home/user
EXPOSE 8080
ENTRYPOINT ["tini", "-g", "--", "/usr/local/bin/start-selkies"]
