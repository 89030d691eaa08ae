culpa_test(golden culpa_golden)
