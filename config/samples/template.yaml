apiVersion: vdi-operator.dev/v1alpha1
kind: VDITemplate
metadata:
  name: xfce
spec:
  image: localhost/vdi-desktop:dev # built from images/desktop
  agent: {enabled: true} # files, ssh, sound and video
  displayName: Linux desktop
  description: Debian with XFCE, a terminal, a file manager and Firefox.
  resources:
    default: {cpu: 2, memory: 2Gi}
    max: {cpu: 4, memory: 16Gi, gpu: 0}
  persistence:
    defaultSize: 10Gi
    maxSize: 100Gi
  lifecycle:
    startTimeout: 10m
  podTemplate:
    spec:
      containers:
        # This probe notices a started desktop sooner than the default one. Only images built from
        # images/desktop have its command, so remove it for any other image.
        - {name: desktop, startupProbe: {exec: {command: [wait-for-display]}, timeoutSeconds: 30}}
