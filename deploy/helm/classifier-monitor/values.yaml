# docs/recipes/deploy.md has examples.

# lone: one pod. paired: two, each complete. cluster: `workers` pods that share the work.
# For paired, the config needs `group_id: ${POD_NAME:-classifier-monitor}` under `kafka`.
# For cluster, it needs `cluster.shards`.
mode: lone
workers: 3

# The text of three files. Give them with --set-file: the monitor's config, and what
# `monitor generate rules` and `monitor generate dashboard` print for it.
# Without a config, the chart uses the shipped config.yaml and its rules and dashboard.
config: ""
rules: ""
dashboard: ""

# Build deploy/Dockerfile, and push it where your cluster can pull it.
image:
  repository: classifier-monitor
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# For ${NAME} in the config. POD_NAME is always set.
env:
  KAFKA_BOOTSTRAP_SERVERS: kafka:9092
# The same from Secrets, like  KAFKA_PASSWORD: {name: kafka-login, key: password}
secretEnv: {}
# Names of Secrets. Each key becomes the file /etc/secrets/NAME/KEY.
secretMounts: []

# More arguments for `monitor run`, like [--accept-changes, fraud]. Such a flag acts once, and may
# stay. To use it again, spell it anew: [--accept-changes, fraud@2].
# To reset a cluster, upgrade with workers=0, then with the usual values and --reset-task.
extraArgs: []

# Each pod's volume. Kubernetes does not let an upgrade change these.
# To get more room, grow the claim itself. Claims outlast `helm uninstall`.
storage:
  size: 20Gi
  className: ""  # the cluster's default

resources:
  requests: {cpu: "1", memory: 1Gi}
  limits: {cpu: "2", memory: 2Gi}

# With /-/healthy, a rollout does not wait for a pod to catch up, and may replace the only ready one.
readinessPath: /-/ready

# These two need the Prometheus Operator. `labels` are for your Prometheus's selectors.
# With the ServiceMonitor, a release's rules see only its own namespace.
serviceMonitor:
  enabled: true
  labels: {}
  interval: 15s
  tlsConfig: {}  # needed with http.tls, like  ca: {secret: {name: monitor-tls, key: ca.crt}}
  basicAuthSecret: ""  # needed with http.basic_auth: a Secret with `username` and `password`
prometheusRule:
  enabled: true
  labels: {}

# For the sidecar that loads dashboards into Grafana.
dashboardConfigMap:
  enabled: true
  labels:
    grafana_dashboard: "1"

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
serviceAccountName: ""
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}  # by default, pods prefer different nodes
