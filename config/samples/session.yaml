apiVersion: vdi-operator.dev/v1alpha1
kind: VDISession
metadata:
  name: alice
spec:
  user: alice@example.com
  template: xfce
  timeZone: Europe/Berlin
  persistence:
    size: 5Gi
