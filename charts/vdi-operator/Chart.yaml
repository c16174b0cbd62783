apiVersion: v2
name: vdi-operator
description: Linux desktops on Kubernetes, each with a home that is not lost.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [vdi, desktop, vnc, operator]
