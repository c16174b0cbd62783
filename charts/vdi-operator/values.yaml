# Overrides the name of the chart's objects, which is otherwise derived from the release's name.
fullnameOverride: ""
# Labels to add to every object of the chart.
commonLabels: {}

image:
  # The repository of the image that runs the operator and the gateway. scripts/push-images.sh builds and
  # pushes it.
  repository: localhost/vdi-operator
  # The image's tag. If empty, the chart's appVersion is used.
  tag: ""
  # A digest (sha256:...) that pins the image. If set, the tag is ignored.
  digest: ""
  # The image's pull policy: Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent
# Secrets in the release's namespace with which to pull the image, such as [{name: registry}].
imagePullSecrets: []

# The namespaces in which the operator runs sessions. They must exist. If empty, it watches all namespaces.
watchNamespaces: []

operator:
  # The number of operator replicas. One is the leader, and the others stand by. With 0, running desktops keep
  # running, but none starts or stops.
  replicas: 2
  # How many desktops one user may run at once, across all namespaces. Further sessions wait until one stops.
  # 0 means no limit.
  maxRunningPerUser: 0
  # The log level: debug, info, warning or error.
  logLevel: info
  # The log format: json or text.
  logFormat: json
  # The container's resource requests and limits.
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 512Mi}
  # Extra environment variables for the container, in the format of a container's env.
  extraEnv: []
  # Extra labels for the Pods.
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
  # The node selector of the Pods.
  nodeSelector: {kubernetes.io/os: linux}
  # The tolerations of the Pods.
  tolerations: []
  # The affinity rules of the Pods.
  affinity: {}
  # The topology spread constraints of the Pods. If empty, replicas are spread over nodes where possible.
  topologySpreadConstraints: []
  podDisruptionBudget:
    # Create a PodDisruptionBudget, so that draining nodes does not evict every replica at once.
    enabled: true
    # How many replicas may be unavailable during a drain, as a number or a percentage.
    maxUnavailable: 1

gateway:
  # Run the gateway, which serves the portal and the HTTP API, and proxies connections to desktops.
  enabled: true
  # The number of gateway replicas. All of them serve requests.
  replicas: 2
  # The gateway's public URL, such as https://vdi.example.com. Each session's status.url starts with it. If
  # empty, people reach the gateway only through the port-forward of "kubectl vdi connect".
  url: ""
  # Each HTTP desktop gets a host name under this domain, such as desktops.example.com. VNC desktops need none.
  desktopDomain: ""
  # The namespaces in which the portal creates sessions. If empty, it uses watchNamespaces or, if that is
  # empty too, "default".
  sessionNamespaces: []
  branding:
    # What the pages call this installation, such as "Physics Desktops".
    name: Desktops
    # The ConfigMap in the release's namespace that holds the logo, of up to 256 KiB. The key must end in .svg,
    # .png, .jpg or .jpeg. If the name is empty, the built-in logo is shown.
    logoConfigMap: {name: "", key: logo.svg}
    # Where the pages' "Help" link leads: a web address, or mailto: and an email address. If empty, there is none.
    supportUrl: ""
  # How many seconds a sign-in lasts. The maximum is 30 days.
  signInSeconds: 43200
  # The gateway pings a websocket that has been silent for this many seconds. Keep this below the idle timeout
  # of your proxy.
  pingSeconds: 20
  # Where the gateway asks whether a person may oversee or start desktops. RoleBindings: for the whole cluster,
  # and in the namespaces whose RoleBindings name the person. Reviews: in every namespace, which is slower, and
  # only needed if an authorizer besides RBAC gives rights in single namespaces.
  namespaceDiscovery: RoleBindings
  # The gateway refuses to create a session for a user who already has this many.
  maxSessionsPerUser: 10
  # How many connections to desktops one user may have open on each replica.
  maxConnectionsPerUser: 512
  # Sign-in with OpenID Connect. Use the same claims and prefixes as the Kubernetes API server does, so that
  # both know a person by the same name.
  oidc:
    # The issuer URL of the identity provider. If empty, "kubectl vdi connect" is the only way to sign in.
    issuerUrl: ""
    # The gateway's client ID. Register the client with the redirect URI <gateway.url>/auth/callback.
    clientId: ""
    # The Secret in the release's namespace that holds the client secret. A public client needs none.
    clientSecret: {name: "", key: client-secret}
    # The scopes to request, separated by spaces. If your provider has a scope for groups, add it.
    scopes: openid email profile
    # The claim that holds the user's name.
    usernameClaim: sub
    # The prefix of user names. If empty, it is "<issuerUrl>#", or nothing if usernameClaim is email. Set "-"
    # for no prefix.
    usernamePrefix: ""
    # The claim that lists the user's groups. If empty, the provider's groups are not used.
    groupsClaim: ""
    # The prefix of group names.
    groupsPrefix: ""
    # The ConfigMap in the release's namespace that holds the provider's CA certificate, if its CA is private.
    caConfigMap: {name: "", key: ca.crt}
    # Return to the portal after the provider's logout. First register <gateway.url>/ with the provider as a
    # post-logout redirect URI. If false, people stay on the provider's own page.
    postLogoutRedirect: false
  service:
    # The Service's type: ClusterIP, NodePort or LoadBalancer. The gateway serves plain HTTP, so a proxy in
    # front of it must terminate TLS.
    type: ClusterIP
    # Annotations for the Service.
    annotations: {}
  ingress:
    # Create an Ingress that routes the host of gateway.url, and *.<desktopDomain>, to the gateway.
    enabled: false
    # The IngressClass. If empty, the cluster's default is used.
    className: ""
    # Annotations for the Ingress, such as those of your ingress controller or cert-manager.
    annotations: {}
    # The Secret with one certificate for the host of gateway.url and *.<desktopDomain>. If empty, the ingress
    # controller's default certificate is used.
    tlsSecretName: ""
  httpRoute:
    # Create a Gateway API HTTPRoute for the same hosts as the Ingress. Configure TLS on the listeners of the
    # parent Gateway.
    enabled: false
    # The Gateways to attach the route to, such as [{name: public, namespace: gateways, sectionName: https}].
    parentRefs: []
    # Annotations for the HTTPRoute.
    annotations: {}
    # The route's request timeout, such as 1h. 0s means no limit. If empty, the controller's default applies.
    requestTimeout: ""
  # Who may port-forward to the gateway, as the subjects of a RoleBinding. They can then port-forward to every
  # Pod in the release's namespace, including the operator's.
  tunnelSubjects: []
  # The log level: debug, info, warning or error.
  logLevel: info
  # The log format: json or text.
  logFormat: json
  # The container's resource requests and limits.
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 512Mi}
  # Extra environment variables for the container, in the format of a container's env.
  extraEnv: []
  # Extra labels for the Pods.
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
  # The node selector of the Pods.
  nodeSelector: {kubernetes.io/os: linux}
  # The tolerations of the Pods.
  tolerations: []
  # The affinity rules of the Pods.
  affinity: {}
  # The topology spread constraints of the Pods. If empty, replicas are spread over nodes where possible.
  topologySpreadConstraints: []
  podDisruptionBudget:
    # Create a PodDisruptionBudget, so that draining nodes does not evict every replica at once.
    enabled: true
    # How many replicas may be unavailable during a drain, as a number or a percentage.
    maxUnavailable: 1

# A template's persistence.backup turns backups on. docs/backups.md explains them.
backups:
  # The Secrets in the release's namespace that templates name as their repositorySecret. The operator and the
  # gateway get the right to read these.
  repositorySecrets: [home-backups]
  # How many backups may run at once. As many restores may run beside them.
  maxJobs: 4
  # The resource requests and limits of each Job's container. They count towards the quota of the home's namespace.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: 1, memory: 1Gi}

hibernation:
  # Experimental. Run a privileged agent on each node to checkpoint desktops. Set the nodes up first, as
  # docs/hibernation.md describes.
  enabled: false
  # The namespace of the agent. It must exist, allow privileged Pods, and hold the imagePullSecrets.
  namespace: kube-system
  # The folder on each node that holds checkpoints. Nodes that mount the same filesystem there can restore
  # each other's checkpoints.
  store: /var/lib/vdi-hibernation/checkpoints
  # The log level: debug, info, warning or error.
  logLevel: info
  # The log format: json or text.
  logFormat: json
  # The container's resource requests and limits. CRIU runs outside the container, so they do not apply to it.
  resources:
    requests: {cpu: 10m, memory: 128Mi}
    limits: {memory: 256Mi}
  # The Pods' PriorityClass. Only the agent can thaw a frozen desktop, so it must not be evicted.
  priorityClassName: system-node-critical
  # The node selector of the Pods. Use it to select the nodes that are set up for hibernation.
  nodeSelector: {kubernetes.io/os: linux}
  # The tolerations of the Pods.
  tolerations: []

crds:
  # Install and upgrade the CRDs. Helm never deletes them. Turn this off if something else installs them.
  enabled: true

defaultTemplate:
  # Install a ready-made VDITemplate. Helm never deletes it, because sessions may still use it.
  enabled: true
  # The template's name, which sessions give as spec.template.
  name: xfce
  image:
    # The repository of the desktop image.
    repository: localhost/vdi-desktop
    # The image's tag. If empty, the chart's appVersion is used.
    tag: ""
    # A digest (sha256:...) that pins the image. If set, the tag is ignored.
    digest: ""
  # The template's spec. It takes any field of a VDITemplate's spec except image. The desktop agent is turned
  # on unless this sets agent, sets display, or restricts the clipboard.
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
          # This probe notices a started desktop sooner than the default one. Only images built from
          # images/desktop have its command, so set podTemplate to null for any other image.
          - {name: desktop, startupProbe: {exec: {command: [wait-for-display]}, timeoutSeconds: 30}}

rbac:
  # Add permissions for sessions to the built-in ClusterRoles view, edit and admin.
  aggregate: true
  # The names of the templates that the self-service role may use. "*" means all templates.
  userTemplates: ["*"]
  # Who may read templates, as subjects of a ClusterRoleBinding.
  templateReaders:
    - {kind: Group, name: "system:authenticated"}

admissionPolicy:
  # Install admission policies that confine people to their own sessions and to the templates that they may
  # use. Without them, anyone who may write sessions in a namespace can edit everyone's, use any template, and
  # enter other people's desktops with a forged ticket.
  enabled: true

monitoring:
  serviceMonitor:
    # Create a ServiceMonitor, so that the Prometheus Operator scrapes the operator's metrics.
    enabled: false
    # The scrape interval. If empty, Prometheus uses its default.
    interval: ""
    # The labels by which your Prometheus selects the ServiceMonitor.
    labels: {}
  prometheusRule:
    # Create a PrometheusRule with the operator's alerts.
    enabled: false
    # The labels by which your Prometheus selects the PrometheusRule.
    labels: {}
  dashboard:
    # Install the Grafana dashboard as a ConfigMap.
    enabled: false
    # The labels by which Grafana's sidecar finds the ConfigMap.
    labels: {grafana_dashboard: "1"}
