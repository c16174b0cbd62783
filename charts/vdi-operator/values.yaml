# Replaces the name of the chart's objects, which is otherwise made from the release's name.
fullnameOverride: ""
# Labels for every object of the chart.
commonLabels: {}

image:
  # Where you pushed the operator's image. scripts/push-images.sh builds and pushes it.
  repository: localhost/vdi-operator
  # Empty is the chart's appVersion.
  tag: ""
  # sha256:..., to pin the image. It wins over the tag.
  digest: ""
  # Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent
# Secrets in the release's namespace with which to pull that image: [{name: registry}].
imagePullSecrets: []

# The namespaces whose sessions are run. They must exist. Empty is every namespace.
watchNamespaces: []

operator:
  # One leads and the others stand by. With 0, desktops keep running and nothing starts or stops.
  replicas: 2
  # debug, info, warning or error.
  logLevel: info
  # json or text.
  logFormat: json
  # Requests and limits of the container.
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 512Mi}
  # More environment variables, as in a container.
  extraEnv: []
  # More labels for the Pods.
  podLabels: {}
  # Annotations for the Pods.
  podAnnotations: {}
  # The Pods' security context. The image runs as a user other than root.
  podSecurityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  # The container's security context.
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
  # The Pods' PriorityClass.
  priorityClassName: ""
  # As in a Pod.
  nodeSelector: {kubernetes.io/os: linux}
  # As in a Pod.
  tolerations: []
  # As in a Pod.
  affinity: {}
  # As in a Pod. Empty spreads the replicas over nodes where it can.
  topologySpreadConstraints: []
  podDisruptionBudget:
    # Keep a drain from taking every replica at once.
    enabled: true
    # A number or a percentage.
    maxUnavailable: 1

crds:
  # Install and upgrade the CRDs. Helm never deletes them. Turn off where something else installs them.
  enabled: true

defaultTemplate:
  # Install a VDITemplate. Helm never deletes it, because sessions may still name it.
  enabled: true
  # What a session gives as spec.template.
  name: xfce
  image:
    # Where you pushed the desktop's image.
    repository: localhost/vdi-desktop
    # Empty is the chart's appVersion.
    tag: ""
    # sha256:..., to pin the image. It wins over the tag.
    digest: ""
  # Any field of a VDITemplate's spec but image.
  spec:
    displayName: Linux desktop
    description: Debian with XFCE, a terminal, a file manager and Firefox.
    resources:
      default: {cpu: 2, memory: 2Gi}
      max: {cpu: 4, memory: 16Gi, gpu: 0}
    persistence: {defaultSize: 10Gi, maxSize: 100Gi}

rbac:
  # Add rights on sessions to the built-in roles view, edit and admin.
  aggregate: true
  # The templates that the self-service role may use. "*" is all of them.
  userTemplates: ["*"]
  # Who may read templates, as subjects of a ClusterRoleBinding.
  templateReaders:
    - {kind: Group, name: "system:authenticated"}

admissionPolicy:
  # Confine people to their own sessions and permitted templates. Without it, whoever may write sessions in a
  # namespace may write everyone's, from any template.
  enabled: true

monitoring:
  serviceMonitor:
    # Have the Prometheus Operator scrape the operator.
    enabled: false
    # How often. Empty is Prometheus's own interval.
    interval: ""
    # Labels by which your Prometheus selects it.
    labels: {}
  prometheusRule:
    # Install the alerts for the Prometheus Operator.
    enabled: false
    # Labels by which your Prometheus selects it.
    labels: {}
  dashboard:
    # Install the Grafana dashboard as a ConfigMap.
    enabled: false
    # Labels by which Grafana's sidecar finds it.
    labels: {grafana_dashboard: "1"}
