/* Every operation of the service: OPERATION(id, handler, name, access, needs, routes, input, ...).
 *
 * Whoever includes this file defines OPERATION. Only the broker uses the handler, so the front is
 * not linked with it. The other arguments initialize a struct operation. A test checks that
 * openapi.yaml agrees with this table. */

/* clang-format off */
OPERATION(OP_HEALTH, call_health, "health", BY_ANYONE, NEEDS_NOTHING, {{"GET", "/healthz"}})
OPERATION(OP_METRICS, call_metrics, "metrics", BY_KEY, NEEDS_NOTHING,
          {{"GET", "/metrics", REPLY_BYTES, "text/plain; version=0.0.4"}})
OPERATION(OP_ME, call_me, "me", BY_KEY, NEEDS_NOTHING, {{"GET", "/v1/me"}})
OPERATION(OP_DOCTOR, call_doctor, "doctor", BY_ADMIN_KEY, NEEDS_NOTHING, {{"GET", "/v1/doctor"}})

OPERATION(OP_RUN, call_run, "run", BY_KEY, NEEDS_NOTHING,
          {{"POST", "/v1/run", REPLY_OUTPUT}}, INPUT_JSON,
          FIELDS({"sandbox", FIELD_NESTED, .fields = create_fields},
                 {"command", FIELD_NESTED, .required = true, .fields = command_fields}),
          request_check_run, .ends_with_caller = true)
OPERATION(OP_CREATE, call_create, "create", BY_KEY, NEEDS_NOTHING,
          {{"POST", "/v1/sandboxes", REPLY_CREATED}}, INPUT_JSON, create_fields, request_check_create)
OPERATION(OP_LIST, call_list, "list", BY_KEY, NEEDS_NOTHING,
          {{"GET", "/v1/sandboxes", REPLY_LIST, "items"}}, INPUT_QUERY,
          FIELDS({"metadata", FIELD_OBJECT, IN_REQUEST(listing.metadata)},
                 {"limit", FIELD_NUMBER, IN_REQUEST(listing.limit), false, 1, INT32_MAX},
                 {"after", FIELD_STRING, IN_REQUEST(listing.after), false, 1, KIB},
                 TRUTH_FIELD("all", listing.of_all_keys)),
          request_check_listing)
OPERATION(OP_LIST_ENDED, call_list_ended, "list_ended", BY_KEY, NEEDS_NOTHING,
          {{"GET", "/v1/ended", REPLY_LIST, "items"}})
OPERATION(OP_RECORD, call_record, "record", BY_KEY, NEEDS_RECORD,
          {{"GET", SANDBOX_PATH "/record"}}, .is_passive = true)
OPERATION(OP_INSPECT, call_inspect, "inspect", BY_KEY, NEEDS_SANDBOX,
          {{"GET", SANDBOX_PATH}, {"GET", SANDBOX_PATH "/lifecycle"}}, .is_passive = true,
          .tokens = TOKEN_ACCESS | TOKEN_TRAFFIC)
OPERATION(OP_KILL, call_kill, "kill", BY_KEY, NEEDS_SANDBOX, {{"DELETE", SANDBOX_PATH}})
OPERATION(OP_SET_LIFECYCLE, call_set_lifecycle, "set_lifecycle", BY_KEY, NEEDS_AWAKE,
          {{"PATCH", SANDBOX_PATH "/lifecycle"}}, INPUT_JSON, lifetime_fields, request_check_lifetime)
OPERATION(OP_PAUSE, call_pause, "pause", BY_KEY, NEEDS_AWAKE, {{"POST", SANDBOX_PATH "/pause"}})
OPERATION(OP_RESUME, call_resume, "resume", BY_KEY, NEEDS_AWAKE, {{"POST", SANDBOX_PATH "/resume"}})
OPERATION(OP_HIBERNATE, call_hibernate, "hibernate", BY_KEY, NEEDS_SANDBOX,
          {{"POST", SANDBOX_PATH "/hibernate"}}, INPUT_JSON,
          FIELDS({"cold", FIELD_BITS, IN_REQUEST(hibernate_flags), .max = DAYFLY_HIBERNATE_COLD}))
OPERATION(OP_WAKE, call_wake, "wake", BY_KEY, NEEDS_SANDBOX,
          {{"POST", SANDBOX_PATH "/wake"}}, INPUT_JSON,
          FIELDS({"cold", FIELD_BITS, IN_REQUEST(wake_flags), .max = DAYFLY_WAKE_COLD},
                 {"ttl_seconds", FIELD_NUMBER, IN_REQUEST(wake_ttl_seconds), false, 1, SECONDS_MAX}))
OPERATION(OP_FORK, call_fork, "fork", BY_KEY, NEEDS_AWAKE,
          {{"POST", SANDBOX_PATH "/fork", REPLY_CREATED}}, INPUT_JSON, fork_fields, request_check_fork)
OPERATION(OP_FORK_TREE, call_fork, "fork_tree", BY_KEY, NEEDS_AWAKE,
          {{"POST", SANDBOX_PATH "/fork-tree", REPLY_CREATED}}, INPUT_JSON, fork_fields,
          request_check_create)
OPERATION(OP_EXEC, call_exec, "exec", BY_KEY, NEEDS_GUEST,
          {{"POST", SANDBOX_PATH "/exec", REPLY_OUTPUT},
           {"POST", SANDBOX_PATH "/exec/stream", REPLY_EVENTS}},
          INPUT_JSON, command_fields, request_check_command, .ends_with_caller = true)
OPERATION(OP_LOGS, call_logs, "logs", BY_KEY, NEEDS_RECORD,
          {{"GET", SANDBOX_PATH "/logs", REPLY_BYTES, "text/plain; charset=utf-8"}}, INPUT_QUERY,
          FIELDS(TRUTH_FIELD("follow", follow)), .is_passive = true)
OPERATION(OP_FOLLOW_LOGS, call_follow_logs, "follow_logs", BY_KEY, NEEDS_SANDBOX,
          {{"GET", SANDBOX_PATH "/logs/stream", REPLY_EVENTS}}, .is_passive = true,
          .ends_with_caller = true)

OPERATION(OP_START_PROCESS, call_start_process, "start_process", BY_KEY, NEEDS_GUEST,
          {{"POST", SANDBOX_PATH "/processes", REPLY_CREATED}}, INPUT_JSON, process_fields,
          request_check_command)
OPERATION(OP_LIST_PROCESSES, call_list_processes, "list_processes", BY_KEY, NEEDS_GUEST,
          {{"GET", SANDBOX_PATH "/processes", REPLY_LIST, "items"}}, .tokens = TOKEN_ACCESS)
OPERATION(OP_INSPECT_PROCESS, call_inspect_process, "inspect_process", BY_KEY, NEEDS_GUEST,
          {{"GET", PROCESS_PATH}}, .fields = FIELDS(PID_FIELD), .tokens = TOKEN_ACCESS)
OPERATION(OP_WAIT_PROCESS, call_wait_process, "wait_process", BY_KEY, NEEDS_GUEST,
          {{"POST", PROCESS_PATH "/wait"}}, INPUT_JSON, FIELDS(PID_FIELD, TIMEOUT_FIELD),
          .ends_with_caller = true)
OPERATION(OP_READ_PROCESS, call_read_process, "read_process", BY_KEY, NEEDS_GUEST,
          {{"GET", PROCESS_PATH "/output", REPLY_LIST, "pieces"},
           {"GET", PROCESS_PATH "/output/stream", REPLY_EVENTS}}, INPUT_QUERY,
          FIELDS(PID_FIELD, TRUTH_FIELD("follow", follow),
                 {"offset", FIELD_NUMBER, IN_REQUEST(process.offset), .max = INT64_MAX}),
          .ends_with_caller = true, .tokens = TOKEN_ACCESS)
OPERATION(OP_WRITE_PROCESS, call_write_process, "write_process", BY_KEY, NEEDS_GUEST,
          {{"POST", PROCESS_PATH "/stdin"}}, INPUT_FILE,
          FIELDS(PID_FIELD, TRUTH_FIELD("close", process.closes)), .is_interactive = true,
          .tokens = TOKEN_ACCESS)
OPERATION(OP_SIGNAL_PROCESS, call_signal_process, "signal_process", BY_KEY, NEEDS_GUEST,
          {{"POST", PROCESS_PATH "/signal"}}, INPUT_JSON,
          FIELDS(PID_FIELD, {"signal", FIELD_STRING, IN_REQUEST(process.signal), true, 1, 32}),
          .tokens = TOKEN_ACCESS)
OPERATION(OP_RESIZE_PROCESS, call_resize_process, "resize_process", BY_KEY, NEEDS_GUEST,
          {{"POST", PROCESS_PATH "/resize"}}, INPUT_JSON,
          FIELDS(PID_FIELD, {"rows", FIELD_NUMBER, IN_REQUEST(command.rows), true, 1, UINT16_MAX},
                 {"columns", FIELD_NUMBER, IN_REQUEST(command.columns), true, 1, UINT16_MAX}),
          .tokens = TOKEN_ACCESS)

OPERATION(OP_RUN_CODE, call_run_code, "run_code", BY_KEY, NEEDS_GUEST,
          {{"POST", SANDBOX_PATH "/code", REPLY_OUTPUT, "results"},
           {"POST", SANDBOX_PATH "/code/stream", REPLY_EVENTS}}, INPUT_JSON,
          FIELDS(TEXT_FIELD(code, true), TIMEOUT_FIELD,
                 {"context", FIELD_STRING, IN_REQUEST(name), false, 1, KIB},
                 {"env", FIELD_OBJECT, IN_REQUEST(command.variables)}), request_check_variables,
          .ends_with_caller = true, .tokens = TOKEN_ACCESS)
OPERATION(OP_LIST_CONTEXTS, call_list_contexts, "list_contexts", BY_KEY, NEEDS_GUEST,
          {{"GET", SANDBOX_PATH "/contexts", REPLY_LIST, "items"}},
          .tokens = TOKEN_ACCESS | TOKEN_TRAFFIC)
OPERATION(OP_INTERRUPT_CONTEXT, call_interrupt_context, "interrupt_context", BY_KEY, NEEDS_GUEST,
          {{"POST", SANDBOX_PATH "/contexts/*/interrupt"}}, .fields = FIELDS(TEXT_FIELD(name, true)))
OPERATION(OP_REMOVE_CONTEXT, call_remove_context, "remove_context", BY_KEY, NEEDS_GUEST,
          {{"DELETE", SANDBOX_PATH "/contexts/*"}, {"DELETE", SANDBOX_PATH "/repl/sessions/*"}},
          .fields = FIELDS(TEXT_FIELD(name, true)), .tokens = TOKEN_ACCESS | TOKEN_TRAFFIC)
OPERATION(OP_OPEN_SESSION, call_open_session, "open_session", BY_KEY, NEEDS_GUEST,
          {{"POST", SANDBOX_PATH "/repl/sessions", REPLY_CREATED}}, INPUT_JSON,
          FIELDS({"language", FIELD_CHOICE, IN_REQUEST(language),
                  .choices = (const char *const[]){"python", NULL}},
                 NAME_FIELD("id", name, false),
                 {"cwd", FIELD_STRING, IN_REQUEST(path), false, 1, PATH_MAX - 1}),
          .tokens = TOKEN_ACCESS | TOKEN_TRAFFIC)
OPERATION(OP_RUN_IN_SESSION, call_run_in_session, "run_in_session", BY_KEY, NEEDS_GUEST,
          {{"POST", SANDBOX_PATH "/repl/sessions/*/run", REPLY_OUTPUT, "results"}}, INPUT_JSON,
          FIELDS(TEXT_FIELD(name, true), TEXT_FIELD(code, true),
                 {"timeout_ms", FIELD_NUMBER, IN_REQUEST(timeout_ms), .max = SECONDS_MAX * 1000UL}),
          .ends_with_caller = true)

OPERATION(OP_READ_FILE, call_read_file, "read_file", BY_KEY, NEEDS_GUEST,
          {{"GET", SANDBOX_PATH "/fs", REPLY_BYTES, "application/octet-stream"}}, INPUT_QUERY,
          FIELDS(PATH_FIELD), .tokens = TOKEN_ACCESS)
OPERATION(OP_WRITE_FILE, call_write_file, "write_file", BY_KEY, NEEDS_GUEST,
          {{"PUT", SANDBOX_PATH "/fs"}}, INPUT_FILE,
          FIELDS(PATH_FIELD, {"mode", FIELD_STRING, IN_REQUEST(mode), false, 3, 4}, USER_FIELD,
                 SECOND_PATH_FIELD("name", false),
                 {"attributes", FIELD_OBJECT, IN_REQUEST(attributes.typed)},
                 NAME_FIELD("remove_attributes", attributes.removed, false)),
          request_check_attributes, .tokens = TOKEN_ACCESS)
OPERATION(OP_READ_TREE, call_read_tree, "read_tree", BY_KEY, NEEDS_GUEST,
          {{"GET", SANDBOX_PATH "/fs/tree", REPLY_BYTES, "application/x-tar"}}, INPUT_QUERY,
          FIELDS(PATH_FIELD))
OPERATION(OP_WRITE_TREE, call_write_tree, "write_tree", BY_KEY, NEEDS_GUEST,
          {{"PUT", SANDBOX_PATH "/fs/tree"}}, INPUT_FILE,
          FIELDS(PATH_FIELD, USER_FIELD, SECOND_PATH_FIELD("name", false)))
OPERATION(OP_REMOVE_FILE, call_remove_file, "remove_file", BY_KEY, NEEDS_GUEST,
          {{"DELETE", SANDBOX_PATH "/fs"}}, INPUT_QUERY,
          FIELDS(PATH_FIELD, TRUTH_FIELD("recursive", recursive)), .tokens = TOKEN_ACCESS)
OPERATION(OP_STAT, call_stat, "stat", BY_KEY, NEEDS_GUEST,
          {{"GET", SANDBOX_PATH "/fs/stat"}}, INPUT_QUERY, FIELDS(PATH_FIELD),
          .tokens = TOKEN_ACCESS)
OPERATION(OP_LIST_DIRECTORY, call_list_directory, "list_directory", BY_KEY, NEEDS_GUEST,
          {{"GET", SANDBOX_PATH "/fs/dir", REPLY_LIST, "entries"}}, INPUT_QUERY,
          FIELDS(PATH_FIELD, TRUTH_FIELD("recursive", recursive)), .tokens = TOKEN_ACCESS)
OPERATION(OP_MAKE_DIRECTORY, call_make_directory, "make_directory", BY_KEY, NEEDS_GUEST,
          {{"PUT", SANDBOX_PATH "/fs/dir"}}, INPUT_QUERY, FIELDS(PATH_FIELD, USER_FIELD),
          .tokens = TOKEN_ACCESS)
OPERATION(OP_EXISTS, call_exists, "exists", BY_KEY, NEEDS_GUEST,
          {{"GET", SANDBOX_PATH "/fs/exists"}}, INPUT_QUERY, FIELDS(PATH_FIELD),
          .tokens = TOKEN_ACCESS)
OPERATION(OP_RENAME, call_rename, "rename", BY_KEY, NEEDS_GUEST,
          {{"POST", SANDBOX_PATH "/fs/rename"}}, INPUT_QUERY,
          FIELDS(PATH_FIELD, SECOND_PATH_FIELD("to", true)), .tokens = TOKEN_ACCESS)
OPERATION(OP_WATCH, call_watch, "watch", BY_KEY, NEEDS_GUEST,
          {{"GET", SANDBOX_PATH "/fs/watch", REPLY_EVENTS}}, INPUT_QUERY,
          FIELDS(PATH_FIELD, TRUTH_FIELD("recursive", recursive)), .ends_with_caller = true,
          .tokens = TOKEN_ACCESS)

OPERATION(OP_LIST_PORTS, call_list_ports, "list_ports", BY_KEY, NEEDS_GUEST,
          {{"GET", SANDBOX_PATH "/ports", REPLY_LIST, "ports"}})
OPERATION(OP_WAIT_PORT, call_wait_port, "wait_port", BY_KEY, NEEDS_GUEST,
          {{"POST", SANDBOX_PATH "/ports/wait"}}, INPUT_JSON, FIELDS(PORT_FIELD(true), TIMEOUT_FIELD),
          .ends_with_caller = true)

OPERATION(OP_GET_EGRESS, call_get_egress, "get_egress", BY_KEY, NEEDS_AWAKE,
          {{"GET", SANDBOX_PATH "/egress"}})
OPERATION(OP_SET_EGRESS, call_set_egress, "set_egress", BY_KEY, NEEDS_AWAKE,
          {{"PATCH", SANDBOX_PATH "/egress"}}, INPUT_JSON, egress_fields, request_check_create)
OPERATION(OP_EGRESS_LOG, call_egress_log, "egress_log", BY_KEY, NEEDS_AWAKE,
          {{"GET", SANDBOX_PATH "/egress/log", REPLY_LIST, "events"}})
OPERATION(OP_FOLLOW_EGRESS_LOG, call_follow_egress_log, "follow_egress_log", BY_KEY, NEEDS_AWAKE,
          {{"GET", SANDBOX_PATH "/egress/log/stream", REPLY_EVENTS}}, .ends_with_caller = true)

OPERATION(OP_SET_SECRET, call_set_secret, "set_secret", BY_KEY, NEEDS_NOTHING,
          {{"PUT", "/v1/secrets/*"}}, INPUT_JSON,
          FIELDS({"", FIELD_TABLE, IN_REQUEST(secret), .fields = secret_fields}), request_check_secret)
OPERATION(OP_LIST_SECRETS, call_list_secrets, "list_secrets", BY_KEY, NEEDS_NOTHING,
          {{"GET", "/v1/secrets", REPLY_LIST, "items"}})
OPERATION(OP_REMOVE_SECRET, call_remove_secret, "remove_secret", BY_KEY, NEEDS_NOTHING,
          {{"DELETE", "/v1/secrets/*"}}, .fields = FIELDS(TEXT_FIELD(name, true)))

OPERATION(OP_SIGN_PREVIEW, call_sign_preview, "sign_preview", BY_KEY, NEEDS_SANDBOX,
          {{"POST", SANDBOX_PATH "/previews"}}, INPUT_JSON,
          FIELDS(PORT_FIELD(true),
                 {"ttl_seconds", FIELD_NUMBER, IN_REQUEST(ttl_seconds), false, 1, SECONDS_MAX}))
OPERATION(OP_REVOKE_PREVIEWS, call_revoke_previews, "revoke_previews", BY_KEY, NEEDS_SANDBOX,
          {{"POST", SANDBOX_PATH "/previews/revoke"}}, INPUT_JSON, FIELDS(PORT_FIELD(false)))
OPERATION(OP_BROWSER, call_browser, "browser", BY_KEY, NEEDS_SANDBOX,
          {{"GET", SANDBOX_PATH "/browser", REPLY_BROWSER}})
OPERATION(OP_PREVIEW, call_preview, "preview", BY_SANDBOX_ID, NEEDS_GUEST,
          .fields = FIELDS(PORT_FIELD(true), TEXT_FIELD(token, false)))
OPERATION(OP_SIGNED_PREVIEW, call_signed_preview, "signed_preview", BY_TOKEN, NEEDS_GUEST)
OPERATION(OP_CDP, call_cdp, "cdp", BY_TOKEN, NEEDS_GUEST)
OPERATION(OP_VIEW, call_view, "view", BY_TOKEN, NEEDS_GUEST)
OPERATION(OP_WATCH_BROWSER, call_watch_browser, "watch_browser", BY_TOKEN, NEEDS_GUEST)
OPERATION(OP_DENIAL, call_denial, "denial", BY_TOKEN, NEEDS_AWAKE,
          .fields = FIELDS({"name", FIELD_STRING, IN_REQUEST(name), true, 1, KIB}, PORT_FIELD(true)))

OPERATION(OP_DIFF, call_diff, "diff", BY_KEY, NEEDS_GUEST,
          {{"GET", SANDBOX_PATH "/diff", REPLY_LIST, "items"}}, INPUT_QUERY,
          FIELDS(OPTIONAL_PATH_FIELD, STATE_FIELDS),
          .ends_with_caller = true)
OPERATION(OP_PATCH, call_patch, "patch", BY_KEY, NEEDS_GUEST,
          {{"GET", SANDBOX_PATH "/patch", REPLY_BYTES, "application/octet-stream"}}, INPUT_QUERY,
          FIELDS(OPTIONAL_PATH_FIELD, STATE_FIELDS),
          .ends_with_caller = true)
OPERATION(OP_MERGE, call_merge, "merge", BY_KEY, NEEDS_GUEST,
          {{"POST", SANDBOX_PATH "/merge", REPLY_MERGE}}, INPUT_JSON,
          FIELDS(NAME_FIELD("sandbox", sandbox_id, true), OPTIONAL_PATH_FIELD, STATE_FIELDS),
          .ends_with_caller = true)
OPERATION(OP_RESTORE, call_restore, "restore", BY_KEY, NEEDS_AWAKE,
          {{"POST", SANDBOX_PATH "/restore"}}, INPUT_JSON,
          FIELDS(NAME_FIELD("sandbox", sandbox_id, false), STATE_FIELDS))
OPERATION(OP_CREATE_CHECKPOINT, call_create_checkpoint, "create_checkpoint", BY_KEY, NEEDS_AWAKE,
          {{"POST", SANDBOX_PATH "/checkpoints", REPLY_CREATED}})
OPERATION(OP_LIST_CHECKPOINTS, call_list_checkpoints, "list_checkpoints", BY_KEY, NEEDS_SANDBOX,
          {{"GET", SANDBOX_PATH "/checkpoints", REPLY_LIST, "items"}}, .is_passive = true)
OPERATION(OP_REMOVE_CHECKPOINT, call_remove_checkpoint, "remove_checkpoint", BY_KEY, NEEDS_SANDBOX,
          {{"DELETE", SANDBOX_PATH "/checkpoints/*"}}, .fields = FIELDS(TEXT_FIELD(name, true)))
OPERATION(OP_PROMOTE, call_promote, "promote", BY_KEY, NEEDS_AWAKE,
          {{"POST", SANDBOX_PATH "/promote"}}, INPUT_JSON,
          FIELDS({"cleanup_siblings", FIELD_BOOL, IN_REQUEST(ends_siblings)},
                 NAME_FIELD("tree_id", name, false)))

OPERATION(OP_CREATE_SNAPSHOT, call_create_snapshot, "create_snapshot", BY_KEY, NEEDS_AWAKE,
          {{"POST", SANDBOX_PATH "/snapshots", REPLY_CREATED}}, INPUT_JSON,
          FIELDS(TEXT_FIELD(name, false)))
OPERATION(OP_LIST_SNAPSHOTS, call_list_snapshots, "list_snapshots", BY_KEY, NEEDS_NOTHING,
          {{"GET", "/v1/snapshots"}}, INPUT_QUERY, FIELDS(TEXT_FIELD(sandbox_id, false)))
OPERATION(OP_GET_SNAPSHOT, call_get_snapshot, "get_snapshot", BY_KEY, NEEDS_NOTHING,
          {{"GET", "/v1/snapshots/*"}}, .fields = FIELDS(TEXT_FIELD(name, true)))
OPERATION(OP_REMOVE_SNAPSHOT, call_remove_snapshot, "remove_snapshot", BY_KEY, NEEDS_NOTHING,
          {{"DELETE", "/v1/snapshots/*"}}, .fields = FIELDS(TEXT_FIELD(name, true)))

OPERATION(OP_LIST_TEMPLATES, call_list_templates, "list_templates", BY_KEY, NEEDS_NOTHING,
          {{"GET", "/v1/templates", REPLY_LIST, "items"}})
OPERATION(OP_BUILD_TEMPLATE, call_build_template, "build_template", BY_ADMIN_KEY, NEEDS_NOTHING,
          {{"PUT", "/v1/templates/*", REPLY_EVENTS}}, INPUT_JSON,
          FIELDS(TEXT_FIELD(name, true), TEXT_FIELD(recipe, false)))
OPERATION(OP_BUILD_IMAGE, call_build_image, "build_image", BY_KEY, NEEDS_NOTHING,
          {{"POST", "/v1/templates/*/build", REPLY_EVENTS}}, INPUT_FILE, image_fields,
          request_check_image)
OPERATION(OP_REMOVE_TEMPLATE, call_remove_template, "remove_template", BY_KEY, NEEDS_NOTHING,
          {{"DELETE", "/v1/templates/*"}}, .fields = FIELDS(TEXT_FIELD(name, true)))

/* Only the front's translation of E2B's protocol calls these operations, so they have no route. */
OPERATION(OP_FOLLOW_PROCESS, call_exec, "follow_process", BY_KEY, NEEDS_GUEST,
          .fields = FIELDS({"", FIELD_TABLE, .fields = process_fields},
                           {"stdin", FIELD_BITS, IN_REQUEST(command.options.flags), true,
                            DAYFLY_EXEC_DETACH | DAYFLY_EXEC_FOLLOW,
                            DAYFLY_EXEC_START | DAYFLY_EXEC_FOLLOW}),
          request_check_command, .tokens = TOKEN_ACCESS, .ends_with_caller = true)
OPERATION(OP_GET_RULES, call_get_rules, "get_rules", BY_KEY, NEEDS_SANDBOX, .is_passive = true)
OPERATION(OP_FIND_HOME, call_find_home, "find_home", BY_KEY, NEEDS_GUEST,
          .fields = FIELDS(USER_FIELD), .tokens = TOKEN_ACCESS | TOKEN_TRAFFIC)
OPERATION(OP_OPEN_WATCHER, call_open_watcher, "open_watcher", BY_KEY, NEEDS_GUEST,
          .fields = FIELDS(PATH_FIELD, TRUTH_FIELD("recursive", recursive)), .tokens = TOKEN_ACCESS)
OPERATION(OP_READ_WATCHER, call_read_watcher, "read_watcher", BY_KEY, NEEDS_GUEST,
          .fields = FIELDS(WATCHER_FIELD), .tokens = TOKEN_ACCESS)
OPERATION(OP_CLOSE_WATCHER, call_close_watcher, "close_watcher", BY_KEY, NEEDS_GUEST,
          .fields = FIELDS(WATCHER_FIELD), .tokens = TOKEN_ACCESS)
OPERATION(OP_FIND_SIGNER, call_find_signer, "find_signer", BY_ANYONE, .fields = signature_fields)
OPERATION(OP_STAGE_PART, call_stage_part, "stage_part", BY_KEY, .input = INPUT_FILE,
          .tokens = TOKEN_UPLOAD)
OPERATION(OP_START_BUILD, call_start_build, "start_build", BY_KEY,
          .fields = FIELDS({"", FIELD_TABLE, .fields = image_fields}, BUILD_ID_FIELD,
                           {"text", FIELD_STRING, IN_REQUEST(recipe), true, 1, MIB},
                           {"parts", FIELD_STRINGS, IN_REQUEST(build.parts), .max = KIB}),
          request_check_image)
OPERATION(OP_READ_BUILD, call_read_build, "read_build", BY_KEY,
          .fields = FIELDS(BUILD_ID_FIELD,
                           {"offset", FIELD_NUMBER, IN_REQUEST(build.first_line), .max = INT64_MAX},
                           {"limit", FIELD_NUMBER, IN_REQUEST(listing.limit), true, 0, INT32_MAX}))

/* A node calls these operations on other nodes while it serves some other call. The cluster's
 * placement supplies the real handlers of the last three. */
OPERATION(OP_LOCATE, call_locate, "locate", BY_NODE,
          .fields = FIELDS(TEXT_FIELD(kind, false), TEXT_FIELD(shown, true)))
OPERATION(OP_LOCATE_ENDED, call_locate_ended, "locate_ended", BY_NODE_FOR_KEY,
          .fields = FIELDS(TEXT_FIELD(shown, true)))
OPERATION(OP_LOCATE_SIGNER, call_find_signer, "locate_signer", BY_NODE, .fields = signature_fields)
OPERATION(OP_USAGE, call_usage, "usage", BY_NODE_FOR_KEY,
          .fields = FIELDS({"exact", FIELD_BOOL, IN_REQUEST(fresh.sandboxes)},
                           {"exact_storage", FIELD_BOOL, IN_REQUEST(fresh.storage)}))
OPERATION(OP_ADOPT, call_adopt, "adopt", BY_NODE_FOR_KEY,
          .fields = fork_fields, request_check_create)
OPERATION(OP_OWN_SNAPSHOTS, call_own_snapshots, "own_snapshots", BY_NODE_FOR_KEY,
          .fields = FIELDS(TEXT_FIELD(name, false), TEXT_FIELD(sandbox_id, false)))
OPERATION(OP_END_SIBLINGS, call_end_siblings, "end_siblings", BY_NODE_FOR_KEY,
          .fields = FIELDS(NAME_FIELD("name", name, true)))
OPERATION(OP_SYNC_SECRET, call_unsupported, "sync_secret", BY_NODE_FOR_KEY,
          .fields = FIELDS(TEXT_FIELD(name, true)))
OPERATION(OP_LEND, call_unsupported, "lend", BY_NODE_FOR_KEY)
OPERATION(OP_PULL_TEMPLATE, call_unsupported, "pull_template", BY_NODE_FOR_KEY,
          .fields = FIELDS(TEXT_FIELD(name, true)))
/* clang-format on */
