culpa_test(commands culpa_commands)
