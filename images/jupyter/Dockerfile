# JupyterLab with a Python kernel. It has the port, user, home and JUPYTER_TOKEN of the Jupyter Docker Stacks,
# so config/templates/jupyterlab.yaml fits both. Behind a proxy that inspects TLS, add `--secret id=ca,src=BUNDLE`.
ARG BASE=docker.io/library/debian:trixie-slim

FROM ${BASE}
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ca-certificates python3-venv tini \
 && apt-get clean && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 1000 --create-home --shell /bin/bash jovyan \
 && python3 -m venv /opt/jupyter
ENV PATH=/opt/jupyter/bin:$PATH
COPY requirements.txt /opt/jupyter/
# The import compiles what a start needs, in a fraction of the time that compiling everything takes.
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi \
 && pip install --no-cache-dir --no-compile --disable-pip-version-check --require-hashes --only-binary :all: \
      --requirement /opt/jupyter/requirements.txt \
 && python -c "import jupyterlab.labapp, ipykernel.kernelapp, ipykernel.debugger"
ENV HOME=/home/jovyan LANG=C.UTF-8 SHELL=/bin/bash
USER 1000:1000
WORKDIR /home/jovyan
EXPOSE 8888
ENTRYPOINT ["tini", "-g", "--"]
CMD ["jupyter", "lab", "--ip=0.0.0.0", "--no-browser"]
