add_subdirectory(doctor)
add_subdirectory(report)
cardroom_library(cardroom_ctl
  PUBLIC cardroom_client cardroom_core_base cardroom_doctor cardroom_server
  PRIVATE cardroom_documents cardroom_kube cardroom_report cardroom_server_snapshot cardroom_simulate absl::str_format absl::strings CLI11::CLI11
          CURL::libcurl nlohmann_json::nlohmann_json)
cardroom_program(cardroomctl cardroom_ctl)
set_source_files_properties(command_line.cc PROPERTIES
  COMPILE_DEFINITIONS CARDROOM_VERSION="${PROJECT_VERSION}")
