# Idempotency-Key at Istio's gateway. It needs the istio and tickets components.
# Give the gateway its GATE_MESH_KEY first (docs/deploying.md): without one, Envoy
# refuses the script and the whole listener with it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - envoyfilter.yaml
