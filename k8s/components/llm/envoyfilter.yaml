# envoy/llm.yaml as patches. In your VirtualService, give the name gate-llm to
# each route for which Gate's policy has a tokenQuota.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: gate-llm
  namespace: istio-system
  labels: {gate-part: gateway}
spec:
  priority: 40
  workloadSelector:
    labels: {istio: ingressgateway}
  configPatches:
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
          name: gate.json_usage
          disabled: true # but for the routes below, since it buffers answers
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.json_to_metadata.v3.JsonToMetadata
            # copy of envoy/llm.yaml: response_rules:
            response_rules:
              # The default does not match "application/json; charset=utf-8".
              allow_content_types_regex: {regex: '(?i)application/json\s*(;.*)?'}
              rules:
                # OpenAI's chat, completions and embeddings
                - {selectors: [{key: usage}, {key: prompt_tokens}], on_present: {metadata_namespace: gate.usage, key: input}}
                - {selectors: [{key: usage}, {key: completion_tokens}], on_present: {metadata_namespace: gate.usage, key: output}}
                - {selectors: [{key: usage}, {key: total_tokens}], on_present: {metadata_namespace: gate.usage, key: total}}
                # Anthropic's messages, and OpenAI's responses
                - {selectors: [{key: usage}, {key: input_tokens}], on_present: {metadata_namespace: gate.usage, key: other_input}}
                - {selectors: [{key: usage}, {key: output_tokens}], on_present: {metadata_namespace: gate.usage, key: other_output}}
                - {selectors: [{key: usage}, {key: cache_creation_input_tokens}], on_present: {metadata_namespace: gate.usage, key: other_cache_write}}
                - {selectors: [{key: usage}, {key: cache_read_input_tokens}], on_present: {metadata_namespace: gate.usage, key: other_cache_read}}
            # end of copy

    # Istio's proxy is built without sse_to_metadata, so a script reads streams.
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
          name: gate.stream_usage
          disabled: true
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
            default_source_code:
              inline_string: |
                local figures = {
                  prompt_tokens = "input", input_tokens = "input", completion_tokens = "output", output_tokens = "output",
                  cache_creation_input_tokens = "cache_write", cache_read_input_tokens = "cache_read", total_tokens = "total",
                }
                local longest = 4 * 1024 * 1024 -- a longer line is skipped

                -- The inside of an object that is directly inside another. A search for the
                -- name would also find one in a tool's schema, which the caller wrote.
                local function member(inside, name)
                  for before, object in ((inside or "") .. "{}"):gmatch("([^{]*)(%b{})") do
                    if before:match('"([%w_]+)"%s*:%s*$') == name then
                      return object:sub(2, -2)
                    end
                  end
                end

                local function read(handle, line)
                  if line:sub(1, 5) ~= "data:" or not line:find('"usage"', 1, true) then
                    return
                  end
                  -- With strings emptied of braces and escapes, braces are the structure.
                  local plain = line:gsub("\\.", "_"):gsub('"[^"]*"', function(text) return text:find("[{}]") and '""' end)
                  local event = (plain:match("^data:%s*(%b{})") or "{}"):sub(2, -2)
                  local opening = member(member(event, "message"), "usage") -- Anthropic's, whose output is a placeholder
                  local usage = opening or member(event, "usage") or member(member(event, "response"), "usage") or ""
                  for name, count in usage:gsub("%b{}", ""):gmatch('"([%w_]+)"%s*:%s*(%d+)') do
                    if figures[name] and not (opening and figures[name] == "output") then
                      -- Counts only grow, so a later 0 must not erase one.
                      local metadata = handle:streamInfo():dynamicMetadata()
                      local earlier = (metadata:get("gate.usage") or {})[figures[name]] or 0
                      metadata:set("gate.usage", figures[name], math.max(earlier, tonumber(count)))
                    end
                  end
                end

                function envoy_on_response(handle)
                  if not (handle:headers():get("content-type") or ""):lower():find("^text/event%-stream") then
                    return
                  end
                  local pieces, size = {}, 0
                  for chunk in handle:bodyChunks() do
                    for piece, ending in chunk:getBytes(0, chunk:length()):gmatch("([^\r\n]*)([\r\n]?)") do
                      size = size + #piece
                      if size <= longest then
                        pieces[#pieces + 1] = piece
                      end
                      if ending ~= "" then
                        read(handle, size <= longest and table.concat(pieces) or "")
                        pieces, size = {}, 0
                      end
                    end
                  end
                end

    - applyTo: HTTP_ROUTE
      match:
        context: GATEWAY
        routeConfiguration:
          vhost:
            route: {name: gate-llm}
      patch:
        operation: MERGE
        value:
          route:
            # Istio retries by default. Only a call that never connected is safe to repeat.
            retry_policy: {retry_on: connect-failure}
          # Envoy finds no usage in a compressed answer.
          request_headers_to_remove: [accept-encoding]
          # A JSON answer is buffered whole, and the client gets 500 for one above this.
          request_body_buffer_limit: 15728640
          typed_per_filter_config:
            # This only turns a filter on. Envoy would take `config: {}`, but istiod wants a type.
            gate.json_usage: &enabled
              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
              is_optional: true
              config: {"@type": type.googleapis.com/google.protobuf.Struct, value: {}}
            gate.stream_usage: *enabled
            envoy.filters.http.ext_authz:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
              check_settings:
                # copy of envoy/llm.yaml: with_request_body:
                with_request_body: {max_request_bytes: 15728640, pack_as_bytes: true}
                # end of copy
