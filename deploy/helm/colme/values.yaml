# Build it from the repository's Dockerfile, and push it to where your cluster can pull it.
image: colme:local
imagePullPolicy: IfNotPresent

# The settings of the run, named as the flags of `colme coordinator`. With `live: true` it is a
# live fleet, and otherwise an experiment.
settings: {}

# Each entry becomes a StatefulSet. As in a fleet file, it has a `name` and flags of `colme node`,
# such as `input` and `output`, and in a live run it is a gateway unless it has `agents`. It may
# also have:
#   replicas    That many nodes, named NAME-0, NAME-1 and so on. Without it, one named NAME.
#   secret      A Secret of yours. Flags that name a file, such as mqtt-password-file, name its keys.
#   resources   In place of those below.
nodes:
  - name: node
    replicas: 4
    agents: 4

# The text of files that settings such as `data`, `graph` and `plugin` name, up to 1 MB in all:
#   --set-file 'files.readings\.csv=readings.csv' --set settings.data=readings.csv
# Nodes get only the plugins.
files: {}

# For larger data: a PersistentVolumeClaim of yours, which the coordinator reads under /data.
dataClaim: ""

credentials:
  # A Secret of yours with the files of `colme certs`. Without one, the chart makes a token and a
  # certificate once, and looks them up at each upgrade. Tools that use `helm template`, such as
  # Argo CD, cannot look anything up, and need this.
  secret: ""
  # Further names for the chart's certificate, and how long it lasts.
  hosts: []
  days: 825

# The volume of each Pod. Kubernetes does not let an upgrade change these.
storage:
  size: 1Gi
  className: ""

resources:
  requests: {cpu: 100m, memory: 256Mi}

coordinator:
  resources: {}

# For every Pod: affinity, imagePullSecrets, nodeSelector, priorityClassName, tolerations and
# topologySpreadConstraints.
pod: {}

logFormat: text
logLevel: info
