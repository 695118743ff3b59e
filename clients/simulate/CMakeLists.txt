find_library(CSV_LIBRARY csv REQUIRED)
cardroom_library(cardroom_simulate
  PUBLIC cardroom_core_plan
  PRIVATE cardroom_documents ${CSV_LIBRARY} Threads::Threads)
# As in core.
target_compile_options(cardroom_simulate PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
