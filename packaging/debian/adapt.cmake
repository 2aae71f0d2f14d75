# Run by CPack on the installed files: adds and changes what is particular to Debian.
if(NOT CPACK_GENERATOR STREQUAL DEB)
  return()
endif()
set(root ${CPACK_TEMPORARY_DIRECTORY})
set(share ${root}/usr/share)

file(COPY ${CMAKE_CURRENT_LIST_DIR}/copyright DESTINATION ${share}/doc/covol NO_SOURCE_PERMISSIONS)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
file(MAKE_DIRECTORY ${root}/etc/covol ${root}/etc/needrestart/conf.d)
file(RENAME ${share}/covol/needrestart.conf ${root}/etc/needrestart/conf.d/covol.conf)

string(TIMESTAMP today "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE ${share}/doc/covol/changelog "\
covol (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium

  * Built from Covol ${CPACK_PACKAGE_VERSION}, whose repository has the history.

 -- ${CPACK_PACKAGE_CONTACT}  ${today}
")
file(GLOB pages ${share}/man/man*/*)
execute_process(COMMAND gzip -9n ${pages} ${share}/doc/covol/changelog COMMAND_ERROR_IS_FATAL ANY)
# Whatever the builder's umask.
execute_process(COMMAND chmod -R u=rwX,go=rX ${root} COMMAND_ERROR_IS_FATAL ANY)
