cardroom_program(cardroom-bench-calls cardroom_client absl::str_format absl::strings)
set_target_properties(cardroom-bench-calls PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test/bin")
