# The image of the `vdi` command. Behind a proxy that inspects TLS, add `--secret id=ca,src=BUNDLE`.
# Our own code is the last layer, so that editing it rebuilds in seconds.
ARG BASE=docker.io/library/debian:trixie-slim

FROM ${BASE} AS python
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ca-certificates python3 restic tini \
 && apt-get clean && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 65532 --no-log-init --no-create-home --home-dir /nonexistent --shell /usr/sbin/nologin \
      --key UID_MAX=65532 --key GID_MAX=65532 --user-group vdi

# Unpacked, because installing the package would bring Node.js and websockify. Without noVNC
# (--build-arg NOVNC=false) everything works but the viewer of VNC desktops, which says what is missing.
FROM python AS novnc
ARG NOVNC=true
WORKDIR /tmp/package
RUN mkdir /novnc \
 && if [ "$NOVNC" != false ]; then \
      apt-get update && apt-get download novnc && dpkg-deb --extract novnc_*.deb . \
   && cp -RL usr/share/novnc/core usr/share/novnc/vendor usr/share/doc/novnc/copyright /novnc \
   && apt-get clean && rm -rf /var/lib/apt/lists/*; \
    fi

FROM python AS dependencies
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends python3-venv \
 && apt-get clean && rm -rf /var/lib/apt/lists/* \
 && python3 -m venv /opt/build \
 && python3 -m venv --without-pip /opt/vdi
ENV PATH=/opt/build/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_COMPILE=1
COPY requirements/build.txt requirements/runtime.txt /requirements/
# The root is read-only at run time, so whatever is not compiled here is compiled at every start.
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi \
 && pip install --require-hashes --only-binary :all: --requirement /requirements/build.txt \
 && pip --python /opt/vdi/bin/python install --require-hashes --only-binary :all: \
      --requirement /requirements/runtime.txt \
 && python -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/vdi/lib

FROM dependencies AS package
COPY pyproject.toml LICENSE /source/
COPY operator/vdi_operator /source/operator/vdi_operator
# A release passes its version. Otherwise the checkout's stays.
ARG VERSION=
# The wheel's metadata wants a README, but a change to the real one is no reason for a new image.
RUN touch /source/README.md \
 && if [ -n "$VERSION" ]; then \
      sed -i "s/^__version__ = .*/__version__ = \"$VERSION\"/" /source/operator/vdi_operator/__init__.py; \
    fi \
 && pip wheel --no-index --no-deps --no-build-isolation --wheel-dir /wheels /source \
 && pip --python /opt/vdi/bin/python install --no-index --no-deps --no-warn-script-location \
      --root /staged /wheels/*.whl \
 && python -m compileall -q -s /staged -p / --invalidation-mode unchecked-hash /staged/opt/vdi/lib

FROM python AS operator
COPY --from=novnc /novnc /usr/share/novnc
COPY --from=dependencies /opt/vdi /opt/vdi
COPY --from=package /staged/opt/vdi /opt/vdi
ENV PATH=/opt/vdi/bin:$PATH PYTHONUNBUFFERED=1
USER 65532:65532
# As process 1, Python would ignore a SIGTERM that came before its handlers were in place.
ENTRYPOINT ["tini", "--", "vdi"]
CMD ["operator"]
