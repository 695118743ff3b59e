find_package(OpenSSL REQUIRED)
cardroom_library(cardroom_report
  PUBLIC cardroom_proto absl::time
  PRIVATE cardroom_core_base cardroom_documents cardroom_kube absl::flat_hash_map absl::strings
          nlohmann_json::nlohmann_json OpenSSL::Crypto)

file(GLOB page_files CONFIGURE_DEPENDS page/*.html page/*.css page/*.js)
set(embedded "${CMAKE_CURRENT_BINARY_DIR}/page_files.cc")
add_custom_command(OUTPUT "${embedded}"
  COMMAND "${CMAKE_COMMAND}" "-DOUTPUT=${embedded}" -P "${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake"
  DEPENDS embed.cmake ${page_files} VERBATIM)
target_sources(cardroom_report PRIVATE "${embedded}")
set_source_files_properties("${embedded}" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
