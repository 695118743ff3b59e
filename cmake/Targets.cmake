# Helpers that declare one target per folder.
#
# Headers are included by their path from the repository's root, but the root is on no include
# path. Each target gets a directory that holds only links to its own headers, so including a
# header of a folder that the target does not link fails to build.

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  set(CARDROOM_SANITIZER_SUPPORT cardroom_grpc_locks)
endif()

function(_cardroom_expose_headers target scope)
  file(RELATIVE_PATH folder "${PROJECT_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}")
  set(root "${PROJECT_BINARY_DIR}/include/${target}")
  file(MAKE_DIRECTORY "${root}/${folder}")
  file(GLOB headers CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.h)
  foreach(header IN LISTS headers)
    file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/${header}" "${root}/${folder}/${header}" SYMBOLIC)
  endforeach()
  target_include_directories(${target} ${scope} "${root}")
  if(NOT scope STREQUAL INTERFACE)
    target_compile_options(${target} PRIVATE ${CARDROOM_WARNINGS})
  endif()
endfunction()

# cardroom_library(NAME [PUBLIC libs...] [PRIVATE libs...]): every .cc of this folder but main.cc.
function(cardroom_library name)
  cmake_parse_arguments(ARG "" "" "PUBLIC;PRIVATE" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  if(NOT sources)
    add_library(${name} INTERFACE)
    _cardroom_expose_headers(${name} INTERFACE)
    target_link_libraries(${name} INTERFACE ${ARG_PUBLIC})
    return()
  endif()
  add_library(${name} STATIC ${sources})
  _cardroom_expose_headers(${name} PUBLIC)
  target_link_libraries(${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()

# cardroom_program(NAME libs...): this folder's main.cc.
function(cardroom_program name)
  add_executable(${name} main.cc)
  target_compile_options(${name} PRIVATE ${CARDROOM_WARNINGS})
  target_link_libraries(${name} PRIVATE ${ARGN} ${CARDROOM_SANITIZER_SUPPORT})
endfunction()

# Tests run from the repository's root and name their files from there.
function(_cardroom_add_test name program)
  add_test(NAME ${name}
           COMMAND ${program} --gtest_brief=1 "--gtest_output=xml:${PROJECT_BINARY_DIR}/reports/gtest/${name}.xml"
           WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
endfunction()

# cardroom_test(NAME libs...): every .cc of this folder, as one GoogleTest program. Test code is not
# optimised, which halves its build time; the libraries under test are. Never do that in a program:
# the linker keeps the first copy of each inline function, so one such file slows all the others.
# With SHARDS N, CTest runs it in N parts, so that a long one uses every core.
function(cardroom_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" SHARDS "")
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name} ${sources})
  _cardroom_expose_headers(${name} PRIVATE)
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${arg_UNPARSED_ARGUMENTS} GTest::gmock GTest::gtest_main
                                        ${CARDROOM_SANITIZER_SUPPORT})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test/bin")
  if(NOT arg_SHARDS)
    _cardroom_add_test(${name} ${name})
    return()
  endif()
  foreach(shard RANGE 1 ${arg_SHARDS})
    math(EXPR index "${shard} - 1")
    _cardroom_add_test(${name}_${shard} ${name})
    set_tests_properties(${name}_${shard} PROPERTIES
                         ENVIRONMENT "GTEST_TOTAL_SHARDS=${arg_SHARDS};GTEST_SHARD_INDEX=${index}")
  endforeach()
endfunction()

# Adds each subfolder that has a CMakeLists.txt.
function(cardroom_add_subfolders)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    get_filename_component(folder "${list}" DIRECTORY)
    add_subdirectory("${folder}")
  endforeach()
endfunction()
