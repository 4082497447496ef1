pkg_check_modules(cmark REQUIRED IMPORTED_TARGET libcmark-gfm)
find_package(Threads REQUIRED)

paddock_library(agent_client client common PkgConfig::curl Threads::Threads)
paddock_library(agent_models models agent_client)
paddock_library(agent_tools tools agent_client)
paddock_library(agent_core core agent_models agent_tools PkgConfig::cmark)
paddock_embed(agent_core system_prompt core/system_prompt.md)
paddock_embed(agent_core report_css core/report.css)
