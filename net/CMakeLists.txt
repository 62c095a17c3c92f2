pkg_check_modules(NETWORK REQUIRED libnl-route-3.0)

# Parses and evaluates egress policies. This code makes no changes to the kernel, so libdayfly links
# it too.
add_library(policy STATIC address.c ceiling.c domains.c policy.c proxy.c rule.c rule_list.c
  secret.c)
target_link_libraries(policy PUBLIC base)

add_library(net STATIC
  conntrack.c diagnosis.c firewall.c forwarding.c links.c netlink.c network.c nft.c packet_log.c)
target_include_directories(net SYSTEM PUBLIC ${NETWORK_INCLUDE_DIRS})
target_link_libraries(net PUBLIC policy nl-route-3 nl-3 m)

# libnl, c-ares and OpenSSL can look up names or load modules through libc, which a static program
# cannot do. Dayfly never uses those code paths, so the linker replaces these functions with abort.
if(NOT DAYFLY_SANITIZE)
  foreach(name getaddrinfo getprotobyname getprotobynumber getservbyname getservbyname_r
      getservbyport_r gethostbyname dlopen)
    target_link_options(net INTERFACE LINKER:--wrap=${name},--defsym=__wrap_${name}=abort)
  endforeach()
endif()

dayfly_filters(gateway_filter gateway/filter_list.c)
add_library(gateway STATIC ${gateway_filter}
  gateway/dns.c gateway/event.c gateway/flows.c gateway/gateway.c gateway/handoff.c gateway/head.c
  gateway/hello.c gateway/names.c gateway/packets.c gateway/question.c gateway/reply.c
  gateway/requests.c gateway/resolver.c gateway/verdict.c gateway/zone.c)
target_link_libraries(gateway PUBLIC net cares http_parser resolv)
# Later releases of c-ares deprecate the calls that the gateway uses, but Debian 12's release lacks
# their replacements.
target_compile_definitions(gateway PRIVATE CARES_NO_DEPRECATED)

dayfly_program(dayfly-gateway libexec/dayfly gateway/main.c)
target_link_libraries(dayfly-gateway PRIVATE gateway)

dayfly_filters(interceptor_filter interceptor/filter_list.c)
file(GLOB sources CONFIGURE_DEPENDS interceptor/*.c)
list(FILTER sources EXCLUDE REGEX "/(main|filter_list)\\.c$")
add_library(interceptor STATIC ${interceptor_filter} ${sources})
# Some builds of OpenSSL need zstd.
target_link_libraries(interceptor PUBLIC gateway ssl crypto z zstd)

dayfly_program(dayfly-interceptor libexec/dayfly interceptor/main.c)
target_link_libraries(dayfly-interceptor PRIVATE interceptor)
