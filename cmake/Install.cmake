# What `cmake --install` puts where. The component `programs` is for operators, `client` for programmers.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME programs)
install(TARGETS cardroom-server cardroom-shim cardroomctl)
# kubectl runs a program of this name for `kubectl cardroom`.
file(MAKE_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
file(CREATE_LINK cardroomctl "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/kubectl-cardroom" SYMBOLIC)
install(FILES "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/kubectl-cardroom" TYPE BIN)
install(FILES README.md CHANGELOG.md TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs examples TYPE DOC)
install(DIRECTORY charts DESTINATION "${CMAKE_INSTALL_DATADIR}/cardroom")

function(_cardroom_install_completion shell folder name)
  set(script "${PROJECT_BINARY_DIR}/completion.${shell}")
  install(CODE "execute_process(COMMAND \"$<TARGET_FILE:cardroomctl>\" completion ${shell}
                                OUTPUT_FILE \"${script}\" COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES "${script}" DESTINATION "${CMAKE_INSTALL_DATADIR}/${folder}" RENAME ${name})
endfunction()
_cardroom_install_completion(bash bash-completion/completions cardroomctl)
_cardroom_install_completion(zsh zsh/vendor-completions _cardroomctl)
_cardroom_install_completion(fish fish/vendor_completions.d cardroomctl.fish)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME client)
foreach(name client proto)
  set_property(TARGET cardroom_${name} PROPERTY EXPORT_NAME ${name})
  foreach(property INTERFACE_INCLUDE_DIRECTORIES INTERFACE_SYSTEM_INCLUDE_DIRECTORIES)
    get_property(folders TARGET cardroom_${name} PROPERTY ${property})
    list(TRANSFORM folders REPLACE "^(.+)$" "$<BUILD_INTERFACE:\\1>")
    set_property(TARGET cardroom_${name} PROPERTY ${property} ${folders})
  endforeach()
endforeach()
target_compile_features(cardroom_client INTERFACE cxx_std_20)
# The archive holds the objects of adapters/access, which need it.
set_property(TARGET cardroom_client APPEND PROPERTY INTERFACE_LINK_LIBRARIES
  "$<INSTALL_INTERFACE:$<LINK_ONLY:OpenSSL::SSL>>")
# With the second folder, the header is included as it is in the source.
install(TARGETS cardroom_client cardroom_proto EXPORT Cardroom
  INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}" "${CMAKE_INSTALL_INCLUDEDIR}/cardroom")
install(FILES clients/cpp/client.h DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/cardroom/clients/cpp")
install(DIRECTORY "${PROJECT_BINARY_DIR}/proto/generated/cardroom" proto/cardroom TYPE INCLUDE
  FILES_MATCHING PATTERN "*.h" PATTERN "*.proto")
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/libcardroom-dev" RENAME copyright)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/Cardroom")
install(EXPORT Cardroom NAMESPACE Cardroom:: FILE CardroomTargets.cmake DESTINATION "${package_folder}")
write_basic_package_version_file(CardroomConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/CardroomConfig.cmake "${PROJECT_BINARY_DIR}/CardroomConfigVersion.cmake"
  DESTINATION "${package_folder}")
