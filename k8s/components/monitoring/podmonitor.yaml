apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: gate
  namespace: gate
spec:
  jobLabel: app.kubernetes.io/name # so job="gate"
  selector:
    matchLabels: {app.kubernetes.io/name: gate}
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
