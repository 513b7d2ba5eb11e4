# LLM token budgets at Istio's gateway. It needs the istio and tickets components.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - envoyfilter.yaml
