# The fingerprint by which ranks know that they run one build.
# Included, this lists the files that count. As a script, it writes build_fingerprint():
#   cmake -DPROJECT_SOURCE_DIR=DIRECTORY -DOUTPUT=FILE -P Fingerprint.cmake

set(patterns include/*.h kernels/*.h kernels/*.hip src/*.c src/*.h)
list(TRANSFORM patterns PREPEND ${PROJECT_SOURCE_DIR}/)
if(NOT CMAKE_SCRIPT_MODE_FILE)
  file(GLOB_RECURSE fingerprinted_files CONFIGURE_DEPENDS ${patterns})
  return()
endif()

file(GLOB_RECURSE fingerprinted_files ${patterns})
set(hashes "")
foreach(path IN LISTS fingerprinted_files)
  file(SHA256 ${path} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 hash "${hashes}")
string(SUBSTRING ${hash} 0 16 hash)
file(WRITE ${OUTPUT} "#include \"core/fingerprint.h\"
uint64_t build_fingerprint(void) { return 0x${hash}; }
")
