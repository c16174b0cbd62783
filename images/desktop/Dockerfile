# A Linux desktop served over VNC. docs/desktop-image.md has the contract that it meets.
# Packages come first and our own files last, so that editing a script rebuilds in seconds.
ARG BASE=docker.io/library/debian:trixie-slim

FROM ${BASE} AS display
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      dbus-daemon fonts-dejavu-core libnss-wrapper procps socat tigervnc-standalone-server \
      tigervnc-tools tini tzdata x11-utils xclip \
 && apt-get clean && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 1000 --create-home --shell /bin/bash user
# TigerVNC types a character that the keymap lacks by giving it a spare keycode. When those run out it reuses one,
# and a program that has not caught up reads the wrong character. Only 19 are spare, so the media keys give up
# theirs, and get one on demand too. Back, Forward and Reload stay: programs may know them by their keycodes.
RUN sed -i -E '/^xkb_symbols "evdev"/,/^};/ { /<I(166|167|181)>/! { /key +<I[0-9]+>/d } }' /usr/share/X11/xkb/symbols/inet

# COPY keeps the checkout's modes, and gives them to folders such as /usr too. After a checkout under umask 027,
# only root could run anything. So each target's files pass through a stage that resets their modes.
FROM ${BASE} AS minimal-files
COPY common/ minimal/ /files/
RUN chmod -R u=rwX,go=rX /files

FROM display AS minimal
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      matchbox-window-manager xterm \
 && apt-get clean && rm -rf /var/lib/apt/lists/*
COPY --from=minimal-files /files/ /
ENV HOME=/home/user DISPLAY=:1 LANG=C.UTF-8 SHELL=/bin/bash
USER 1000:1000
EXPOSE 5901
ENTRYPOINT ["/usr/local/bin/start-desktop"]

# The desktop agent, in a virtual environment of its own. Behind a proxy that inspects TLS, add
# `--secret id=ca,src=BUNDLE`. The video encoder is under the GPL, and `--build-arg VIDEO=false` leaves it out.
FROM ${BASE} AS agent-libraries
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ca-certificates python3-pip python3-venv \
 && apt-get clean && rm -rf /var/lib/apt/lists/* \
 && python3 -m venv --without-pip /opt/vdi-agent
ARG VIDEO=true
COPY agent/requirements.txt agent/requirements-video.txt /requirements/
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi \
 && if [ "$VIDEO" = false ]; then list=requirements.txt; else list=requirements-video.txt; fi \
 && pip --python /opt/vdi-agent/bin/python install --no-cache-dir --require-hashes --only-binary :all: \
      --requirement "/requirements/$list"

FROM agent-libraries AS agent-source
COPY agent/vdi_agent/ /source/vdi_agent/
RUN site=$(echo /opt/vdi-agent/lib/python3*/site-packages) \
 && mkdir -p "/files$site" /files/usr/local/bin && cp -R /source/vdi_agent "/files$site" \
 && python3 -m compileall -q -s /files -p / --invalidation-mode unchecked-hash /files/opt \
 && printf '#!/opt/vdi-agent/bin/python -I\nfrom vdi_agent.__main__ import main\nmain()\n' >/files/usr/local/bin/vdi-agent \
 && chmod +x /files/usr/local/bin/vdi-agent && chmod -R u=rwX,go=rX /files

FROM ${BASE} AS full-files
COPY common/ full/ /files/
RUN chmod -R u=rwX,go=rX /files

FROM display AS full
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      thunar xfce4-panel xfce4-session xfce4-settings xfce4-terminal xfce4-whiskermenu-plugin \
      xfdesktop4 xfwm4 xfce4-appfinder wmctrl mousepad firefox-esr \
      elementary-xfce-icon-theme greybird-gtk-theme librsvg2-common \
      fonts-inter-variable fonts-liberation fonts-noto-color-emoji fonts-wqy-microhei \
      ca-certificates curl less nano unzip xdg-user-dirs xdg-utils \
      git openssh-client openssh-server rsync python3-pip python3-venv \
      pulseaudio pulseaudio-utils libopus0 x11-xserver-utils xfconf \
      libx11-6 libx11-xcb1 libxcb1 libxcb-shm0 libxdamage1 libyuv0 \
 && apt-get clean && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_*
COPY --from=agent-libraries /opt/vdi-agent /opt/vdi-agent
COPY --from=agent-source /files/ /
COPY --from=full-files /files/ /
ENV HOME=/home/user DISPLAY=:1 LANG=C.UTF-8 SHELL=/bin/bash
USER 1000:1000
EXPOSE 5901 5902
ENTRYPOINT ["/usr/local/bin/start-desktop"]
