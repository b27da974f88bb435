# Finds the system libraries, and sets ENGINE_INCLUDE_DIRS and ENGINE_LIBRARIES.
# A missing one stops the build with the name of the Debian package that has it.
find_package(PkgConfig REQUIRED)

function(upwell_missing what package)
  message(FATAL_ERROR "${what} is missing. Install it with: apt-get install ${package}")
endfunction()

# Adds a library to GROUP_INCLUDE_DIRS and GROUP_LIBRARIES.
macro(upwell_require group module package)
  pkg_check_modules(found_${module} QUIET ${module})
  if(NOT found_${module}_FOUND)
    upwell_missing(${module} ${package})
  endif()
  list(APPEND ${group}_INCLUDE_DIRS ${found_${module}_INCLUDE_DIRS})
  list(APPEND ${group}_LIBRARIES ${found_${module}_LDFLAGS})
endmacro()

# The same, for a library that ships no pkg-config file.
macro(upwell_require_plain group name header package)
  find_path(header_${name} ${header})
  find_library(library_${name} ${name})
  if(NOT header_${name} OR NOT library_${name})
    upwell_missing(lib${name} ${package})
  endif()
  list(APPEND ${group}_INCLUDE_DIRS ${header_${name}})
  list(APPEND ${group}_LIBRARIES -l${name})
endmacro()

find_program(PROTOC_C protoc-c)
if(NOT PROTOC_C)
  upwell_missing(protoc-c protobuf-c-compiler)
endif()

upwell_require(ENGINE libprotobuf-c libprotobuf-c-dev)
upwell_require(ENGINE libzstd libzstd-dev)
upwell_require(ENGINE liblz4 liblz4-dev)
upwell_require(ENGINE libxxhash libxxhash-dev)
upwell_require(ENGINE libutf8proc libutf8proc-dev)
upwell_require(ENGINE libpcre2-8 libpcre2-dev)
upwell_require(ENGINE uuid uuid-dev)
upwell_require(ENGINE jansson libjansson-dev)
upwell_require(ENGINE expat libexpat1-dev)
upwell_require(ENGINE inih libinih-dev)
upwell_require(ENGINE nettle nettle-dev)
upwell_require(ENGINE zlib zlib1g-dev)
# libcurl is loaded when an S3 table is first opened, so only its headers are needed here.
upwell_require(CURL libcurl libcurl4-openssl-dev)
list(APPEND ENGINE_INCLUDE_DIRS ${CURL_INCLUDE_DIRS})
upwell_require_plain(ENGINE roaring roaring/roaring.h libroaring-dev)
upwell_require_plain(ENGINE stemmer libstemmer.h libstemmer-dev)
list(APPEND ENGINE_LIBRARIES -ldl -lm -pthread)
