# The release's name is the name of everything that the chart makes.

# Your operator prints these three with --helm-values.
crds: []
rules:
  operator: []
  secrets: []
  view: []
  edit: []
# Environment variables that are no secret, such as REARM_ARCHIVE. Put the others into the Secret RELEASE-credentials.
settings: {}

# Required, with its tag.
image: ""
imagePullSecrets: []
# One is a StatefulSet, whose store is on a volume. More are a Deployment, whose stores go with their pods.
replicas: 1
store:
  size: 2Gi
  # The cluster's default, unless it is named.
  storageClassName: ""
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 1Gi}

# Lets the operator read and protect Secrets in every namespace. Without it, bind the role RELEASE-secrets yourself.
bindSecretsRole: false
# More rules for the operator's ClusterRole.
extraRules: []
# For a cloud's workload identity.
serviceAccountAnnotations: {}

# Each of these goes into the pod as it is.
args: []
env: []
volumes: []
volumeMounts: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# On OpenShift, set runAsUser, runAsGroup and fsGroup to null, so that the namespace chooses them.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
