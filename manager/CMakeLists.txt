# agentctl uses these two for the commands that need no daemon.
paddock_library(policy policy common PkgConfig::yaml)
paddock_library(engine engine policy PkgConfig::curl PkgConfig::event)
if(PADDOCK_CLIENT_ONLY)
  return()
endif()

find_package(Threads REQUIRED)
pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET GLOBAL sqlite3)
pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd)

paddock_library(store store common PkgConfig::sqlite PkgConfig::event Threads::Threads)
paddock_library(tenant tenant policy store)
paddock_library(sandbox sandbox engine)
paddock_library(snapshot snapshot sandbox)
paddock_library(pool pool snapshot)
paddock_library(session session pool tenant)
paddock_library(http http common PkgConfig::microhttpd PkgConfig::event)
paddock_library(api api http session)
paddock_library(native api/native api)
paddock_embed(native openapi_json api/native/openapi.json)

add_executable(paddockd main.c options.c)
target_link_libraries(paddockd PRIVATE native)
