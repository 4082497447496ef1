/* Everything that the daemon may ask. docs/channel.md gives each request's fields. */
#pragma once

#include "images/guest/channel.h"

request_fn request_dispatch;

request_fn request_status, request_ping, request_lease, request_pause, request_resume;
request_fn request_usage;
request_fn request_context_ready, request_context_create, request_context_restart,
    request_context_remove, request_context_list, request_context_interrupt;
request_fn request_cell_run, request_cell_follow, request_cell_files, request_cell_await_read,
    request_cell_input;
request_fn request_file_read, request_file_write;
request_fn request_file_stat, request_file_list, request_file_mkdir, request_file_move,
    request_file_remove;
request_fn request_archive_read, request_archive_write, request_archive_zip;
request_fn request_net_accept, request_net_connect;
request_fn request_state_save, request_state_load;
request_fn request_watch_follow, request_watch_create, request_watch_read, request_watch_remove;
request_fn request_command_start, request_command_start_large, request_command_follow,
    request_command_list, request_command_signal, request_command_input, request_command_resize;
request_fn request_program_load, request_program_run;
