# Pod Security level: restricted
# Build images/selkies, push it, and put its name in `image`. docs/http-desktops.md says how it was tested.
apiVersion: vdi-operator.dev/v1alpha1
kind: VDITemplate
metadata:
  name: selkies
spec:
  image: registry.example.com/team/vdi-selkies:v1
  displayName: XFCE (Selkies)
  description: A desktop streamed as video.
  display:
    protocol: HTTP
    port: 8080
    auth: {type: Basic, username: user, secretEnv: SELKIES_BASIC_AUTH_PASSWORD}
  env:
    - {name: SELKIES_BASIC_AUTH_USER, value: user}
    # Selkies listens only on loopback unless it is given an address.
    - {name: SELKIES_ADDR, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
  resources:
    default: {cpu: 2, memory: 2Gi}
