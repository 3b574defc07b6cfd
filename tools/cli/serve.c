/* `ophost serve`, which is the program in tools/serve. */
#include "commands.h"

const command serve_command = {
    .name = "serve",
    .summary = "Serve a folder of models over HTTP.",
    .details = "It is built only where libmicrohttpd is installed.",
    .program = "ophost-serve",
};
