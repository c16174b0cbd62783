# Replaces the name of the chart's objects, which is otherwise made from the release's name.
fullnameOverride: ""
# Labels for every object of the chart.
commonLabels: {}

image:
  # Where you pushed the image of the operator and the gateway. scripts/push-images.sh builds and pushes it.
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
  # How many desktops one user may run at once, across namespaces. Further ones wait. 0 is no limit.
  maxRunningPerUser: 0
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

gateway:
  # Run the portal, the API and the way into desktops.
  enabled: true
  # All of them serve, and none keeps state.
  replicas: 2
  # Where browsers reach it, such as https://vdi.example.com. Each session's status.url starts with it.
  # Empty leaves the port-forward of "kubectl vdi connect".
  url: ""
  # Each HTTP desktop gets a host name under this domain, such as desktops.example.com. VNC desktops need none.
  desktopDomain: ""
  # Where the portal creates sessions. Empty is watchNamespaces or, if that is empty too, "default".
  sessionNamespaces: []
  # How long a sign-in lasts, up to 30 days.
  signInSeconds: 43200
  # Ping a websocket that has been silent for this long. Keep it below your proxy's idle timeout.
  pingSeconds: 20
  # The gateway creates no session for someone who has this many.
  maxSessionsPerUser: 10
  # Open connections to desktops, on each replica.
  maxConnectionsPerUser: 128
  # Claims and prefixes must be those of the API server, so that both know a person by the same name.
  oidc:
    # The identity provider. Empty leaves the tickets of "kubectl vdi connect" as the only way to sign in.
    issuerUrl: ""
    # Register the client with the redirect address <url>/auth/callback.
    clientId: ""
    # A Secret in the release's namespace. A public client needs none.
    clientSecret: {name: "", key: client-secret}
    # Separated by spaces. Add the one that gives groups, if your provider has one.
    scopes: openid email profile
    # The claim that holds the user's name.
    usernameClaim: sub
    # Empty is "<issuerUrl>#", or none if the claim is email. "-" is none.
    usernamePrefix: ""
    # The claim that lists groups. Empty gives people no groups.
    groupsClaim: ""
    # Put before each group's name.
    groupsPrefix: ""
    # A ConfigMap in the release's namespace with the provider's CA, if that is not a public one.
    caConfigMap: {name: "", key: ca.crt}
  service:
    # ClusterIP, NodePort or LoadBalancer. The gateway speaks plain HTTP, so something before it must add TLS.
    type: ClusterIP
    # Annotations for the Service.
    annotations: {}
  ingress:
    # Route the host of url, and *.<desktopDomain>, to the gateway.
    enabled: false
    # Empty is the cluster's default IngressClass.
    className: ""
    # For your controller or cert-manager.
    annotations: {}
    # A Secret with one certificate for both names. Empty is the controller's default certificate.
    tlsSecretName: ""
  httpRoute:
    # The same for the Gateway API. TLS is set on the parent's listeners.
    enabled: false
    # As in an HTTPRoute: [{name: public, namespace: gateways, sectionName: https}].
    parentRefs: []
    # Annotations for the route.
    annotations: {}
    # The longest request, such as 1h. 0s is no limit. Empty is the controller's own.
    requestTimeout: ""
  # Who may port-forward to the gateway, as subjects of a RoleBinding. That reaches every Pod in the release's
  # namespace, the operator's too.
  tunnelSubjects: []
  # debug, info, warning or error.
  logLevel: info
  # json or text.
  logFormat: json
  # Requests and limits of the container.
  resources:
    requests: {cpu: 100m, memory: 192Mi}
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

hibernation:
  # Experimental. Run a privileged agent that checkpoints desktops. Its nodes need the set-up of docs/hibernation.md.
  enabled: false
  # Where the agent runs. It must exist, allow privileged Pods, and hold the imagePullSecrets.
  namespace: kube-system
  # The folder for checkpoints on each node. Nodes that mount one filesystem there share them.
  store: /var/lib/vdi-hibernation/checkpoints
  # debug, info, warning or error.
  logLevel: info
  # json or text.
  logFormat: json
  # Requests and limits of the container. CRIU runs outside them.
  resources:
    requests: {cpu: 10m, memory: 128Mi}
    limits: {memory: 256Mi}
  # The Pods' PriorityClass. Only an agent can thaw a desktop, so it must not be evicted.
  priorityClassName: system-node-critical
  # The nodes that are set up for it, as in a Pod.
  nodeSelector: {kubernetes.io/os: linux}
  # As in a Pod.
  tolerations: []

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
    podTemplate:
      spec:
        containers:
          # Quicker than the default probe. It is in images/desktop: for another image, set podTemplate to null.
          - {name: desktop, startupProbe: {exec: {command: [wait-for-display]}, timeoutSeconds: 30}}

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
  # namespace may write everyone's, from any template, and can enter their desktops with a forged ticket.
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
