cardroom_program(cardroom-bench cardroom_bench_support benchmark::benchmark)
set_target_properties(cardroom-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test/bin")
