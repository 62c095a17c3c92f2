if(NOT DAYFLY_SANITIZE)
  add_library(vmrun MODULE vmrun.c)
  set_target_properties(vmrun PROPERTIES PREFIX "")
endif()
