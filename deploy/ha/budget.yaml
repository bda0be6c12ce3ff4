apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: neutron-operator
spec:
  minAvailable: 1
  # A replica that is not ready must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: neutron-operator}
