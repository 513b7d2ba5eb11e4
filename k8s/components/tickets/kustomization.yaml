# What the idempotency and llm components share. It needs the istio component.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - envoyfilter.yaml
