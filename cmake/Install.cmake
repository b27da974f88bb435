# The two libraries, and what `make install` puts where.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Both libraries come from one object in which only upw_* is global, so that even a static link
# cannot collide with the engine's internal names.
set(sealed ${PROJECT_BINARY_DIR}/upwell.o)
add_custom_command(
  OUTPUT ${sealed}
  COMMAND ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:engine> -o ${sealed}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=upw_* ${sealed}
  DEPENDS engine
  VERBATIM)
add_custom_target(sealed_object DEPENDS ${sealed})

add_library(upwell_shared SHARED ${sealed})
add_library(upwell_static STATIC ${sealed})
target_link_libraries(upwell_shared PRIVATE ${ENGINE_LIBRARIES})
target_link_libraries(upwell_static INTERFACE ${ENGINE_LIBRARIES})
set_target_properties(upwell_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      EXPORT_NAME upwell)
foreach(library upwell_shared upwell_static)
  add_dependencies(${library} sealed_object)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME upwell LINKER_LANGUAGE C)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/upwell)
install(TARGETS upwell_shared upwell_static EXPORT upwell)
install(FILES include/upwell.h TYPE INCLUDE)
install(EXPORT upwell NAMESPACE upwell:: FILE upwellConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(upwellConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/upwellConfigVersion.cmake DESTINATION ${package_folder})

# The pkg-config file finds the prefix from its own place, so it holds for any install prefix.
file(RELATIVE_PATH pc_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
list(JOIN ENGINE_LIBRARIES " " pc_libraries)
configure_file(cmake/upwell.pc.in upwell.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/upwell.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
