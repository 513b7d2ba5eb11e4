# The rules that `gate dev` serves, and that the shipped Envoy configs ask about.
domain: example
descriptors:
  # One counter for everything under /limited.
  - key: path
    value: limited
    rate_limit: {unit: minute, requests_per_unit: 5}

  # With no value, each address has a counter of its own.
  - key: remote_address
    rate_limit: {unit: minute, requests_per_unit: 60000}

  # Each client, by the tier that ext_authz found for its key.
  - key: tier
    value: free
    descriptors:
      - key: client
        rate_limit: {unit: minute, requests_per_unit: 10}
  - key: tier
    descriptors:
      - key: client
        rate_limit: {unit: minute, requests_per_unit: 6000}
