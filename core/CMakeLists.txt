cardroom_library(cardroom_core
  PUBLIC absl::flat_hash_map absl::flat_hash_set absl::btree absl::inlined_vector absl::function_ref
         absl::span absl::status absl::statusor absl::strings absl::str_format absl::time)

# GCC 12 takes every move of an empty absl::InlinedVector for a read of uninitialised memory.
target_compile_options(cardroom_core PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
# Without the processor's own instruction, counting a mask's cards is a library call on the hottest path.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(cardroom_core PRIVATE -mpopcnt)
endif()
