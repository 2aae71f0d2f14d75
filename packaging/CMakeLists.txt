# What `cmake --install` and `cpack` deliver. Neither runs the programs, so both suit a cross build.
include(GNUInstallDirs)
set(data ${CMAKE_INSTALL_DATADIR})
set(config ${PROJECT_SOURCE_DIR}/config)

install(TARGETS covold covol RUNTIME)
install(FILES man/covol.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES man/covold.toml.5 DESTINATION ${CMAKE_INSTALL_MANDIR}/man5)
install(FILES man/covold.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
install(FILES completions/covol.bash DESTINATION ${data}/bash-completion/completions RENAME covol)
install(FILES completions/covol.zsh DESTINATION ${data}/zsh/site-functions RENAME _covol)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/proto/covol/admin DESTINATION ${data}/covol/proto/covol)
install(FILES ${config}/covold.toml ${config}/prometheus-alerts.yml ${config}/grafana-dashboard.json
              ${config}/needrestart.conf
        DESTINATION ${data}/covol)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/examples/README.md ${PROJECT_SOURCE_DIR}/examples/volumes.py
        DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)
install(CODE "
  set(COVOL_SOURCE_DIR \"${PROJECT_SOURCE_DIR}\")
  set(COVOL_DOCDIR \"${CMAKE_INSTALL_DOCDIR}\")
  set(COVOL_DATADIR \"${data}/covol\")")
install(SCRIPT relink_docs.cmake)

if(COVOL_SYSTEMD)
  # The unit names the daemon's path, and --prefix can still change that when it is installed.
  set(unit ${CMAKE_CURRENT_BINARY_DIR}/covold.service)
  install(CODE "
    set(COVOL_BINDIR \"${CMAKE_INSTALL_BINDIR}\")
    cmake_path(ABSOLUTE_PATH COVOL_BINDIR BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")
    configure_file(\"${config}/covold.service.in\" \"${unit}\" @ONLY)")
  install(FILES ${unit} DESTINATION lib/systemd/system)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_CONTACT "Covol maintainers <maintainers@covol.invalid>"
    CACHE STRING "Who answers for the package")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "cluster shared volumes on iSCSI LUNs")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "\
Hosts that share an iSCSI LUN get one coherent, thin file system on it, mounted
at the same path on each: a place for the disks of KVM guests. Covol runs in
user space, and fences hosts with SCSI-3 persistent reservations.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA debian/control/*)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/debian/adapt.cmake)
include(CPack)
