# envoy/idempotency.yaml as patches. In your VirtualService, give the name
# gate-idempotency to each route for which Gate's policy asks for idempotency.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: gate-idempotency
  namespace: istio-system
  labels: {gate-part: gateway}
spec:
  priority: 30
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
          name: gate.settle
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
            # copy of envoy/idempotency.yaml: default_source_code:
            default_source_code:
              inline_string: |
                local mesh_key = os.getenv("GATE_MESH_KEY") or ""
                assert(mesh_key ~= "", "set GATE_MESH_KEY to an API key that has the mesh permission")
                local most = 350 * 1024 -- the largest answer that Gate stores

                local function settle(handle, fields)
                  local request = {
                    [":method"] = "POST", [":path"] = "/v1/gateway/settle", [":authority"] = "gate",
                    ["content-type"] = "application/json", ["x-api-key"] = mesh_key,
                  }
                  local status
                  for _ = 1, 2 do -- a report is safe to repeat, and the next replica may be well
                    status = handle:httpCall("outbound|8080||gate.gate.svc.cluster.local", request, "{" .. fields .. "}", 5000)[":status"]
                    if status == "200" or status == "409" then -- 409: it was settled before
                      return handle:streamInfo():dynamicMetadata():set("gate", "settled", "true")
                    end
                  end
                  handle:logWarn("Gate answered a ticket with " .. tostring(status))
                end

                function envoy_on_response(handle)
                  local headers = handle:headers()
                  local attempts, details = (headers:get("x-gate-ending") or ""):match("^(%d+) ([%w_{]+)")
                  headers:remove("x-gate-ending")
                  headers:remove("x-gate-ticket")
                  local ticket = (handle:streamInfo():dynamicMetadata():get("envoy.filters.http.ext_authz") or {}).ticket
                  if not ticket then
                    return
                  end
                  local fields = string.format('"ticket":"%s","statusCode":%s,"envoyAttempts":%s,"envoyDetails":"%s"',
                    ticket, headers:get(":status"), attempts or "null", details or "")
                  local length = tonumber(headers:get("content-length") or "")
                  if details ~= "via_upstream" or (length or 0) > most then
                    return settle(handle, fields)
                  end

                  local lines, chunks, size = {}, {}, 0
                  for name, value in pairs(headers) do
                    lines[#lines + 1] = name .. ": " .. value .. "\n"
                  end
                  if length then
                    -- This holds the answer until it is stored. On a larger one it would give the client 500.
                    local body = handle:body()
                    chunks[1] = body and body:getBytes(0, body:length())
                  else
                    for chunk in handle:bodyChunks() do
                      size = size + chunk:length()
                      if size <= most then
                        chunks[#chunks + 1] = chunk:getBytes(0, chunk:length())
                      end
                    end
                  end
                  if size <= most then
                    fields = fields .. ',"headersBase64":"' .. handle:base64Escape(table.concat(lines))
                      .. '","bodyBase64":"' .. handle:base64Escape(table.concat(chunks)) .. '"'
                  end
                  settle(handle, fields)
                end
            # end of copy

    # This tells the script the backend's 503 from Envoy's own. The script removes it.
    - applyTo: ROUTE_CONFIGURATION
      match: {context: GATEWAY}
      patch:
        operation: MERGE
        value:
          # copy of envoy/idempotency.yaml: response_headers_to_add:
          response_headers_to_add:
            - header: {key: x-gate-ending, value: "%UPSTREAM_REQUEST_ATTEMPT_COUNT% %RESPONSE_CODE_DETAILS%"}
              append_action: OVERWRITE_IF_EXISTS_OR_ADD
          # end of copy

    # Envoy's default. The script holds an answer of up to 350 KiB, and under a lower limit its client gets 500.
    - applyTo: LISTENER
      match: {context: GATEWAY}
      patch:
        operation: MERGE
        value:
          per_connection_buffer_limit_bytes: 1048576

    # Only these routes buffer requests, so uploads and streams on others are left alone.
    - applyTo: HTTP_ROUTE
      match:
        context: GATEWAY
        routeConfiguration:
          vhost:
            route: {name: gate-idempotency}
      patch:
        operation: MERGE
        value:
          route:
            # Istio retries by default. Only a call that never connected is safe to repeat.
            retry_policy: {retry_on: connect-failure}
          # A compressed answer is binary, and so could not be replayed.
          request_headers_to_remove: [accept-encoding]
          typed_per_filter_config:
            envoy.filters.http.ext_authz:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
              check_settings:
                # copy of envoy/idempotency.yaml: with_request_body:
                with_request_body: {max_request_bytes: 1048576, pack_as_bytes: true}
                # end of copy
