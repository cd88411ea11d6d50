# docs/deploy.md walks through an installation.

image:
  # Required. No image is published, so build deploy/Dockerfile and push it to a registry of yours.
  repository: ""
  # By default the chart's appVersion. A digest takes the tag's place.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2

# These three name a key of a Secret that you make. The chart stores no secret.
secretKey:
  secret: floegate
  key: secret-key
adminToken:
  # Without it, only those with an `admin` grant can use the admin API.
  enabled: true
  secret: floegate
  key: admin-token
database:
  # Or sqlite, which needs `replicas: 1` and `persistence`.
  type: postgresql
  secret: floegate
  key: database-url

# The data folder, for SQLite and for the files of `local` remotes. Without it the folder is read-only.
persistence:
  enabled: false
  # A claim of yours. Several replicas need one, and it must be ReadWriteMany.
  existingClaim: ""
  size: 20Gi
  storageClass: ""

# The flags of `floegate serve`; see docs/configuration.md. An empty one keeps its default.
gateway:
  # By default https://<ingress.host>.
  publicUrl: ""
  trustedProxies: []
  allowHttp: []
  tokenLifetime: ""
  surveyInterval: ""
  auditRetention: ""
  requestsPerSecond: 0
  otlpEndpoint: ""
  log: ""
  logFormat: ""
  cacheMib: 256
  # A pod stays ready for this long without the database, since it serves reads for as long.
  databaseGraceSeconds: 30
  # Longer than your balancer takes to drop a pod. The termination grace is this plus 40 s.
  drainDelaySeconds: 10

# The secrets folder, from which settings take {file: NAME}. Changes arrive without a restart.
secretFiles:
  # Names of Secrets. Each of their keys becomes a file.
  secrets: []
  # Tokens of the pod's service account for `workload` logins, as in `entra: api://AzureADTokenExchange`:
  # the file's name, and the token's audience.
  tokens: {}

serviceAccount:
  create: true
  # By default the release's full name.
  name: ""
  # Such as eks.amazonaws.com/role-arn.
  annotations: {}

# A file for `floegate apply`, which a Job applies after each install, upgrade and rollback.
# Its secrets must be {file: NAME}, or {env: NAME} from `apply.secrets`.
settings: {}
apply:
  # Deletes what `settings` does not name.
  prune: false
  # Names of Secrets. Each of their keys becomes a variable of the Job.
  secrets: []
  # By default the Service's address. With `tls`, the certificate must be for this host.
  url: ""

# TLS at the pods themselves.
tls:
  # A Secret of the type kubernetes.io/tls. A renewed certificate needs no restart.
  secret: ""
  # Its key with the CA that the Job and Prometheus trust. Leave it empty for a public CA.
  caKey: ca.crt

service:
  # Other types need `tls`, and show /metrics to whoever reaches them.
  type: ClusterIP
  port: 8181
  # Listens on IPv6 too, as a cluster without IPv4 needs.
  ipv6: false
  annotations: {}

# It never routes /metrics or the probes.
ingress:
  enabled: false
  host: ""
  className: ""
  # Leave it empty if the controller has the certificate.
  tlsSecret: ""
  # Also routes the admin API and the console.
  admin: true
  annotations: {}

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  prometheusRule: false
  # A ConfigMap with the label grafana_dashboard, for Grafana's sidecar.
  dashboard: false
  # By which your Prometheus selects the first two.
  labels: {}

# The benchmark's worst peak is about 700 MB, with the default cache.
resources:
  requests:
    cpu: 500m
    memory: 512Mi
  limits:
    memory: 1Gi

# For more than one replica.
disruptionBudget:
  maxUnavailable: 1
# The node labels over which replicas spread, where they can.
spreadOver:
  - topology.kubernetes.io/zone
  - kubernetes.io/hostname

# On OpenShift, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault

podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# Further variables in Kubernetes' form, such as OTEL_TRACES_SAMPLER.
extraEnv: []
