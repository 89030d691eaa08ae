culpa_test(cli culpa_cli)
