# GCC 12 takes every move of an empty absl::InlinedVector for a read of uninitialised memory.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
# Without the processor's own instruction, counting a mask's cards is a library call on the hottest path.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_compile_options(-mpopcnt)
endif()
cardroom_add_subfolders()
set_property(TARGET cardroom_core_rules cardroom_core_fit cardroom_core_search APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
