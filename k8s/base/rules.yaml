# Rules for the RateLimitService (docs/rls.md). The Istio gateway sends one
# descriptor: the tier and the client that ext_authz found.
domain: gateway
descriptors:
  - key: tier
    value: free
    descriptors:
      - key: client
        rate_limit: {unit: day, requests_per_unit: 10000}
