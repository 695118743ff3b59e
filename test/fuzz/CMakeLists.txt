set(parsers cardroom_access cardroom_cel cardroom_server_admission cardroom_server_live cardroom_server_manifests
            cardroom_shim cardroom_simulate)
cardroom_library(cardroom_fuzz PRIVATE ${parsers} nlohmann_json::nlohmann_json)
target_compile_options(cardroom_fuzz PRIVATE -O0)
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(cardroom-fuzz $<TARGET_OBJECTS:cardroom_fuzz>)
  target_link_libraries(cardroom-fuzz PRIVATE -fsanitize=fuzzer ${parsers})
endif()
cardroom_add_subfolders()
