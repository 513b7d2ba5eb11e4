# Gate in front of everything that enters by Istio's ingress gateway, as istioctl
# installs it: namespace istio-system, label istio=ingressgateway.
# Install mesh.yaml first.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - authorization.yaml
  - access.yaml
  - ratelimit.yaml
  - refusals.yaml

configMapGenerator:
  # Istio's provider cannot send a key. access.yaml guards the port instead.
  - name: gate-settings
    namespace: gate
    behavior: merge
    literals: [GRPC_AUTH=none]

patches:
  - path: sidecar.yaml
  - target: {kind: NetworkPolicy, name: gate}
    patch: |
      - {op: test, path: /spec/ingress/0/ports/0/port, value: 8081}
      - op: replace
        path: /spec/ingress/0/from
        value:
          - namespaceSelector:
              matchLabels: {kubernetes.io/metadata.name: istio-system}
            podSelector:
              matchLabels: {istio: ingressgateway}
