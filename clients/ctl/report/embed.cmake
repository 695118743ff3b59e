# Writes OUTPUT, the source file that defines what page_files.h declares.

function(embed name pattern)
  file(GLOB files "${CMAKE_CURRENT_LIST_DIR}/page/${pattern}")
  set(joined "")
  foreach(file IN LISTS files)
    file(READ "${file}" text)
    string(APPEND joined "${text}")
  endforeach()
  file(APPEND "${OUTPUT}" "const char* const cardroom::report::${name} = R\"embedded(${joined})embedded\";\n")
endfunction()

file(WRITE "${OUTPUT}" "#include \"clients/ctl/report/page_files.h\"\n")
embed(kHtml *.html)
embed(kStyle *.css)
embed(kScript *.js)
