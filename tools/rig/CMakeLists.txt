if(NOT DAYFLY_SANITIZE)
  add_library(mends MODULE mends.c)
  set_target_properties(mends PROPERTIES PREFIX "")
endif()
