/* The options of `ophost check`. */
#include "command.h"

const command check_command = {
    .name = "check",
    .summary = "Find a plugin's leaks, crashes, races and wrong results.",
    .details = "Inputs come from each op's samples, or are made up from its signature. The exit\n"
               "status is 1 if a check fails. An op that could not be run is \"not checked\".",
    .operands = {"PLUGIN"},
    .options =
        {
            {"attr", 0, true, "OP.NAME=VALUE", "set an attribute of an op"},
            {"op", 0, false, "OP", "check only this op"},
            {"only", 0, false, "CHECK", "make only this check"},
            {"plugin", 'p', true, "PLUGIN", "load a plugin that it needs"},
            {"seed", 0, false, "N", "for the made-up inputs (default 1)"},
            {"max-elements", 0, false, "N", "grow made-up inputs to this size, and no further"},
            {"timeout", 0, false, "SECONDS", "the limit for each check (default 10)"},
            {"save", 0, false, "DIR", "write each failure as a folder that repeats it"},
            {"strict", 0, false, NULL, "also fail if an op is not checked"},
            {"json", 0, false, NULL, "print the results as JSON"},
            {"tap", 0, false, NULL, "print the results as TAP, for Meson"},
        },
    .program = "ophost-check",
};
