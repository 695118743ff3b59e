cardroom_program(kubeapi-probe cardroom_kubeapi)
target_compile_options(kubeapi-probe PRIVATE -O0)
set_target_properties(kubeapi-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test/bin")
