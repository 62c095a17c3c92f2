openapi: 3.0.3
info:
  title: Dayfly
  version: 0.1.0
  description: >-
    Linux microVMs for code that nobody reviewed. A key sees only its own sandboxes and snapshots.
    A call that needs a hibernated sandbox's guest wakes it. docs/service.md has the limits.
    The response to a long call can begin with spaces, before its outcome is known. If the call then
    fails, an Error with its `http_status` follows them, and the body is cut.
    For a request with the header
    `Dayfly-Late-Errors: 1` that body ends properly, and a late 204 is a 200 with `{}`.
servers:
  - url: http://127.0.0.1:7878
security:
  - key: []

paths:
  /healthz:
    get:
      operationId: health
      security: []
      responses:
        "200":
          description: The service answers.
          content:
            application/json:
              schema: {type: object, required: [status], properties: {status: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      operationId: metrics
      description: For Prometheus. Any key may read it; it names no sandbox and no key.
      responses:
        "200": {$ref: "#/components/responses/Text"}
        default: {$ref: "#/components/responses/Error"}
  /openapi.yaml:
    get:
      operationId: describe
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}
        default: {$ref: "#/components/responses/Error"}
  /v1/me:
    get:
      operationId: me
      responses:
        "200":
          description: The caller's key.
          content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/doctor:
    get:
      operationId: doctor
      description: What "dayfly doctor --json" prints. Needs an admin key.
      responses:
        "200":
          description: The checks.
          content: {application/json: {schema: {type: array, items: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/run:
    post:
      operationId: run
      description: Runs a command in a fresh sandbox, then destroys it.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [command]
              properties:
                sandbox: {$ref: "#/components/schemas/Create"}
                command: {$ref: "#/components/schemas/Command"}
      responses:
        "200": {$ref: "#/components/responses/Result"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sandboxes:
    post:
      operationId: create
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Create"}}}
      responses:
        "201": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: list
      responses:
        "200":
          description: The key's sandboxes.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/ended:
    get:
      operationId: list_ended
      responses:
        "200":
          description: The records of the key's sandboxes that have ended in the last day.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/record:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: record
      description: The record of a sandbox that has ended in the last day; 409 if it has not ended.
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: inspect
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: kill
      responses:
        "204": {description: Nothing of it is left.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/lifecycle:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: get_lifecycle
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
    patch:
      operationId: set_lifecycle
      description: The time counts from now. "persistent" false gives a persistent sandbox one hour.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                ttl_seconds: {$ref: "#/components/schemas/Seconds"}
                persistent: {type: boolean, nullable: true}
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/pause:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: pause
      responses:
        "204": {description: Calls that need its guest get 409 until it is resumed.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/resume:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: resume
      responses:
        "204": {description: It runs.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/hibernate:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: hibernate
      responses:
        "204": {description: Only its files are left.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/wake:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: wake
      description: Any call that needs the guest does this too. A stopped sandbox boots from its disk.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                cold:
                  type: boolean
                  nullable: true
                  description: A hibernated one boots from its disk too, and loses its processes.
      responses:
        "204": {description: It is neither hibernated nor stopped.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/fork:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: fork
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Fork"}}}
      responses:
        "201": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/fork-tree:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: fork_tree
      description: Makes "count" copies of one instant, or none.
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Fork"}}}
      responses:
        "201":
          description: The children.
          content:
            application/json:
              schema:
                type: object
                required: [children]
                properties:
                  children: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/sandboxes/{id}/exec:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: exec
      description: A client that hangs up ends the command, and all that it started.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Command"}}}
      responses:
        "200": {$ref: "#/components/responses/Result"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/exec/stream:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: exec_stream
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Command"}}}
      responses:
        "200":
          description: >-
            Events with JSON data. "stdout" and "stderr" have "chunk", and also "base64" if the bytes
            are not UTF-8. The last is "exit", a Result without its output, or "error", an Error.
            Comment lines keep the stream alive.
          content: {text/event-stream: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/logs:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: logs
      description: The end of the console and of the VMM's log, also of a sandbox that has ended in the
        last day. It cannot be followed.
      responses:
        "200": {$ref: "#/components/responses/Text"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sandboxes/{id}/fs:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Path"}]
    get:
      operationId: read_file
      responses:
        "200":
          description: The file. After a failure in its midst, the chunked body lacks its end.
          content: {application/octet-stream: {schema: {type: string, format: binary}}}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: write_file
      description: >-
        Missing parents are made, and the file appears whole or not at all. If the path is a
        symbolic link, the file at the end of the chain is written.
      parameters:
        - name: mode
          in: query
          description: Without it, a file that exists keeps its mode, and a new one gets 644.
          schema: {type: string, pattern: "^0?[0-7]{3}$"}
        - name: user
          in: query
          description: >-
            A name or a number, which then owns the file and the folders that are made for it.
            Without it, a file that exists keeps its owner, and a new one is root's.
          schema: {type: string, minLength: 1, maxLength: 255}
      requestBody:
        content: {application/octet-stream: {schema: {type: string, format: binary}}}
      responses:
        "200":
          description: It is written.
          content:
            application/json:
              schema:
                type: object
                required: [path, bytes]
                properties: {path: {type: string}, bytes: {type: integer}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: remove_file
      parameters:
        - {name: recursive, in: query, schema: {type: boolean, default: false}}
      responses:
        "204": {description: It is gone.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/fs/stat:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Path"}]
    get:
      operationId: stat
      responses:
        "200":
          description: The entry. A link is described itself.
          content: {application/json: {schema: {$ref: "#/components/schemas/Entry"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/fs/dir:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Path"}]
    get:
      operationId: list_directory
      responses:
        "200":
          description: Its entries, in no order.
          content:
            application/json:
              schema:
                type: object
                required: [entries]
                properties:
                  entries: {type: array, items: {$ref: "#/components/schemas/Entry"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/sandboxes/{id}/egress:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: get_egress
      responses:
        "200": {$ref: "#/components/responses/Egress"}
        default: {$ref: "#/components/responses/Error"}
    patch:
      operationId: set_egress
      description: >-
        "egress" or "allow" replaces the rules that allow. "deny" adds denials, which stay until
        "remove_deny" or "clear_deny" removes them. Whatever else is left out stays.
        What passes the operator's ceiling is a 403.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                egress: {$ref: "#/components/schemas/Mode"}
                allow: {$ref: "#/components/schemas/Rules"}
                deny: {$ref: "#/components/schemas/Rules"}
                remove_deny: {$ref: "#/components/schemas/RemoveDeny"}
                clear_deny: {$ref: "#/components/schemas/ClearDeny"}
                proxy: {$ref: "#/components/schemas/Proxy"}
                egress_rate: {$ref: "#/components/schemas/Bytes"}
                egress_quota: {$ref: "#/components/schemas/Bytes"}
      responses:
        "200": {$ref: "#/components/responses/Egress"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/egress/log:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: egress_log
      responses:
        "200":
          description: The latest events, the oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [events]
                properties:
                  events: {type: array, items: {$ref: "#/components/schemas/Event"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/egress/log/stream:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: follow_egress_log
      responses:
        "200":
          description: An event "item" for each Event, until the sandbox ends.
          content: {text/event-stream: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/previews:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: sign_preview
      description: Makes a URL that opens one port of the guest. It is a credential, and needs no key.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [port]
              properties:
                port: {type: integer, minimum: 1, maximum: 65535}
                ttl_seconds: {type: integer, nullable: true, minimum: 1, maximum: 31536000,
                              description: Without it the URL lasts as long as the sandbox.}
      responses:
        "200":
          description: The URL, which does not give the id away.
          content:
            application/json:
              schema:
                type: object
                required: [url, expires_at]
                properties:
                  url: {type: string}
                  expires_at: {type: string, format: date-time, nullable: true}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/previews/revoke:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: revoke_previews
      description: Ends the signed URLs that were made so far, and their connections.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                port: {type: integer, nullable: true, minimum: 1, maximum: 65535,
                       description: "Without it, those of all ports."}
      responses:
        "200":
          description: The sandbox, with its new generations.
          content: {application/json: {schema: {$ref: "#/components/schemas/Sandbox"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/browser:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: browser
      description: For a sandbox of the "browser" template. Each URL is a credential, and needs no key.
      responses:
        "200":
          description: Where its Chromium is reached.
          content:
            application/json:
              schema:
                type: object
                required: [cdp_url, view_url]
                properties:
                  cdp_url: {type: string, description: A WebSocket for the DevTools protocol.}
                  view_url: {type: string, description: A page that shows and drives it.}
        default: {$ref: "#/components/responses/Error"}

  /v1/sandboxes/{id}/snapshots:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: create_snapshot
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                name: {type: string, nullable: true, minLength: 1, maxLength: 54}
      responses:
        "201": {$ref: "#/components/responses/Snapshot"}
        default: {$ref: "#/components/responses/Error"}
  /v1/snapshots:
    get:
      operationId: list_snapshots
      parameters:
        - {name: sandbox_id, in: query, schema: {type: string}}
      responses:
        "200":
          description: The key's snapshots.
          content:
            application/json:
              schema:
                type: object
                required: [snapshots]
                properties:
                  snapshots: {type: array, items: {$ref: "#/components/schemas/Snapshot"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/snapshots/{name}:
    parameters: [{$ref: "#/components/parameters/Name"}]
    get:
      operationId: get_snapshot
      responses:
        "200": {$ref: "#/components/responses/Snapshot"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: remove_snapshot
      responses:
        "204": {description: Sandboxes that came from it run on.}
        default: {$ref: "#/components/responses/Error"}

  /v1/templates:
    get:
      operationId: list_templates
      responses:
        "200":
          description: The host's templates, and those that are being prepared.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Template"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/templates/{name}:
    parameters: [{$ref: "#/components/parameters/Name"}]
    put:
      operationId: build_template
      description: Builds and bakes it. Needs an admin key, since a recipe can name the host's files.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                recipe: {type: string, nullable: true, description: The text of a recipe. Its paths on the host must be absolute.}
      responses:
        "200":
          description: An event "item" with a "line" for each line of progress, then "exit" or "error".
          content: {text/event-stream: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: remove_template
      description: Needs an admin key.
      responses:
        "204": {description: Its sandboxes run on.}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    key: {type: http, scheme: bearer}
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string, format: uuid}}
    Name: {name: name, in: path, required: true, schema: {type: string, minLength: 1}}
    Path:
      name: path
      in: query
      required: true
      description: In the guest. A relative one starts at /workspace.
      schema: {type: string, minLength: 1, maxLength: 4095}
  responses:
    Error:
      description: A refusal or a failure. A 503 has Retry-After.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Text:
      description: Plain text.
      content: {text/plain: {schema: {type: string}}}
    Sandbox:
      description: The sandbox.
      content: {application/json: {schema: {$ref: "#/components/schemas/Sandbox"}}}
    Snapshot:
      description: The snapshot.
      content: {application/json: {schema: {$ref: "#/components/schemas/Snapshot"}}}
    Result:
      description: The command has ended, or is detached. One that fails is no error.
      content: {application/json: {schema: {$ref: "#/components/schemas/Result"}}}
    Egress:
      description: The policy that is in force.
      content: {application/json: {schema: {$ref: "#/components/schemas/Egress"}}}

  schemas:
    Error:
      type: object
      required: [error, code]
      properties:
        error: {type: string}
        hint: {type: string}
        code:
          type: string
          description: >-
            In order: 400, 401, 403, 404, 405, 408, 409, 413, 429, 500, 501, 502, and twice 503.
            Only in a cluster: 410, 502 and 503.
          enum:
            - invalid_request
            - unauthorized
            - forbidden
            - not_found
            - method_not_allowed
            - too_slow
            - conflict
            - too_large
            - quota_exceeded
            - internal
            - unsupported
            - guest_failed
            - host_full
            - template_not_ready
            - lost
            - store_failed
            - node_unreachable
    Seconds: {type: integer, nullable: true, minimum: 1, maximum: 31536000}
    Bytes: {type: integer, format: int64, nullable: true, minimum: 0, description: 0 for no limit.}
    Mode: {type: string, nullable: true, enum: [public, none, allow, null]}
    Proxy: {type: string, nullable: true, maxLength: 2048, description: A URL; empty for none.}
    Rules:
      type: array
      nullable: true
      maxItems: 4096
      items: {type: string}
      description: As in docs/network.md. An empty "allow" allows nothing.
    RemoveDeny:
      type: array
      nullable: true
      maxItems: 4096
      items: {type: string}
      description: Denials to remove. One that the policy lacks is a 400, and one of the ceiling's a 403.
    ClearDeny:
      type: boolean
      nullable: true
      description: Removes all earlier denials but the ceiling's. Those in "deny" are then added.
    Strings: {type: object, nullable: true, additionalProperties: {type: string}}
    Create:
      type: object
      additionalProperties: false
      properties:
        template: {type: string, nullable: true, default: base}
        from_snapshot: {type: string, nullable: true, description: It wins over "template".}
        cold:
          type: boolean
          nullable: true
          description: Boots from that snapshot's disk alone, without its processes.
        ttl_seconds: {$ref: "#/components/schemas/Seconds"}
        persistent:
          type: boolean
          nullable: true
          description: No TTL, in place of one hour. Only a kill removes it, and it hibernates while idle.
        metadata: {$ref: "#/components/schemas/Strings"}
        egress: {$ref: "#/components/schemas/Mode"}
        allow: {$ref: "#/components/schemas/Rules"}
        deny: {$ref: "#/components/schemas/Rules"}
        remove_deny: {$ref: "#/components/schemas/RemoveDeny"}
        clear_deny: {$ref: "#/components/schemas/ClearDeny"}
        proxy: {$ref: "#/components/schemas/Proxy"}
        egress_rate: {$ref: "#/components/schemas/Bytes"}
        egress_quota: {$ref: "#/components/schemas/Bytes"}
    Fork:
      type: object
      additionalProperties: false
      description: Metadata and egress change those of the parent.
      properties:
        count: {type: integer, nullable: true, minimum: 1, maximum: 256, default: 1}
        ttl_seconds: {$ref: "#/components/schemas/Seconds"}
        persistent: {type: boolean, nullable: true}
        metadata: {$ref: "#/components/schemas/Strings"}
        egress: {$ref: "#/components/schemas/Mode"}
        allow: {$ref: "#/components/schemas/Rules"}
        deny: {$ref: "#/components/schemas/Rules"}
        remove_deny: {$ref: "#/components/schemas/RemoveDeny"}
        clear_deny: {$ref: "#/components/schemas/ClearDeny"}
        proxy: {$ref: "#/components/schemas/Proxy"}
        egress_rate: {$ref: "#/components/schemas/Bytes"}
        egress_quota: {$ref: "#/components/schemas/Bytes"}
    Sandbox:
      type: object
      required: [id, template, status, cpu, memory_mb, disk_mb, created_at, metadata, persistent,
                 ttl_seconds, usage, preview_url, signed_previews]
      properties:
        id: {type: string, format: uuid}
        template: {type: string}
        status:
          type: string
          description: >-
            A `stopped` sandbox has its disk but has lost its processes. One that is `disk_full`
            waits for room on the host's disk. Of one that has `ended`, only a record is left.
            The last two are those of a node that does not answer, which may return, and of one
            that the operator has purged from Nomad. Such a sandbox has no metadata, usage or time left.
          enum: [running, paused, disk_full, hibernated, stopped, ended, unreachable, lost]
        node: {type: string, description: Only in a cluster.}
        cpu: {type: integer}
        memory_mb: {type: integer}
        disk_mb: {type: integer}
        created_at: {type: string, format: date-time}
        metadata: {type: object, additionalProperties: {type: string}}
        persistent: {type: boolean}
        ttl_seconds: {type: integer, nullable: true, description: What is left.}
        usage:
          type: object
          properties:
            cpu_ms: {type: integer, description: In its whole life.}
            memory_bytes: {type: integer}
            shared_memory_bytes: {type: integer}
            peak_memory_bytes: {type: integer, description: "In its whole life, shared pages too."}
            disk_bytes: {type: integer}
            sent_bytes: {type: integer, description: In its whole life.}
            received_bytes: {type: integer, description: In its whole life.}
        cold_boots:
          type: integer
          description: How often it has been booted from its disk, and so has lost its processes.
        ended_at:
          type: string
          format: date-time
          nullable: true
          description: When it was last hibernated or stopped, or when it ended.
        cause: {type: string, nullable: true, description: Why.}
        console: {type: string, description: "Only in a record: the console's last lines."}
        preview_url:
          type: string
          nullable: true
          description: >-
            The preview by id, with "{port}" where the guest's port goes. It opens every port on
            the guest's outward address, so share a signed URL instead. Null if it is turned off.
        signed_previews:
          type: object
          nullable: true
          description: >-
            What a client needs, besides its API key, to sign a preview's URL itself. None of it
            is secret. Null if previews are off.
          required: [url, generations]
          properties:
            url: {type: string, description: 'With "{port}" and "{token}" where those go.'}
            generations:
              type: object
              description: Of each port that was revoked, and under "*" of all others; else 0.
              additionalProperties: {type: integer}
    Command:
      type: object
      additionalProperties: false
      description: Has either "cmd" or "argv".
      properties:
        cmd: {type: string, nullable: true, description: "For bash, or sh if the guest has none."}
        argv: {type: array, nullable: true, items: {type: string}}
        timeout_seconds: {type: number, nullable: true, minimum: 0, maximum: 31536000,
                          description: 0 for none.}
        cwd: {type: string, nullable: true, default: /workspace}
        user: {type: string, nullable: true, default: root}
        env: {$ref: "#/components/schemas/Strings"}
        stdin_base64: {type: string, nullable: true}
        tty: {type: boolean, nullable: true, description: All its output is then stdout.}
        detach: {type: boolean, nullable: true, description: Returns "pid" at once.}
    Result:
      type: object
      required: [stdout, stderr, exit_code, duration_ms, timed_out, truncated]
      properties:
        stdout: {type: string, description: With U+FFFD for bytes that are not UTF-8.}
        stderr: {type: string}
        stdout_base64: {type: string, description: The exact bytes; only if they are not UTF-8.}
        stderr_base64: {type: string}
        truncated:
          type: boolean
          description: A stream passed 8 MiB. It has its first and last 4 MiB, with a line between them.
        exit_code: {type: integer, description: "As a shell gives it; 124 after a time-out, 125 with `error`."}
        error: {type: string, description: "As in an Error, if the call failed after its response had begun."}
        code: {type: string}
        hint: {type: string}
        http_status: {type: integer, description: The status that this error usually has.}
        timed_out: {type: boolean}
        duration_ms: {type: integer}
        pid: {type: integer}
    Entry:
      type: object
      required: [name, is_dir, is_link, size, mode, mtime]
      properties:
        name: {type: string}
        is_dir: {type: boolean}
        is_link: {type: boolean}
        size: {type: integer}
        mode: {type: string, description: "Octal, as in 0644."}
        mtime: {type: integer, description: Seconds since 1970.}
    Egress:
      type: object
      required: [egress, allow, deny, proxy, egress_rate, egress_quota, sent_bytes, received_bytes]
      properties:
        egress: {type: string, enum: [public, none, allow]}
        allow: {type: array, items: {type: string}}
        deny: {type: array, items: {type: string}}
        proxy: {type: string, description: Without its password.}
        egress_rate: {type: integer}
        egress_quota: {type: integer}
        sent_bytes: {type: integer}
        received_bytes: {type: integer}
    Event:
      type: object
      description: What an event lacks is empty or 0.
      required: [time_ms, kind, protocol, name, address, port, denied, reason, sent, received]
      properties:
        time_ms: {type: integer}
        kind: {type: string, enum: [lookup, connect, close, notice]}
        protocol: {type: string}
        name: {type: string}
        address: {type: string}
        port: {type: integer}
        denied: {type: boolean}
        reason: {type: string}
        sent: {type: integer}
        received: {type: integer}
    Snapshot:
      type: object
      required: [id, sandbox_id, template, created_at, cpu, memory_mb, size_bytes]
      properties:
        id: {type: string, description: "Its name, which each key has to itself."}
        sandbox_id: {type: string}
        template: {type: string}
        created_at: {type: string, format: date-time}
        cpu: {type: integer}
        memory_mb: {type: integer}
        size_bytes: {type: integer}
    Template:
      type: object
      required: [name, status]
      properties:
        name: {type: string}
        status: {type: string, enum: [ready, unbaked, queued, building, failed]}
        progress: {type: string, description: "The last line of its build, or why that failed."}
        cpu: {type: integer}
        memory_mb: {type: integer}
        disk_mb: {type: integer}
    Key:
      type: object
      required:
        [id, name, admin, max_sandboxes, max_snapshots, max_memory_mb, max_storage_bytes, created]
      properties:
        id: {type: string}
        name: {type: string}
        admin: {type: boolean}
        max_sandboxes: {type: integer}
        max_snapshots: {type: integer}
        max_memory_mb: {type: integer, description: For the sizes of its awake sandboxes together.}
        max_storage_bytes: {type: integer, description: For its sandboxes and snapshots together.}
        created: {type: integer, description: Seconds since 1970.}
