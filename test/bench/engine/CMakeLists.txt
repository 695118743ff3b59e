cardroom_program(cardroom-bench cardroom_bench_support cardroom_cel benchmark::benchmark)
target_sources(cardroom-bench PRIVATE claims.cc devices.cc rules.cc teams.cc)
set_target_properties(cardroom-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test/bin")
