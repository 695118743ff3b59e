add_subdirectory(doctor)
cardroom_library(cardroom_ctl
  PUBLIC cardroom_client cardroom_doctor
  PRIVATE cardroom_documents cardroom_server cardroom_simulate absl::str_format absl::strings CLI11::CLI11
          nlohmann_json::nlohmann_json)
cardroom_program(cardroomctl cardroom_ctl)
set_source_files_properties(command_line.cc PROPERTIES
  COMPILE_DEFINITIONS CARDROOM_VERSION="${PROJECT_VERSION}")
