apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gate
  namespace: gate
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: gate}
