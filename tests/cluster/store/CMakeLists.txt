add_executable(lender lender.c)
target_link_libraries(lender PRIVATE sandbox)
