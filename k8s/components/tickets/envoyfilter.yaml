# Lets a route send Gate its requests' exact bodies, and tells Gate how each request
# with a ticket ended, even if its client hung up. Other requests make no such call.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: gate-tickets
  namespace: istio-system
  labels: {gate-part: gateway}
spec:
  priority: 20
  workloadSelector:
    labels: {istio: ingressgateway}
  configPatches:
    # Envoy ignores a route's pack_as_bytes, so it is set here. The last patch turns
    # buffering off again, for all routes that do not ask for it.
    - applyTo: HTTP_FILTER
      match:
        context: GATEWAY
        listener:
          filterChain:
            filter:
              name: envoy.filters.network.http_connection_manager
              subFilter: {name: envoy.filters.http.ext_authz}
      patch:
        operation: MERGE
        value:
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
            with_request_body: {pack_as_bytes: true, max_request_bytes: 1, allow_partial_message: true}

    - applyTo: HTTP_FILTER
      match:
        context: GATEWAY
        listener:
          filterChain:
            filter:
              name: envoy.filters.network.http_connection_manager
              subFilter: {name: envoy.filters.http.router}
      patch:
        operation: INSERT_BEFORE
        value:
          name: gate.report
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
            domain: gate.report
            rate_limit_service:
              transport_api_version: V3
              grpc_service:
                envoy_grpc:
                  cluster_name: outbound|8081||gate.gate.svc.cluster.local
                  authority: gate.gate.svc.cluster.local
            timeout: 10s # no client waits for it

    - applyTo: VIRTUAL_HOST
      match: {context: GATEWAY}
      patch:
        operation: MERGE
        value:
          typed_per_filter_config:
            envoy.filters.http.ext_authz:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
              check_settings: {disable_request_body_buffering: true}
            gate.report:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
              # copy of envoy/llm.yaml: rate_limits:
              rate_limits:
                - apply_on_stream_done: true
                  hits_addend: {format: "%UPSTREAM_REQUEST_ATTEMPT_COUNT%"}
                  actions:
                    - &ticket
                      metadata:
                        descriptor_key: ticket
                        metadata_key: {key: envoy.filters.http.ext_authz, path: [{key: ticket}]}
                    - generic_key: {descriptor_key: figure, descriptor_value: attempts}
                    - extension:
                        name: envoy.rate_limit_descriptors.expr
                        typed_config:
                          "@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                          descriptor_key: details
                          text: response.code_details
                - apply_on_stream_done: true
                  hits_addend: {format: "%RESPONSE_CODE%"}
                  actions: [*ticket, {generic_key: {descriptor_key: figure, descriptor_value: status}}]
                - apply_on_stream_done: true
                  hits_addend: {format: "%DYNAMIC_METADATA(gate.usage:input)%"}
                  actions: [*ticket, {generic_key: {descriptor_key: figure, descriptor_value: input}}]
                - apply_on_stream_done: true
                  hits_addend: {format: "%DYNAMIC_METADATA(gate.usage:output)%"}
                  actions: [*ticket, {generic_key: {descriptor_key: figure, descriptor_value: output}}]
                - apply_on_stream_done: true
                  hits_addend: {format: "%DYNAMIC_METADATA(gate.usage:total)%"}
                  actions: [*ticket, {generic_key: {descriptor_key: figure, descriptor_value: total}}]
                - apply_on_stream_done: true
                  hits_addend: {format: "%DYNAMIC_METADATA(gate.usage:cache_write)%"}
                  actions: [*ticket, {generic_key: {descriptor_key: figure, descriptor_value: cache_write}}]
                - apply_on_stream_done: true
                  hits_addend: {format: "%DYNAMIC_METADATA(gate.usage:cache_read)%"}
                  actions: [*ticket, {generic_key: {descriptor_key: figure, descriptor_value: cache_read}}]
                # Envoy keeps only a key's last value, so usage.input_tokens and its kin have keys
                # of their own, where a 0 erases nothing. Gate takes the larger of two figures.
                - apply_on_stream_done: true
                  hits_addend: {format: "%DYNAMIC_METADATA(gate.usage:other_input)%"}
                  actions: [*ticket, {generic_key: {descriptor_key: figure, descriptor_value: input}}]
                - apply_on_stream_done: true
                  hits_addend: {format: "%DYNAMIC_METADATA(gate.usage:other_output)%"}
                  actions: [*ticket, {generic_key: {descriptor_key: figure, descriptor_value: output}}]
                - apply_on_stream_done: true
                  hits_addend: {format: "%DYNAMIC_METADATA(gate.usage:other_cache_write)%"}
                  actions: [*ticket, {generic_key: {descriptor_key: figure, descriptor_value: cache_write}}]
                - apply_on_stream_done: true
                  hits_addend: {format: "%DYNAMIC_METADATA(gate.usage:other_cache_read)%"}
                  actions: [*ticket, {generic_key: {descriptor_key: figure, descriptor_value: cache_read}}]
              # end of copy
                # Whether the idempotency script has reported already.
                - apply_on_stream_done: true
                  actions:
                    - *ticket
                    - metadata:
                        descriptor_key: settled
                        metadata_key: {key: gate, path: [{key: settled}]}
                        default_value: "false"
