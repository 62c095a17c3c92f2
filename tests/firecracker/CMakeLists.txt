# It runs in guests, which have no libraries.
if(NOT DAYFLY_SANITIZE)
  add_executable(vsock_peer vsock_peer.c)
  target_link_options(vsock_peer PRIVATE -static-pie -s)
endif()
