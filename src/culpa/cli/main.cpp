#include "culpa/cli/cli.h"

int main(int argc, char** argv) { return culpa::run_command_line({argv + 1, argv + argc}, {}); }
