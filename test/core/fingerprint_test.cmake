# The build's fingerprint follows every part of the library's source, and nothing else.
# Usage: cmake -DSOURCE=DIRECTORY -DSCRATCH=DIRECTORY -P fingerprint_test.cmake

function(fingerprint directory result)
  execute_process(COMMAND ${CMAKE_COMMAND} -DPROJECT_SOURCE_DIR=${directory}
    -DOUTPUT=${SCRATCH}/fingerprint.c -P ${SOURCE}/cmake/Fingerprint.cmake COMMAND_ERROR_IS_FATAL ANY)
  file(READ ${SCRATCH}/fingerprint.c text)
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

file(REMOVE_RECURSE ${SCRATCH})
file(COPY ${SOURCE}/include ${SOURCE}/kernels ${SOURCE}/src DESTINATION ${SCRATCH})
fingerprint(${SOURCE} original)
fingerprint(${SCRATCH} latest)
if(NOT latest STREQUAL original)
  message(FATAL_ERROR "a copy of the source has another fingerprint")
endif()

foreach(path include/partccl/port.h kernels/collectives.hip kernels/platform/amd.h
             src/coll/scratch.c src/transport/courier.h)
  set(previous "${latest}")
  file(APPEND ${SCRATCH}/${path} " ")
  fingerprint(${SCRATCH} latest)
  if(latest STREQUAL previous)
    message(FATAL_ERROR "${path} does not count")
  endif()
endforeach()
file(REMOVE_RECURSE ${SCRATCH})
