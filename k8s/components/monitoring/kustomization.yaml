# Scraping and alerts for the Prometheus Operator, and a dashboard for Grafana.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - podmonitor.yaml
  - alerts.yaml

configMapGenerator:
  - name: gate-grafana
    namespace: gate
    files: [gate.json=grafana.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"} # what Grafana's sidecar looks for
