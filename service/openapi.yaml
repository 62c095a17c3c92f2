openapi: 3.0.3
info:
  title: Dayfly
  version: 0.1.0
  description: >-
    Dayfly runs untrusted code in Linux microVMs.
    An API key sees only its own sandboxes and snapshots.
    A call that needs a hibernated sandbox's guest wakes it. docs/service.md has the limits.
    The service can begin the response to a long call with spaces, before it knows the outcome.
    If the call then fails, the service sends an Error with its `http_status` and cuts the body short.
    If the request has the header `Dayfly-Late-Errors: 1`, that body ends properly, and a response
    that began early and would have been a 204 is a 200 with `{}`.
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
      description: Metrics for Prometheus. A key sees the usage of its own sandboxes, and an admin sees every key's.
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
      description: Returns what "dayfly doctor --json" prints. Needs an admin key.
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
      parameters:
        - {name: metadata, in: query, description: A JSON object of strings that a sandbox must all have., schema: {type: string}}
        - {name: limit, in: query, description: By default there is none., schema: {type: integer, minimum: 1, maximum: 2147483647}}
        - {name: after, in: query, description: The "next" of an earlier page., schema: {type: string, minLength: 1, maxLength: 1024}}
        - {name: all, in: query, description: Lists the sandboxes of every key. Only an admin may., schema: {type: boolean, default: false}}
      responses:
        "200":
          description: The key's sandboxes, oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}
                  next: {type: string, description: Present if the limit has left some out.}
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
      description: Returns the record of a sandbox that ended in the last day, or 409 if it has not ended.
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
      description: An admin may kill the sandbox of any key.
      responses:
        "204": {description: The sandbox has been destroyed.}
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
      description: >-
        The new TTL counts from now. Setting "persistent" to false gives a persistent sandbox
        a TTL of one hour.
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
        "204": {description: The sandbox is paused. Calls that need its guest get 409 until it is resumed.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/resume:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: resume
      responses:
        "204": {description: The sandbox is running.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/hibernate:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: hibernate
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
                  description: If true, the next wake boots the sandbox from its disk, without its processes.
      responses:
        "204": {description: The sandbox is hibernated and only its files remain.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/wake:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: wake
      description: >-
        Wakes a hibernated sandbox, or boots a stopped one from its disk. Any call that needs the
        guest does this too, unless the sandbox was created with "auto_wake" false.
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
                  description: If true, a hibernated sandbox also boots from its disk and loses its processes.
                ttl_seconds:
                  type: integer
                  nullable: true
                  minimum: 1
                  maximum: 31536000
                  description: A hibernated sandbox that has a TTL wakes with this one, instead of what was left.
      responses:
        "204": {description: The sandbox is neither hibernated nor stopped.}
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
      description: Makes "count" copies of the sandbox at one instant. Either all are made or none is.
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
      description: Runs a command. If the client disconnects, the command and all that it started are killed.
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
            A stream of events with JSON data. The events "stdout" and "stderr" have the field "chunk",
            and also "base64" if the bytes are not UTF-8. The last event is either "exit", which holds
            a Result without its output, or "error", which holds an Error.
            Comment lines keep the stream alive.
          content: {text/event-stream: {}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/logs:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: logs
      description: Returns the last part of the console output and of the VMM's log, even for a sandbox
        that ended in the last day.
      parameters:
        - {name: follow, in: query, description: 'If true, the answer is that of "logs/stream".', schema: {type: boolean, default: false}}
      responses:
        "200": {$ref: "#/components/responses/Text"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/logs/stream:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: follow_logs
      responses:
        "200":
          description: The stream has an "item" event with a "line" for each line, until the sandbox stops.
          content: {text/event-stream: {}}
        default: {$ref: "#/components/responses/Error"}

  /v1/sandboxes/{id}/processes:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: start_process
      description: Starts a command, and leaves it running with an open stdin. docs/processes.md says what is kept of it.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Start"}}}
      responses:
        "201": {$ref: "#/components/responses/Process"}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: list_processes
      responses:
        "200":
          description: The started processes, oldest first, with those that have ended.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Process"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/processes/{pid}:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Pid"}]
    get:
      operationId: inspect_process
      responses:
        "200": {$ref: "#/components/responses/Process"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/processes/{pid}/wait:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Pid"}]
    post:
      operationId: wait_process
      description: Answers once the process has ended, or else after the timeout.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                timeout_seconds: {$ref: "#/components/schemas/Timeout"}
      responses:
        "200": {$ref: "#/components/responses/Process"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/processes/{pid}/output:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Pid"}, {$ref: "#/components/parameters/Offset"}, {$ref: "#/components/parameters/Follow"}]
    get:
      operationId: read_process
      responses:
        "200":
          description: The output. If "process" has ended, no more will come.
          content:
            application/json:
              schema:
                type: object
                required: [pieces, process]
                properties:
                  pieces: {type: array, items: {$ref: "#/components/schemas/Piece"}}
                  process: {$ref: "#/components/schemas/Process"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/processes/{pid}/output/stream:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Pid"}, {$ref: "#/components/parameters/Offset"}, {$ref: "#/components/parameters/Follow"}]
    get:
      operationId: stream_process
      responses:
        "200":
          description: The stream has an "item" event for each Piece, then "exit" with the "process", or "error".
          content: {text/event-stream: {}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/processes/{pid}/stdin:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Pid"}]
    post:
      operationId: write_process
      description: >-
        Writes the body to stdin. Each chunk is passed on as it arrives, and the body may pause for an
        hour, so one request can carry all that a person types.
      parameters:
        - {name: close, in: query, description: Closes stdin after the body., schema: {type: boolean, default: false}}
      requestBody:
        content: {application/octet-stream: {schema: {type: string, format: binary}}}
      responses:
        "204": {description: The process's stdin has all of the body.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/processes/{pid}/signal:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Pid"}]
    post:
      operationId: signal_process
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [signal]
              properties:
                signal: {type: string, minLength: 1, maxLength: 32, description: 'A name such as "TERM", or a number.'}
      responses:
        "204": {description: "The process's group has been signalled, or the process had ended."}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/processes/{pid}/resize:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Pid"}]
    post:
      operationId: resize_process
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [rows, columns]
              properties:
                rows: {type: integer, minimum: 1, maximum: 65535}
                columns: {type: integer, minimum: 1, maximum: 65535}
      responses:
        "204": {description: The process's terminal has that size.}
        default: {$ref: "#/components/responses/Error"}

  /v1/sandboxes/{id}/code:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: run_code
      description: >-
        Runs a cell of Python in a sandbox of the template "code-interpreter". If the client
        disconnects, the cell is interrupted.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Cell"}}}
      responses:
        "200": {$ref: "#/components/responses/Execution"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/code/stream:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: run_code_stream
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Cell"}}}
      responses:
        "200":
          description: >-
            The events "stdout" and "stderr" are as for a command, and an "item" is one of the results.
            The last event is either "exit", which holds an Execution without those, or "error".
          content: {text/event-stream: {}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/contexts:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: list_contexts
      responses:
        "200":
          description: The contexts that have been used.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: {type: array, items: {type: object, required: [name], properties: {name: {type: string}, cwd: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/contexts/{name}:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Name"}]
    delete:
      operationId: remove_context
      responses:
        "204": {description: "The context has ended, with all its variables."}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/contexts/{name}/interrupt:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Name"}]
    post:
      operationId: interrupt_context
      responses:
        "204": {description: Any cell that was running in the context gets a KeyboardInterrupt.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/repl/sessions:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: open_session
      description: For PandaStack's clients. Starts a context, by default with a random name.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                language: {type: string, nullable: true, enum: [python, null]}
                id: {type: string, nullable: true, minLength: 1, description: The context's name.}
                cwd: {type: string, nullable: true, minLength: 1, description: The absolute path at which it starts.}
      responses:
        "201":
          description: The context's name.
          content: {application/json: {schema: {type: object, required: [id], properties: {id: {type: string}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/repl/sessions/{name}:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Name"}]
    delete:
      operationId: close_session
      description: For PandaStack's clients.
      responses:
        "204": {description: The context has ended.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/repl/sessions/{name}/run:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Name"}]
    post:
      operationId: run_in_session
      description: For PandaStack's clients. Each result is only its "data", and "error" has the traceback.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [code]
              properties:
                code: {type: string}
                timeout_ms: {type: integer, nullable: true, minimum: 0, maximum: 31536000000}
      responses:
        "200":
          description: The cell has ended.
          content: {application/json: {schema: {type: object}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/sandboxes/{id}/ports:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: list_ports
      responses:
        "200":
          description: The TCP sockets on which the guest listens.
          content:
            application/json:
              schema:
                type: object
                required: [ports]
                properties:
                  ports:
                    type: array
                    items: {type: object, required: [port, address], properties: {port: {type: integer}, address: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/ports/wait:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: wait_port
      description: Waits until the guest listens on the port. After the timeout, the answer is a 409.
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
                timeout_seconds: {type: number, nullable: true, minimum: 0, maximum: 31536000, description: 0 means the default of 60.}
      responses:
        "204": {description: The guest listens on the port.}
        default: {$ref: "#/components/responses/Error"}

  /v1/sandboxes/{id}/fs:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Path"}]
    get:
      operationId: read_file
      responses:
        "200":
          description: The file's contents. If the read fails part-way, the body is left incomplete.
          content: {application/octet-stream: {schema: {type: string, format: binary}}}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: write_file
      description: >-
        Writes a file atomically, and creates any missing parent directories. If the path is a
        symbolic link, the service writes the file at the end of the chain of links.
      parameters:
        - name: mode
          in: query
          description: The mode in octal. By default an existing file keeps its mode, and a new one gets 644.
          schema: {type: string, pattern: "^0?[0-7]{3}$"}
        - name: attributes
          in: query
          description: A JSON object of strings. Each sets the file's extended attribute user.NAME.
          schema: {type: string}
        - name: remove_attributes
          in: query
          description: A file that is replaced loses the attributes whose names start with this.
          schema: {type: string, minLength: 1}
        - {$ref: "#/components/parameters/User"}
        - {$ref: "#/components/parameters/InnerName"}
      requestBody:
        content: {application/octet-stream: {schema: {type: string, format: binary}}}
      responses:
        "200": {$ref: "#/components/responses/Written"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: remove_file
      parameters: [{$ref: "#/components/parameters/Recursive"}]
      responses:
        "204": {description: The path has been removed.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/fs/tree:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Path"}]
    get:
      operationId: read_tree
      responses:
        "200":
          description: >-
            A tar archive, in which the directory itself is ".". The guest makes it, so it may be
            hostile. If the read fails part-way, the body is left incomplete.
          content: {application/x-tar: {schema: {type: string, format: binary}}}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: write_tree
      description: >-
        Copies a directory as "dayfly cp" does. The body is an uncompressed tar archive of its
        contents, without hard links, as "tar --hard-dereference -C DIR -c ." makes it.
      parameters: [{$ref: "#/components/parameters/User"}, {$ref: "#/components/parameters/InnerName"}]
      requestBody:
        content: {application/octet-stream: {schema: {type: string, format: binary}}}
      responses:
        "200": {$ref: "#/components/responses/Written"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/fs/exists:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Path"}]
    get:
      operationId: exists
      responses:
        "200":
          description: Whether the path exists. A dangling link does.
          content: {application/json: {schema: {type: object, required: [exists], properties: {exists: {type: boolean}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/fs/rename:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Path"}]
    post:
      operationId: rename
      parameters:
        - {name: to, in: query, required: true, description: The new path. A file there is replaced., schema: {type: string, minLength: 1, maxLength: 4095}}
      responses:
        "204": {description: The file or the directory has the new path.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/fs/watch:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Path"}, {$ref: "#/components/parameters/Recursive"}]
    get:
      operationId: watch
      responses:
        "200":
          description: >-
            The stream has an "item" event for each change, with "kind", "path", "is_dir" and at times
            "detail", until the directory is removed or moved. docs/files.md has the kinds.
          content: {text/event-stream: {}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/fs/stat:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Path"}]
    get:
      operationId: stat
      responses:
        "200":
          description: The entry. For a symbolic link, it describes the link and not its target.
          content: {application/json: {schema: {$ref: "#/components/schemas/Entry"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/fs/dir:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Path"}]
    get:
      operationId: list_directory
      parameters: [{$ref: "#/components/parameters/Recursive"}]
      responses:
        "200":
          description: The directory's entries, in no particular order. In a recursive listing, each name is a path.
          content:
            application/json:
              schema:
                type: object
                required: [entries]
                properties:
                  entries: {type: array, items: {$ref: "#/components/schemas/Entry"}}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: make_directory
      parameters: [{$ref: "#/components/parameters/User"}]
      responses:
        "204": {description: "The directory exists, and so do its parents."}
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
        "egress" or "allow" replaces the allowlist. "deny" adds denials, which stay until
        "remove_deny" or "clear_deny" removes them. A setting that the request leaves out is unchanged.
        A request that exceeds the operator's ceiling gets a 403.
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
                secrets: {$ref: "#/components/schemas/SecretNames"}
                own_secrets: {$ref: "#/components/schemas/OwnSecrets"}
                remove_secrets: {$ref: "#/components/schemas/RemoveSecrets"}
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
          description: The stream has an "item" event for each Event, until the sandbox ends.
          content: {text/event-stream: {}}
        default: {$ref: "#/components/responses/Error"}
  /v1/secrets:
    get:
      operationId: list_secrets
      responses:
        "200":
          description: The key's stored secrets, without their values.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Secret"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/secrets/{name}:
    parameters: [{$ref: "#/components/parameters/Name"}]
    put:
      operationId: set_secret
      description: >-
        Stores or replaces a secret, which the host adds to the requests of the sandboxes that name it
        in "secrets". The value never enters a guest, and is never shown again.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/NewSecret"}
      responses:
        "204": {description: "The secret is stored, and is in force in running sandboxes."}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: remove_secret
      responses:
        "204": {description: "The secret is removed, from running sandboxes too."}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/previews:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: sign_preview
      description: Makes a URL that opens one port of the guest. The URL is a credential and needs no API key.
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
                              description: By default the URL lasts as long as the sandbox.}
      responses:
        "200":
          description: The URL, which does not reveal the sandbox's id.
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
      description: Revokes the signed URLs that have been made so far, and closes their connections.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                port: {type: integer, nullable: true, minimum: 1, maximum: 65535,
                       description: "By default, the URLs of all ports are revoked."}
      responses:
        "200":
          description: The sandbox, with the new generations in "signed_previews".
          content: {application/json: {schema: {$ref: "#/components/schemas/Sandbox"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/browser:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: browser
      description: >-
        Returns the URLs of a sandbox of the "browser" template. Each URL is a credential and needs
        no API key.
      responses:
        "200":
          description: The URLs at which a client can reach the sandbox's Chromium.
          content:
            application/json:
              schema:
                type: object
                required: [cdp_url, view_url, watch_url]
                properties:
                  cdp_url: {type: string, description: A WebSocket for the DevTools protocol.}
                  view_url: {type: string, description: A page that shows the browser and lets you control it.}
                  watch_url: {type: string, description: A page that only shows the browser.}
        default: {$ref: "#/components/responses/Error"}

  /v1/sandboxes/{id}/diff:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: diff
      description: Lists the files that were added, modified or deleted since the sandbox was forked or created.
      parameters:
        - {name: path, in: query, description: Only this file or directory. The default is the whole disk., schema: {type: string, minLength: 1, maxLength: 4095}}
        - {name: snapshot, in: query, description: Compare with this snapshot., schema: {type: string, minLength: 1, maxLength: 1024}}
        - {name: checkpoint, in: query, description: Compare with this checkpoint., schema: {type: string, minLength: 1, maxLength: 1024}}
      responses:
        "200":
          description: The changes, with each directory before its contents.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Difference"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/patch:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: patch
      description: Gives the changes of text files as a patch for "git apply". Its names start at "path".
      parameters:
        - {name: path, in: query, description: Only this file or directory. The default is the whole disk., schema: {type: string, minLength: 1, maxLength: 4095}}
        - {name: snapshot, in: query, description: Compare with this snapshot., schema: {type: string, minLength: 1, maxLength: 1024}}
        - {name: checkpoint, in: query, description: Compare with this checkpoint., schema: {type: string, minLength: 1, maxLength: 1024}}
      responses:
        "200":
          description: The patch.
          content: {application/octet-stream: {schema: {type: string, format: binary}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/merge:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: merge
      description: >-
        Makes another sandbox's changes in this one. If this one has changed any of the same files
        differently, nothing changes, and the 409 has their paths in "conflicts".
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [sandbox]
              properties:
                sandbox: {type: string, minLength: 1, maxLength: 1024, description: The id of the sandbox that has the changes.}
                path: {type: string, nullable: true, minLength: 1, maxLength: 4095, description: Only this file or directory.}
                snapshot: {type: string, nullable: true, minLength: 1, maxLength: 1024, description: Take its changes since this snapshot.}
                checkpoint: {type: string, nullable: true, minLength: 1, maxLength: 1024, description: Take its changes since this checkpoint of its own.}
      responses:
        "200":
          description: The changes have been made.
          content:
            application/json:
              schema: {type: object, required: [changed], properties: {changed: {type: integer}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/restore:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: restore
      description: >-
        Gives the sandbox the processes, memory and disk of exactly one of these. It keeps its id,
        metadata, egress policy, time to live, URLs and checkpoints.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                sandbox: {type: string, nullable: true, minLength: 1, maxLength: 1024, description: The id of another sandbox.}
                snapshot: {type: string, nullable: true, minLength: 1, maxLength: 1024, description: The id of a snapshot.}
                checkpoint: {type: string, nullable: true, minLength: 1, maxLength: 1024, description: The id of one of its checkpoints.}
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/checkpoints:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: create_checkpoint
      description: Takes a checkpoint. A sandbox keeps its latest 100, and they end with it.
      responses:
        "201":
          description: The checkpoint.
          content: {application/json: {schema: {$ref: "#/components/schemas/Checkpoint"}}}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: list_checkpoints
      description: Lists the sandbox's checkpoints.
      responses:
        "200":
          description: The checkpoints, oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Checkpoint"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/checkpoints/{name}:
    parameters:
      - $ref: "#/components/parameters/Id"
      - {name: name, in: path, required: true, description: The checkpoint's id., schema: {type: string}}
    delete:
      operationId: remove_checkpoint
      description: Removes a checkpoint.
      responses:
        "204": {description: It is gone.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/promote:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: promote
      description: Marks a fork's child as one to keep. It can also kill that fork's other children, except those that were promoted.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                cleanup_siblings: {type: boolean, nullable: true}
                tree_id: {type: string, nullable: true, minLength: 1, maxLength: 1024, description: The call fails unless the sandbox has this one.}
      responses:
        "200":
          description: The sandbox is promoted.
          content:
            application/json:
              schema:
                type: object
                required: [winner, tree_id, deleted, failures]
                properties:
                  winner: {type: string}
                  tree_id: {type: string}
                  deleted: {type: array, items: {type: string}}
                  failures:
                    type: object
                    description: Why each sibling could not be killed. The key "node" stands for a node that did not answer.
                    additionalProperties: {type: string}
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
        "204": {description: The snapshot is removed. Sandboxes created from it keep running.}
        default: {$ref: "#/components/responses/Error"}

  /v1/templates:
    get:
      operationId: list_templates
      responses:
        "200":
          description: The shared templates, those that are being prepared, and the key's own.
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
      description: Builds and bakes the template. Needs an admin key, because a recipe can read the host's files.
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
          description: The stream has an "item" event with a "line" for each line of progress, then "exit" or "error".
          content: {text/event-stream: {}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: remove_template
      description: Removes the key's own template and its build cache. Only an admin may remove a shared one.
      responses:
        "204": {description: The template is removed. Its sandboxes keep running.}
        default: {$ref: "#/components/responses/Error"}
  /v1/templates/{name}/build:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: build_image
      description: >-
        Builds a template that only this key sees, from a Dockerfile or from an image in a registry.
        The build runs in a sandbox, under the service's egress ceiling and the key's quotas.
      parameters:
        - {name: image, in: query, description: An image to pull instead of a Dockerfile., schema: {type: string, minLength: 1}}
        - {name: dockerfile, in: query, description: A path inside the context., schema: {type: string, minLength: 1, default: Dockerfile}}
        - {name: target, in: query, description: The stage to build. By default it is the last., schema: {type: string, minLength: 1}}
        - {name: build_args, in: query, description: A JSON object of strings., schema: {type: string}}
        - {name: start, in: query, description: A command that each sandbox starts., schema: {type: string, minLength: 1}}
        - {name: ready, in: query, description: A create waits until this command succeeds., schema: {type: string, minLength: 1}}
        - {name: refresh, in: query, description: Uses no cached step., schema: {type: boolean, default: false}}
        - {name: cpu, in: query, schema: {type: integer, minimum: 1, maximum: 32, default: 1}}
        - {name: memory_mb, in: query, schema: {type: integer, minimum: 128, maximum: 1048576, default: 512}}
        - {name: disk_mb, in: query, schema: {type: integer, minimum: 16, maximum: 1048576, default: 8192}}
      requestBody:
        description: The context, as a tar archive of at most 4 GiB, which may be compressed. An image needs none.
        content: {application/octet-stream: {schema: {type: string, format: binary}}}
      responses:
        "200":
          description: The stream has an "item" event with a "line" for each line of progress, then "exit" or "error".
          content: {text/event-stream: {}}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    key: {type: http, scheme: bearer}
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string, format: uuid}}
    Name: {name: name, in: path, required: true, schema: {type: string, minLength: 1}}
    Pid: {name: pid, in: path, required: true, schema: {type: integer, minimum: 1, maximum: 2147483647}}
    Offset:
      name: offset
      in: query
      description: Where to begin. It counts the bytes of stdout and stderr together.
      schema: {type: integer, format: int64, minimum: 0, default: 0}
    Follow: {name: follow, in: query, description: Goes on until the process ends., schema: {type: boolean, default: false}}
    Recursive: {name: recursive, in: query, schema: {type: boolean, default: false}}
    User:
      name: user
      in: query
      description: >-
        The name or number of the user who will own the files, and any directories that are created.
        By default an existing file keeps its owner, and a new one belongs to the sandbox's user.
      schema: {type: string, minLength: 1, maxLength: 255}
    InnerName:
      name: name
      in: query
      description: >-
        If the path is a directory or ends in a slash, the copy gets this name inside it. Without it,
        a file is then refused, and the contents of a tree go directly into the path.
      schema: {type: string, minLength: 1}
    Path:
      name: path
      in: query
      required: true
      description: >-
        A path in the guest. A relative path starts at the sandbox's directory. A byte that is not UTF-8
        can be percent-encoded, or be written as the name of an Entry has it.
      schema: {type: string, minLength: 1, maxLength: 4095}
  responses:
    Error:
      description: The call was refused or has failed. A 503 has a Retry-After header.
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
      description: The command has ended, or is detached. A command that fails still gets this response.
      content: {application/json: {schema: {$ref: "#/components/schemas/Result"}}}
    Process:
      description: The process.
      content: {application/json: {schema: {$ref: "#/components/schemas/Process"}}}
    Execution:
      description: The cell has ended. A cell that raises an exception still gets this response.
      content: {application/json: {schema: {$ref: "#/components/schemas/Execution"}}}
    Written:
      description: The body has been written.
      content:
        application/json:
          schema:
            type: object
            required: [path, bytes]
            properties: {path: {type: string}, bytes: {type: integer}}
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
        conflicts: {type: array, items: {type: string}, description: "The paths that stopped a merge, up to 512 KiB of them."}
        code:
          type: string
          description: >-
            In the order listed, the codes have the HTTP statuses 400, 401, 403, 404, 405, 408, 409, 413,
            429, 500, 501, 502, 503 and 503. The last three occur only in a cluster, with 410, 502 and 503.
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
    Checkpoint:
      type: object
      required: [id, created_at]
      properties: {id: {type: string}, created_at: {type: string, format: date-time}}
    FileVersion:
      type: object
      nullable: true
      required: [type, mode, size, uid, gid]
      properties:
        type: {type: string, enum: [file, directory, symlink, fifo, socket, character_device, block_device]}
        mode: {type: string, description: In octal.}
        size: {type: integer}
        uid: {type: integer}
        gid: {type: integer}
        link_target: {type: string}
    Difference:
      type: object
      required: [status, path, before, after]
      properties:
        status: {type: string, enum: [added, modified, deleted]}
        path: {type: string, description: "It is absolute, and is written as the name of an Entry is."}
        before: {$ref: "#/components/schemas/FileVersion"}
        after: {$ref: "#/components/schemas/FileVersion"}
    Seconds: {type: integer, nullable: true, minimum: 1, maximum: 31536000}
    Timeout: {type: number, nullable: true, minimum: 0, maximum: 31536000, description: 0 means no timeout.}
    Side: {type: integer, nullable: true, minimum: 1, maximum: 65535, description: A terminal has 24 rows and 80 columns by default.}
    Bytes: {type: integer, format: int64, nullable: true, minimum: 0, description: 0 means no limit.}
    Mode: {type: string, nullable: true, enum: [public, none, allow, null]}
    Proxy: {type: string, nullable: true, maxLength: 2048, description: The proxy's URL. An empty string means no proxy.}
    Rules:
      type: array
      nullable: true
      maxItems: 4096
      items: {type: string}
      description: Rules as docs/network.md describes them. An empty "allow" allows nothing.
    RemoveDeny:
      type: array
      nullable: true
      maxItems: 4096
      items: {type: string}
      description: Denials to remove. Naming one that the policy lacks gets a 400, and one of the ceiling's a 403.
    ClearDeny:
      type: boolean
      nullable: true
      description: Removes all earlier denials except the ceiling's. The denials in "deny" are then added.
    SecretNames:
      type: array
      nullable: true
      maxItems: 32
      items: {type: string}
      description: The names of stored secrets, which the sandbox gets besides those that it has or inherits.
    NewSecret:
      type: object
      additionalProperties: false
      required: [value, hosts]
      properties:
        value: {type: string}
        hosts: {type: array, maxItems: 8, items: {type: string}, description: "Each is a name or *.name, with an optional :port."}
        methods: {type: array, nullable: true, maxItems: 16, items: {type: string}}
        paths: {type: array, nullable: true, maxItems: 16, items: {type: string}, description: Prefixes.}
        header: {type: string, nullable: true, minLength: 1, maxLength: 255, default: "Authorization: Bearer {}"}
        basic: {type: string, nullable: true, minLength: 1, maxLength: 255, description: "Instead of a header, the user whose password the value is."}
        env: {type: string, nullable: true, minLength: 1, maxLength: 255, description: The name of a variable that gives the guest a placeholder.}
        plain_http: {type: boolean, nullable: true, description: Requests without TLS get it too.}
    OwnSecrets:
      type: array
      nullable: true
      maxItems: 32
      description: Secrets for this sandbox and its copies alone. Each is a NewSecret with a name.
      items:
        type: object
        additionalProperties: false
        required: [name, value, hosts]
        properties:
          name: {type: string}
          value: {type: string}
          hosts: {type: array, maxItems: 8, items: {type: string}}
          methods: {type: array, nullable: true, maxItems: 16, items: {type: string}}
          paths: {type: array, nullable: true, maxItems: 16, items: {type: string}}
          header: {type: string, nullable: true, minLength: 1, maxLength: 255, default: "Authorization: Bearer {}"}
          basic: {type: string, nullable: true, minLength: 1, maxLength: 255}
          env: {type: string, nullable: true, minLength: 1, maxLength: 255}
          plain_http: {type: boolean, nullable: true}
    RemoveSecrets:
      type: array
      nullable: true
      maxItems: 32
      items: {type: string}
      description: The names of secrets that the sandbox has or inherits, and is to lose.
    Secret:
      type: object
      required: [name, hosts, methods, paths, header, basic, env, plain_http]
      properties:
        name: {type: string}
        hosts: {type: array, items: {type: string}}
        methods: {type: array, items: {type: string}}
        paths: {type: array, items: {type: string}}
        header: {type: string, nullable: true}
        basic: {type: string, nullable: true}
        env: {type: string, nullable: true}
        plain_http: {type: boolean}
    Strings: {type: object, nullable: true, additionalProperties: {type: string}}
    Create:
      type: object
      additionalProperties: false
      properties:
        template: {type: string, nullable: true, default: base}
        from_snapshot: {type: string, nullable: true, description: A snapshot to start from. It overrides "template".}
        cold:
          type: boolean
          nullable: true
          description: If true, the sandbox boots from the snapshot's disk alone, without its processes.
        cpu:
          type: integer
          nullable: true
          minimum: 1
          maximum: 32
          description: The size is the template's by default. The first create of another size waits for its bake.
        memory_mb: {type: integer, nullable: true, minimum: 128, maximum: 1048576}
        disk_mb: {type: integer, nullable: true, minimum: 16, maximum: 1048576}
        env: {$ref: "#/components/schemas/Strings"}
        user: {type: string, nullable: true, minLength: 1, maxLength: 255, description: The default user of commands and new files.}
        cwd: {type: string, nullable: true, minLength: 1, maxLength: 4095, description: Their default directory. It is created if it is missing.}
        on_ttl:
          type: string
          nullable: true
          enum: [end, hibernate, stop, null]
          default: end
          description: >-
            What happens when the TTL runs out. "stop" hibernates the sandbox too, but its next wake is cold.
            A wake then renews the TTL, with at least five minutes. Forks inherit this.
        auto_wake:
          type: boolean
          nullable: true
          description: If false, a call or a preview gets 409 instead of waking the sandbox. Copies inherit this.
        private_ports:
          type: boolean
          nullable: true
          description: If true, a preview by id needs the traffic token of docs/e2b.md. Copies inherit this.
        preview_host:
          type: string
          nullable: true
          maxLength: 250
          description: >-
            The Host that the guest sees in a preview by id, instead of "localhost:{port}". Copies inherit this.
        ttl_seconds: {$ref: "#/components/schemas/Seconds"}
        persistent:
          type: boolean
          nullable: true
          description: >-
            If true, the sandbox has no TTL instead of the default of one hour. Only a kill removes it,
            and it hibernates while it is idle.
        metadata: {$ref: "#/components/schemas/Strings"}
        egress: {$ref: "#/components/schemas/Mode"}
        allow: {$ref: "#/components/schemas/Rules"}
        deny: {$ref: "#/components/schemas/Rules"}
        remove_deny: {$ref: "#/components/schemas/RemoveDeny"}
        clear_deny: {$ref: "#/components/schemas/ClearDeny"}
        proxy: {$ref: "#/components/schemas/Proxy"}
        egress_rate: {$ref: "#/components/schemas/Bytes"}
        egress_quota: {$ref: "#/components/schemas/Bytes"}
        secrets: {$ref: "#/components/schemas/SecretNames"}
        own_secrets: {$ref: "#/components/schemas/OwnSecrets"}
        remove_secrets: {$ref: "#/components/schemas/RemoveSecrets"}
    Fork:
      type: object
      additionalProperties: false
      description: A child inherits its parent's metadata and egress policy, and these fields change them.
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
        secrets: {$ref: "#/components/schemas/SecretNames"}
        own_secrets: {$ref: "#/components/schemas/OwnSecrets"}
        remove_secrets: {$ref: "#/components/schemas/RemoveSecrets"}
    Sandbox:
      type: object
      required: [id, template, status, cpu, memory_mb, disk_mb, created_at, metadata, persistent,
                 ttl_seconds, usage, preview_url, signed_previews]
      properties:
        id: {type: string, format: uuid}
        key: {type: string, description: The id of the API key that owns it.}
        parent_id: {type: string, nullable: true, description: The sandbox that it is a fork of.}
        tree_id: {type: string, nullable: true, description: All children of one fork share this.}
        snapshot_id: {type: string, nullable: true, description: The snapshot that it was created from.}
        template: {type: string}
        status:
          type: string
          description: >-
            A `stopped` sandbox has its disk but has lost its processes. A `disk_full` sandbox
            is waiting for space on the host's disk. An `ended` sandbox exists only as a record.
            An `unreachable` sandbox is on a node that does not answer but may return. A `lost` sandbox
            is on a node that the operator has purged from Nomad. For those last two, the service
            reports no metadata, usage or remaining time.
          enum: [running, paused, disk_full, hibernated, stopped, ended, unreachable, lost]
        node: {type: string, description: The node that has the sandbox. Present only in a cluster.}
        cpu: {type: integer}
        memory_mb: {type: integer}
        disk_mb: {type: integer}
        created_at: {type: string, format: date-time}
        metadata: {type: object, additionalProperties: {type: string}}
        persistent: {type: boolean}
        ttl_seconds: {type: integer, nullable: true, description: The time that the sandbox has left.}
        created_ms: {type: integer, description: "When it was created, in milliseconds since 1970."}
        expires_ms: {type: integer, nullable: true, description: "When its TTL runs out. It is null while no TTL is running."}
        on_ttl: {type: string, enum: [end, hibernate, stop]}
        auto_wake: {type: boolean}
        private_ports: {type: boolean}
        preview_host: {type: string, nullable: true}
        usage:
          type: object
          properties:
            cpu_ms: {type: integer, description: The total over the sandbox's life.}
            memory_bytes: {type: integer}
            shared_memory_bytes: {type: integer}
            peak_memory_bytes: {type: integer, description: "The peak over the sandbox's life, including shared pages."}
            disk_bytes: {type: integer}
            sent_bytes: {type: integer, description: The total over the sandbox's life.}
            received_bytes: {type: integer, description: The total over the sandbox's life.}
        cold_boots:
          type: integer
          description: How many times the sandbox has booted from its disk, and so lost its processes.
        ended_at:
          type: string
          format: date-time
          nullable: true
          description: When the sandbox was last hibernated or stopped, or when it ended.
        cause: {type: string, nullable: true, description: "Why it was hibernated or stopped, or why it ended."}
        console: {type: string, description: "The console's last lines. Present only in a record."}
        preview_url:
          type: string
          nullable: true
          description: >-
            The URL of the preview by id, with "{port}" in place of the guest's port. It opens every port on
            the guest's outward address, so share a signed URL instead. It is null if previews
            by id are turned off.
        signed_previews:
          type: object
          nullable: true
          description: >-
            What a client needs, besides its API key, to sign a preview's URL itself. None of it
            is secret. It is null if previews are turned off.
          required: [url, generations]
          properties:
            url: {type: string, description: 'The URL, with the placeholders "{port}" and "{token}".'}
            generations:
              type: object
              description: >-
                The generation of each port that has been revoked. Other ports use the value of "*",
                or 0 if that is absent.
              additionalProperties: {type: integer}
    Command:
      type: object
      additionalProperties: false
      description: A command has either "cmd" or "argv".
      properties:
        cmd: {type: string, nullable: true, description: "A command line for bash, or for sh if the guest has no bash."}
        argv: {type: array, nullable: true, items: {type: string}}
        timeout_seconds: {$ref: "#/components/schemas/Timeout"}
        cwd: {type: string, nullable: true, description: By default it is the sandbox's.}
        user: {type: string, nullable: true, description: By default it is the sandbox's.}
        env: {$ref: "#/components/schemas/Strings"}
        stdin_base64: {type: string, nullable: true}
        tty: {type: boolean, nullable: true, description: Gives the command a terminal. All its output is then stdout.}
        rows: {$ref: "#/components/schemas/Side"}
        columns: {$ref: "#/components/schemas/Side"}
        detach: {type: boolean, nullable: true, description: 'Returns "pid" at once, and leaves a started process with an empty stdin.'}
        shell:
          type: string
          nullable: true
          minLength: 1
          description: >-
            The name of a shell that remembers its directory, variables and functions from one "cmd"
            to the next. Its first use creates it.
    Start:
      type: object
      additionalProperties: false
      description: The fields are those of a Command.
      properties:
        cmd: {type: string, nullable: true}
        argv: {type: array, nullable: true, items: {type: string}}
        timeout_seconds: {$ref: "#/components/schemas/Timeout"}
        cwd: {type: string, nullable: true}
        user: {type: string, nullable: true}
        env: {$ref: "#/components/schemas/Strings"}
        tty: {type: boolean, nullable: true}
        rows: {$ref: "#/components/schemas/Side"}
        columns: {$ref: "#/components/schemas/Side"}
    Process:
      type: object
      required: [pid, command, running, tty, exit_code, timed_out, out_of_memory, started_at, duration_ms,
                 cpu_ms, output_start, output_end]
      properties:
        pid: {type: integer}
        command: {type: string, description: Its first 4 KiB.}
        argv: {type: array, items: {type: string}, description: The first 4 KiB of its arguments.}
        signal: {type: integer, description: "The signal that has ended it, or 0."}
        running: {type: boolean}
        tty: {type: boolean}
        exit_code: {type: integer, nullable: true, description: As in a Result. It is null while the process runs.}
        timed_out: {type: boolean}
        out_of_memory: {type: boolean}
        started_at: {type: string, format: date-time}
        duration_ms: {type: integer}
        cpu_ms: {type: integer, description: It includes all that the process has started.}
        output_start: {type: integer, description: The offset of the oldest output that is kept.}
        output_end: {type: integer}
    Piece:
      type: object
      required: [stream, chunk, offset, dropped]
      properties:
        stream: {type: string, enum: [stdout, stderr]}
        chunk: {type: string, description: U+FFFD replaces any bytes that are not UTF-8.}
        base64: {type: string, description: "The exact bytes. Present if they are not UTF-8, as when a piece ends inside a character."}
        offset: {type: integer, description: "The offset after this piece, from which a later read can resume."}
        dropped: {type: integer, description: How many bytes just before this piece were no longer kept.}
    Cell:
      type: object
      additionalProperties: false
      required: [code]
      properties:
        code: {type: string}
        context: {type: string, nullable: true, minLength: 1, default: default, description: Its first use creates it.}
        env: {$ref: "#/components/schemas/Strings"}
        timeout_seconds: {$ref: "#/components/schemas/Timeout"}
    Execution:
      type: object
      description: If the call fails after its response has begun, it has the fields of a failed Result.
      required: [stdout, stderr, results, exit_code, timed_out, duration_ms, truncated]
      properties:
        stdout: {type: string}
        stderr: {type: string}
        stdout_base64: {type: string}
        stderr_base64: {type: string}
        results:
          type: array
          items:
            type: object
            required: [is_value, data]
            properties:
              is_value: {type: boolean, description: "True for the value of the cell's last expression, and false for a display."}
              data: {type: object, additionalProperties: {type: string}, description: The result by MIME type. A picture is in base64.}
        exception:
          type: object
          nullable: true
          required: [name, value, traceback]
          properties: {name: {type: string}, value: {type: string}, traceback: {type: string}}
        exit_code: {type: integer, description: "It is 1 after an exception, and 124 after a timeout."}
        timed_out: {type: boolean}
        restarted: {type: boolean, description: True if the context has lost its variables.}
        execution_count: {type: integer}
        duration_ms: {type: integer}
        truncated: {type: boolean, description: "True if a stream exceeded 8 MiB, or the results 32 MiB."}
        error: {type: string}
        code: {type: string}
        hint: {type: string}
        http_status: {type: integer}
        out_of_memory: {type: boolean}
    Result:
      type: object
      required: [stdout, stderr, exit_code, duration_ms, timed_out, out_of_memory, truncated]
      properties:
        stdout: {type: string, description: U+FFFD replaces any bytes that are not UTF-8.}
        stderr: {type: string}
        stdout_base64: {type: string, description: The exact bytes. Present only if they are not UTF-8.}
        stderr_base64: {type: string}
        truncated:
          type: boolean
          description: >-
            True if stdout or stderr exceeded 8 MiB. That stream then has its first and last 4 MiB,
            with a line between them that marks the cut.
        exit_code: {type: integer, description: "The status as a shell reports it. It is 124 after a timeout, and 125 if `error` is present."}
        error: {type: string, description: "The message of an Error. Present if the call failed after its response had begun."}
        code: {type: string}
        hint: {type: string}
        http_status: {type: integer, description: The HTTP status that this error usually has.}
        timed_out: {type: boolean}
        out_of_memory: {type: boolean, description: True if the guest's kernel killed the command for lack of memory.}
        duration_ms: {type: integer}
        pid: {type: integer}
    Entry:
      type: object
      description: In a sandbox from a snapshot of release 0.1, an entry has no owner, ids or target.
      required: [name, type, is_dir, is_link, size, mode, mtime]
      properties:
        name:
          type: string
          description: >-
            A byte that is not UTF-8 appears as the private-use character U+10FE00 plus that byte.
            Every path takes that form too.
        type: {type: string, enum: [file, directory, symlink, fifo, socket, character_device, block_device, unknown]}
        owner: {type: string, description: "The owner's name, or its number if it has none."}
        uid: {type: integer}
        gid: {type: integer}
        link_target: {type: string, description: Present only for a symbolic link. It is written like a name.}
        group: {type: string, description: "The group's name, or its number if it has none."}
        link_end:
          type: string
          description: The absolute path at which a link ends, with a final slash for a directory. A dangling link has none.
        attributes:
          type: object
          description: The extended attributes user.NAME that are text, by NAME. Present only if there are any.
          additionalProperties: {type: string}
        is_dir: {type: boolean}
        is_link: {type: boolean}
        size: {type: integer}
        mode: {type: string, description: "Octal, as in 0644."}
        mtime: {type: integer, description: Seconds since 1970.}
    Egress:
      type: object
      required: [egress, allow, deny, proxy, egress_rate, egress_quota, sent_bytes, received_bytes, secrets]
      properties:
        secrets: {type: array, items: {type: string}, description: The names of the secrets that are in force.}
        egress: {type: string, enum: [public, none, allow]}
        allow: {type: array, items: {type: string}}
        deny: {type: array, items: {type: string}}
        proxy: {type: string, description: The proxy's URL without its password.}
        egress_rate: {type: integer}
        egress_quota: {type: integer}
        sent_bytes: {type: integer}
        received_bytes: {type: integer}
    Event:
      type: object
      description: A field that does not apply to the event is empty or 0.
      required: [time_ms, kind, protocol, name, address, port, denied, reason, sent, received, secret, method, path]
      properties:
        time_ms: {type: integer}
        kind: {type: string, enum: [lookup, connect, close, request, notice]}
        protocol: {type: string}
        name: {type: string}
        address: {type: string}
        port: {type: integer}
        denied: {type: boolean}
        reason: {type: string}
        sent: {type: integer}
        received: {type: integer}
        secret: {type: string}
        method: {type: string}
        path: {type: string}
    Snapshot:
      type: object
      required: [id, sandbox_id, template, created_at, cpu, memory_mb, size_bytes]
      properties:
        id: {type: string, description: "The snapshot's name. Each API key has its own set of names."}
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
        own: {type: boolean, description: True if the key has built it for itself.}
        progress: {type: string, description: "The last line of the build's output, or why the build failed."}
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
        max_memory_mb: {type: integer, description: The limit on the total memory size of the key's awake sandboxes.}
        max_storage_bytes: {type: integer, description: The limit on the total storage of all that the key has.}
        created: {type: integer, description: Seconds since 1970.}
