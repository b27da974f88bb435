upwell_require(CLI zlib zlib1g-dev)
upwell_require(CLI libzstd libzstd-dev)
upwell_require(CLI jansson libjansson-dev)
upwell_require(CLI libutf8proc libutf8proc-dev)
upwell_require(ICU icu-i18n libicu-dev) # Only its headers: it is loaded on demand.
upwell_require(INPUT libxxhash libxxhash-dev)

# Text, memory and messages, which the server uses too.
add_library(cli_support STATIC support.c terminal.c)
target_include_directories(cli_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(cli_support SYSTEM PUBLIC ${CLI_INCLUDE_DIRS})
target_link_libraries(cli_support PUBLIC upwell_static ${CLI_LIBRARIES})

# Everything else but main, so that a fuzz target can link it.
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS *.c)
list(FILTER cli_sources EXCLUDE REGEX "/cli/(main|support|terminal)\\.c$")
add_library(cli STATIC ${cli_sources})
target_include_directories(cli SYSTEM PRIVATE ${INPUT_INCLUDE_DIRS} ${ICU_INCLUDE_DIRS})
target_link_libraries(cli PUBLIC server cli_support ${INPUT_LIBRARIES})

add_executable(upwell_cli main.c)
target_link_libraries(upwell_cli PRIVATE cli)
set_target_properties(upwell_cli PROPERTIES OUTPUT_NAME upwell
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS upwell_cli)

# The command writes its own manual page and completions, which a cross build cannot run it for.
if(NOT CMAKE_CROSSCOMPILING)
  set(made ${CMAKE_CURRENT_BINARY_DIR})
  add_custom_command(
    OUTPUT ${made}/upwell.1 ${made}/upwell.bash ${made}/_upwell ${made}/upwell.fish
    COMMAND upwell_cli manual > upwell.1
    COMMAND upwell_cli completion bash > upwell.bash
    COMMAND upwell_cli completion zsh > _upwell
    COMMAND upwell_cli completion fish > upwell.fish
    DEPENDS upwell_cli)
  add_custom_target(cli_documents ALL DEPENDS ${made}/upwell.1)
  install(FILES ${made}/upwell.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES ${made}/upwell.bash RENAME upwell
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  install(FILES ${made}/_upwell DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
  install(FILES ${made}/upwell.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
endif()
