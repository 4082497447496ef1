pkg_check_modules(cmark REQUIRED IMPORTED_TARGET libcmark-gfm)

paddock_library(agent_models models client)
paddock_library(agent_tools tools client)
paddock_library(agent_core core agent_models agent_tools PkgConfig::cmark)
paddock_embed(agent_core system_prompt core/system_prompt.md)
paddock_embed(agent_core report_css core/report.css)
