apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: gate
  namespace: gate
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: gate}
  minReplicas: 3
  # A key has 16 leases at most, and a replica holds two while it renews one.
  maxReplicas: 8
  metrics:
    - type: ContainerResource
      containerResource:
        name: cpu
        container: gate
        target: {type: Utilization, averageUtilization: 70}
  behavior:
    scaleDown:
      policies: [{type: Pods, value: 1, periodSeconds: 60}]
