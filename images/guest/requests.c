#include "images/guest/requests.h"

static const struct {
    const char *op;
    request_fn *handle;
} requests[] = {
    {"cell.run", request_cell_run},
    {"cell.follow", request_cell_follow},
    {"cell.files", request_cell_files},
    {"cell.await_read", request_cell_await_read},
    {"cell.input", request_cell_input},
    {"status", request_status},
    {"ping", request_ping},
    {"lease", request_lease},
    {"pause", request_pause},
    {"resume", request_resume},
    {"usage", request_usage},
    {"context.ready", request_context_ready},
    {"context.create", request_context_create},
    {"context.restart", request_context_restart},
    {"context.remove", request_context_remove},
    {"context.list", request_context_list},
    {"context.interrupt", request_context_interrupt},
    {"file.read", request_file_read},
    {"file.write", request_file_write},
    {"file.stat", request_file_stat},
    {"file.list", request_file_list},
    {"file.mkdir", request_file_mkdir},
    {"file.move", request_file_move},
    {"file.remove", request_file_remove},
    {"archive.read", request_archive_read},
    {"archive.write", request_archive_write},
    {"archive.zip", request_archive_zip},
    {"state.save", request_state_save},
    {"state.load", request_state_load},
    {"net.accept", request_net_accept},
    {"net.connect", request_net_connect},
    {"watch.follow", request_watch_follow},
    {"watch.create", request_watch_create},
    {"watch.read", request_watch_read},
    {"watch.remove", request_watch_remove},
    {"command.start", request_command_start},
    {"command.start_large", request_command_start_large},
    {"command.follow", request_command_follow},
    {"command.list", request_command_list},
    {"command.signal", request_command_signal},
    {"command.input", request_command_input},
    {"command.resize", request_command_resize},
    {"program.load", request_program_load},
    {"program.run", request_program_run},
};

void request_dispatch(struct stream *stream, json_t *request)
{
    const char *op = json_get_text(request, "op", "");

    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        if (equal(op, requests[i].op)) {
            requests[i].handle(stream, request);
            return;
        }
    }
    stream_fail(stream, "unsupported",
                "this sandbox's image is too old for \"%s\"; rebuild it with `agentctl image "
                "build` and start a new session",
                op);
}
